package blockcache_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flightsrv/flightsrv/internal/stream/blockcache"
)

// fixture has items of one byte, each of which takes a second to fetch.
type fixture struct {
	*blockcache.Cache
	t       *testing.T
	items   []*blockcache.Item
	fetches atomic.Int64
}

func newFixture(t *testing.T, parent string, limit int64) *fixture {
	f := &fixture{t: t, Cache: blockcache.New(blockcache.Config{Parent: parent, Limit: limit, Keep: true, Evicted: func(string) {}})}
	for i := range 100 {
		f.items = append(f.items, &blockcache.Item{Name: fmt.Sprint(i), Size: 1, Fetch: func(_ context.Context, w io.Writer) error {
			f.fetches.Add(1)
			time.Sleep(time.Second)
			_, err := w.Write([]byte{byte(i)})
			return err
		}})
	}
	if _, err := f.Limit(); err != nil {
		t.Fatal(err)
	}
	return f
}

// walk holds each pair of items from first up to end for some steps, and wants the next pair meanwhile.
func (f *fixture) walk(first, end int, step time.Duration) {
	r := f.NewReader()
	defer r.Close()
	for i := first; i < end; i += 2 {
		r.Want(f.items[i:min(i+4, end)])
		for range 4 {
			err := r.Hold(f.t.Context(), f.items[i:i+2])
			if data, readErr := os.ReadFile(f.Path(f.items[i].Name)); errors.Join(err, readErr) != nil || data[0] != byte(i) {
				f.t.Errorf("item %d: %v, %v, %v", i, data, err, readErr)
			}
			r.Release()
			time.Sleep(step)
		}
	}
}

func TestFetchesAheadHideTheirTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, began := newFixture(t, t.TempDir(), 4), time.Now()
		defer f.Close()
		f.walk(0, 40, time.Second/4)
		if took := time.Since(began); took != 21*time.Second || f.fetches.Load() != 40 {
			t.Errorf("it took %s and %d fetches", took, f.fetches.Load())
		}
	})
}

func TestAFastReaderWaitsForASlowOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parent := t.TempDir()
		f := newFixture(t, parent, 4)
		defer f.Close()
		var readers sync.WaitGroup
		for _, step := range []time.Duration{0, time.Second / 3, time.Second} {
			readers.Go(func() { f.walk(0, 40, step) })
		}
		readers.Wait()
		if left, _ := filepath.Glob(filepath.Join(parent, "0", "*")); f.fetches.Load() != 40 || len(left) != 4 {
			t.Errorf("%d fetches, leaving %v", f.fetches.Load(), left)
		}
	})
}

func TestNoReaderWaitsForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, t.TempDir(), 3)
		defer f.Close()
		stalled := f.NewReader()
		defer stalled.Close()
		stalled.Want(f.items[90:])
		var readers sync.WaitGroup
		for i := range 8 {
			readers.Go(func() { f.walk(10*i, 10*i+10, time.Duration(i)*time.Second/4) })
		}
		readers.Wait()
		if err := stalled.Hold(t.Context(), f.items[90:]); err != nil { // more than the whole budget
			t.Error(err)
		}
	})
}

func TestAnItemThatComesTwiceCountsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, t.TempDir(), 3)
		defer f.Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		r := f.NewReader()
		defer r.Close()
		for _, c := range []struct{ first, end, used int64 }{{0, 1, 1}, {1, 3, 3}, {0, 5, 5}} { // the last passes the budget
			items := f.items[c.first:c.end]
			if err := r.Hold(ctx, slices.Concat(items, items)); err != nil || f.Used() != c.used {
				t.Errorf("holding %d to %d: %v, with %d here", c.first, c.end, err, f.Used())
			}
			r.Release()
		}
	})
}

func TestAFailedFetchIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, t.TempDir(), 1)
		defer f.Close()
		r := f.NewReader()
		defer r.Close()
		failing := &blockcache.Item{Name: "0", Size: 1, Fetch: func(context.Context, io.Writer) error { return io.ErrNoProgress }}
		for item, want := range []error{io.ErrNoProgress, nil} {
			if err := r.Hold(t.Context(), []*blockcache.Item{failing, f.items[0]}[item:][:1]); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
			r.Release()
		}
	})
}

func TestTheNextProcessTakesOverTheCopies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parent := t.TempDir()
		first, beside := newFixture(t, parent, 4), newFixture(t, parent, 4)
		first.walk(0, 2, 0)
		beside.walk(0, 4, 0)
		first.Close()
		beside.Close()
		next := newFixture(t, parent, 4)
		defer next.Close()
		if next.walk(0, 4, 0); beside.fetches.Load() != 4 || next.fetches.Load() != 0 {
			t.Errorf("%d fetches beside it, and %d after it", beside.fetches.Load(), next.fetches.Load())
		}
	})
}

func TestALoanGivesWayToAllButStaleCopies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, revoked := newFixture(t, t.TempDir(), 10), 0
		defer f.Close()
		take := func(size, keep int64) bool { return f.NewLoan(func() { revoked++ }).Take(size, keep) }
		f.walk(0, 6, 0)
		if take(5, 0) || take(4, 7) || f.Used() != 6 {
			t.Errorf("a loan took the room of copies that are in use, or will be")
		}
		time.Sleep(time.Hour)
		if !take(6, 4) || f.Used() != 10 {
			t.Errorf("a loan did not get the room of stale copies: %d bytes are used", f.Used())
		}
		if f.walk(10, 14, 0); revoked != 0 {
			t.Errorf("a loan went before stale copies")
		}
		if f.walk(14, 16, 0); revoked != 1 || f.Used() != 6 {
			t.Errorf("%d loans were revoked, and %d bytes are used", revoked, f.Used())
		}
	})
}
