package streamstats_test

import (
	"math"
	"testing"
	"time"

	"github.com/flightsrv/flightsrv/internal/server/streamstats"
)

func TestAStreamShowsWhatItHasWaitedOnOfLate(t *testing.T) {
	now := time.Unix(0, 0)
	all := streamstats.NewStreams(func() time.Time { return now })
	s := all.Open(streamstats.Info{})
	run := func(gathering, sending time.Duration) streamstats.State {
		for range 3000 {
			now = now.Add(gathering)
			_ = s.Await(func() error { now = now.Add(sending); return nil })
			s.Sent(32, 1000)
		}
		return s.State()
	}
	near := func(got, want float64) bool { return math.Abs(got/want-1) < 0.01 }
	if got := run(9*time.Millisecond, time.Millisecond); got.WaitsOn() != "server" || !near(got.TrainerShare, 0.1) || !near(got.RowRate, 3200) {
		t.Errorf("with a slow server: %+v", got)
	}
	if got := run(5*time.Millisecond, 15*time.Millisecond); got.WaitsOn() != "trainer" || !near(got.TrainerShare, 0.75) || !near(got.ByteRate, 50_000) {
		t.Errorf("with a slow trainer: %+v", got)
	}
	now = now.Add(time.Minute) // as when a block does not come
	if got := s.State(); got.WaitsOn() != "server" || got.RowRate > 1 {
		t.Errorf("when stalled: %+v", got)
	}
	s.Close()
	want := streamstats.Counts{Batches: 6000, Rows: 192_000, Bytes: 6_000_000, OnServer: 102 * time.Second, OnTrainer: 48 * time.Second}
	if open, total := all.List(); open != nil || total != want {
		t.Errorf("after the end: %v and %+v", open, total)
	}
}
