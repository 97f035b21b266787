package blockcache_test

import (
	"context"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/outage"
	"github.com/flightsrv/flightsrv/internal/stream/blockcache"
)

// onDisk returns a fixture whose disk leaves it room for some items. With a quota, the system does not tell.
func onDisk(t *testing.T, room *atomic.Int64, isQuota bool) *fixture {
	f := newFixture(t, t.TempDir(), 20)
	f.Close()
	free := func(dir string) int64 { return room.Load() - int64(len(must.Get(os.ReadDir(dir)))) }
	config := blockcache.Config{Parent: t.TempDir(), Limit: 20, Evicted: func(string) {}, FreeDisk: free}
	if isQuota {
		config.FreeDisk = nil
	}
	f.Cache = blockcache.New(config)
	for _, item := range f.items {
		fetch := item.Fetch
		item.Fetch = func(ctx context.Context, w io.Writer) error {
			if free(f.Dir()) < 0 {
				return syscall.EDQUOT
			}
			return fetch(ctx, w)
		}
	}
	must.Get(f.Limit())
	return f
}

func TestCopiesGiveWayToOtherProgramsAndGrowBack(t *testing.T) {
	for _, isQuota := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var room atomic.Int64
			room.Store(100)
			f, revoked := onDisk(t, &room, isQuota), false
			defer f.Close()
			if f.walk(0, 10, 0); !f.NewLoan(func() { revoked = true }).Take(5, 0) {
				t.Fatal("there is no room for a loan")
			}
			room.Store(10)
			if f.walk(10, 40, 0); !revoked || f.Used() > 10 {
				t.Errorf("%d bytes are used, and the loan is revoked: %t", f.Used(), revoked)
			}

			room.Store(0)
			time.Sleep(time.Second)
			r := f.NewReader()
			err := r.Hold(t.Context(), f.items[50:52])
			if r.Release(); !errors.Is(err, fault.DiskFull) || !outage.IsTemporary(err) || len(f.Outages()) != 1 {
				t.Errorf("a full disk gave %v", err)
			}
			time.AfterFunc(20*time.Minute, func() { room.Store(100) })
			fetches := f.fetches.Load()
			err = r.Hold(outage.WithPatience(t.Context(), &outage.Patience{Limit: outage.DefaultWait}), f.items[50:52])
			if r.Close(); err != nil || f.fetches.Load() != fetches+2 {
				t.Errorf("the wait ended with %v, after %d fetches", err, f.fetches.Load()-fetches)
			}
			if f.walk(60, 100, time.Second); f.Used() != 20 || len(f.Outages()) > 0 {
				t.Errorf("%d bytes are used after the outage", f.Used())
			}
		})
	}
}
