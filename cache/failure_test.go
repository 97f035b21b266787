package cache_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/storage/storagetest"
)

// scenario is some work on a cache that holds "kept", which is pinned, and "old", which shares a part with it.
type scenario struct {
	work func(*testing.T, *cache.Cache) error
	want string // the census once the work is done and a collection has run
}

func populate(t *testing.T, c *cache.Cache) {
	must.Get(0, c.Pin(t.Context(), must.Get(warm(t, c, "kept", "shared", "own")).ID))
	must.Get(warm(t, c, "old", "shared", "stale"))
	must.Get(0, c.SaveRefIndex(t.Context()))
}

var scenarios = map[string]scenario{
	"publish": {func(t *testing.T, c *cache.Cache) error {
		_, err := warm(t, c, "new", "shared", "fresh", "fresher")
		return err
	}, "keys:3 manifests:3 names:3 parts:5 pins:1"},
	"map": {func(t *testing.T, c *cache.Cache) error {
		return mapOver(t, c, "kept", "mapped", "piece", "another piece")
	}, "keys:3 manifests:3 names:3 parts:5 pins:1"},
	"publish pages": {func(t *testing.T, c *cache.Cache) error {
		c.SetPaging(smallPages)
		_, err := warm(t, c, "new", "shared", "fresh")
		return err
	}, "keys:3 manifests:3 names:3 pages:4 parts:4 pins:1"},
	"collect pages": {func(t *testing.T, c *cache.Cache) error {
		c.SetPaging(smallPages)
		_, err := warm(t, c, "old", "stale")
		if err == nil {
			_, err = c.Collect(t.Context(), evictAll)
		}
		return err
	}, "keys:1 manifests:1 names:1 parts:2 pins:1"},
	"collect": {func(t *testing.T, c *cache.Cache) error {
		_, err := c.Collect(t.Context(), evictAll)
		return err
	}, "keys:1 manifests:1 names:1 parts:2 pins:1"},
	"remove": {func(t *testing.T, c *cache.Cache) error {
		for _, reference := range []string{"old", oldID(t)} { // a try that failed may have dropped the name
			if _, err := c.Remove(t.Context(), reference); err != nil && !errors.Is(err, fault.NotFound) {
				return err
			}
		}
		return nil
	}, "keys:1 manifests:1 names:1 parts:2 pins:1"},
}

func oldID(t *testing.T) string {
	return string(must.Get(warm(t, cache.OpenOn(&storagetest.Memory{}, t.TempDir()), "", "shared", "stale")).ID)
}

var errInjected = errors.New("injected")

// A failure strikes before or after its operation takes effect, and either once or from then on, as death does.
func TestFailingEveryOperation(t *testing.T) {
	for name, s := range scenarios {
		for _, kind := range []string{"bucket", "local"} {
			for _, how := range []struct{ takesEffect, lasts bool }{{false, false}, {true, false}, {false, true}} {
				t.Run(fmt.Sprintf("%s/%s/%+v", name, kind, how), func(t *testing.T) {
					n := int64(1)
					for struck := true; struck; n++ {
						synctest.Test(t, func(t *testing.T) {
							process, age := place(t, kind)
							populate(t, process())
							victim := process()
							var ops atomic.Int64
							victim.Hook(func(op, name string, call func() error) error {
								i := ops.Add(1)
								if i < n || (i > n && !how.lasts) {
									return call()
								}
								if t.Logf("failing operation %d: %s %s", i, op, name); how.takesEffect {
									_ = call()
								}
								return errInjected
							})
							err := s.work(t, victim)
							if struck = ops.Load() >= n; err != nil && !errors.Is(err, errInjected) {
								t.Fatalf("the cause is lost: %v", err)
							}
							age()
							recovers(t, process(), s)
						})
					}
					if n < 30 {
						t.Errorf("only %d operations", n)
					}
				})
			}
		}
	}
}

func recovers(t *testing.T, c *cache.Cache, s scenario) {
	t.Helper()
	whole(t, c, "kept")
	must.Get(0, s.work(t, c))
	must.Get(c.Collect(t.Context(), cache.Policy{}))
	if whole(t, c, "kept"); census(t, c) != s.want {
		t.Fatalf("the cache holds %s, want %s", census(t, c), s.want)
	}
}

// place returns a way to open one cache as often as processes would, and one to outwait their leases.
// It is called in a synctest bubble.
func place(t *testing.T, kind string) (process func() *cache.Cache, age func()) {
	dir := t.TempDir()
	if kind == "bucket" {
		s := &versionedBucket{}
		return func() *cache.Cache { return cache.OpenOn(s, dir) }, func() { time.Sleep(lease.Life) }
	}
	process = func() *cache.Cache {
		c := openAt(t, dir)
		c.Local().Fsync = func(*os.File) error { return nil } // nothing crashes here
		return c
	}
	return process, func() {
		for _, path := range must.Get(filepath.Glob(filepath.Join(dir, "*", "*"))) {
			must.Get(0, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
		}
	}
}
