package cache_test

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/protocol"
)

// bystand uses the cache in every way that needs nothing of "old" alone.
func bystand(t *testing.T, c *cache.Cache) {
	ctx, holder := t.Context(), uuid.NewString()
	kept := must.Get(c.Resolve(ctx, "kept"))
	must.Get(c.Hold(ctx, kept))()
	must.Get(c.HoldFor(ctx, holder, kept))
	must.Get(c.ReleaseFor(ctx, holder, kept))
	must.Get(0, c.Pin(ctx, must.Get(warm(t, c, "new", "shared", "fresh")).ID))

	abandoned := must.Get(c.BeginMultipart(ctx))
	must.Get(contribute(t, c, abandoned, "abandoned"))
	if must.Get(0, abandoned.End(ctx)); has(t, c, "abandoned") {
		t.Error("an upload that has ended keeps its part")
	}
}

// The clock is fake, and only moves when all goroutines wait.
func TestNobodyWaitsForTheDeletionOfWhatTheyDoNotNeed(t *testing.T) {
	for _, deleter := range []string{"remover", "collector"} {
		for n, reached := int64(1), true; reached; n++ {
			synctest.Test(t, func(t *testing.T) {
				c, stopped, err := interleave(t, actors[deleter], func(t *testing.T, c *cache.Cache, _ *cache.Dataset) error {
					began := time.Now()
					if bystand(t, c); time.Since(began) > 0 {
						t.Errorf("it has waited for a %s that stands still at operation %d", deleter, n)
					}
					return nil
				}, n, 2*time.Second)
				if reached = stopped; err != nil || has(t, c, "stale") {
					t.Fatalf("a %s, at operation %d, has left %s: %v", deleter, n, census(t, c), err)
				} else if stopped {
					whole(t, c, "kept", "new")
				}
			})
		}
	}
}

func TestAUserWaitsUnlessItHasReadTheScope(t *testing.T) {
	for what, harm := range map[string]func(*testing.T, *cache.Cache, string){
		"missing": func(t *testing.T, c *cache.Cache, file string) { must.Get(0, c.Store().Remove(t.Context(), file)) },
		"empty":   func(t *testing.T, c *cache.Cache, file string) { must.Get(0, c.Store().Save(t.Context(), file, nil)) },
		"cut short": func(t *testing.T, c *cache.Cache, file string) {
			must.Get(0, c.Store().Save(t.Context(), file, must.Get(c.Store().Load(t.Context(), file))[8:]))
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			process, _ := place(t, "bucket")
			populate(t, process())
			collector, c, ended := process(), process(), make(chan error)
			frozen := freeze(collector, time.Second, func(op string) bool { return strings.HasPrefix(op, "remove parts/") })
			go func() { ended <- actors["collector"](t, collector, nil) }()
			<-frozen
			harm(t, c, must.Get(c.Store().List(t.Context(), "scopes/"))[0].Name)
			if must.Get(c.Hold(t.Context(), must.Get(c.Resolve(t.Context(), "kept"))))(); has(t, c, "stale") {
				t.Errorf("it has gone ahead of a collector whose scope is %s", what)
			}
			must.Get(0, <-ended)
		})
	}
}

// A dataset that is held when a collector announces its scope is released before the collector has its lease.
// So is another at each further attempt, until the collector gives up on scopes.
func TestACollectorDeletesNothingBeyondItsScope(t *testing.T) {
	for _, held := range []int{1, 6} {
		synctest.Test(t, func(t *testing.T) {
			process, _ := place(t, "bucket")
			fill(t, process(), 0, 7)
			var releases []func() bool
			var ids []cache.ID
			for _, entry := range must.Get(process().List(t.Context()))[:held] {
				release := sync.OnceValue(must.Get(process().Hold(t.Context(), entry.ID)))
				ids, releases = append(ids, entry.ID), append(releases, release)
				defer release()
			}
			collector, released := process(), 0
			var reader sync.WaitGroup
			read := sync.OnceFunc(func() {
				id := ids[released-1]
				reader.Go(func() {
					if release, err := process().Hold(t.Context(), id); !errors.Is(err, fault.NotFound) {
						t.Errorf("a reader got a dataset that is being deleted: %v", err)
						release()
					}
				})
				synctest.Wait()
			})
			collector.Hook(func(op, name string, call func() error) error {
				if op == "save" && strings.HasPrefix(name, "scopes/") && released < held {
					releases[released]()
					released++
				} else if op == "remove" && strings.HasPrefix(name, "names/") {
					read()
				}
				return call()
			})
			done := must.Get(collector.Collect(t.Context(), evictAll))
			if reader.Wait(); len(done.Deleted) != 7-held+released || released != min(held, 4) {
				t.Errorf("after %d releases, it has deleted %s", released, named(done.Deleted))
			}
		})
	}
}

func TestACollectorThatCannotAnnounceItsScopeStillDeletes(t *testing.T) {
	c := open(t)
	populate(t, c)
	c.Hook(func(op, name string, call func() error) error {
		if op == "save" && strings.HasPrefix(name, "scopes/") {
			return syscall.ENOSPC
		}
		return call()
	})
	if !must.Get(c.Remove(t.Context(), "old")).Deleted || has(t, c, "stale") {
		t.Errorf("the cache has %s", census(t, c))
	}
}

// mortal returns a function that makes all of a process's further work on the store fail.
func mortal(c *cache.Cache) (kill func()) {
	var dead atomic.Bool
	c.Hook(func(_, _ string, call func() error) error {
		if dead.Load() {
			return errInjected
		}
		return call()
	})
	return func() { dead.Store(true) }
}

func TestTidyingDeletesWhatWouldPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		process, _ := place(t, "bucket")
		d, victim, s := must.Get(warm(t, process(), "d", "rows")), process(), process().Store()
		kill := mortal(victim)
		release := must.Get(victim.Hold(ctx, d.ID))
		draft := victim.NewDraft(ctx)
		must.Get(0, stage(t, draft, "unfinished"))
		scope, _, err := lease.Announce(ctx, s, nil)
		must.Get(0, errors.Join(err, s.Touch(ctx, "collectors/"+uuid.NewString()+"."+scope), process().SaveJobRecord(ctx, uuid.NewString(), nil)))
		process().SavePlan(ctx, cache.NewPlanKey(d.ID, "epoch 0"), protocol.Origin{})
		kill()
		release()
		draft.Discard()

		const lasting = "keys:1 manifests:1 names:1 parts:2"
		for _, step := range []struct {
			pause time.Duration
			want  string
			small int // scopes, plans and jobs
		}{
			{time.Minute, "claims:1 keys:1 leases:2 manifests:1 names:1 parts:2", 2}, // it may only have been suspended
			{time.Hour, lasting, 2},
			{91 * 24 * time.Hour, lasting, 0},
		} {
			time.Sleep(step.pause)
			must.Get(0, process().Tidy(ctx))
			small := 0
			for _, folder := range []string{"scopes/", "plans/", "jobs/"} {
				small += len(must.Get(s.List(ctx, folder)))
			}
			if got := census(t, process()); got != step.want || small != step.small {
				t.Errorf("after %s more, it has %s, and %d small files", step.pause, got, small)
			}
		}
	})
}

func TestOnlyTheNewestJobsAreKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		process, _ := place(t, "bucket")
		c, newest := process(), ""
		must.Get(warm(t, c, "d", "rows"))
		for range 10_010 {
			newest = must.Get(uuid.NewV7()).String()
			must.Get(0, c.SaveJobRecord(t.Context(), newest, nil))
		}
		must.Get(0, c.Tidy(t.Context()))
		if n := len(must.Get(c.Store().List(t.Context(), "jobs/"))); n != 10_000 || len(c.JobRecords(t.Context(), newest, 1)) != 1 {
			t.Errorf("%d records remain", n)
		}
	})
}

func TestAStreamCanRenewItsLeaseAfterAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		process, _ := place(t, "bucket")
		id, server := must.Get(warm(t, process(), "d", "rows")).ID, process()
		var isDown atomic.Bool
		server.Hook(func(_, _ string, call func() error) error {
			if isDown.Load() {
				return errInjected
			}
			return call()
		})
		defer must.Get(server.Hold(t.Context(), id))()
		must.Get(process().Remove(t.Context(), "d"))
		isDown.Store(true)
		time.Sleep(2*protocol.HoldLife + time.Second)
		isDown.Store(false)
		if must.Get(process().Collect(t.Context(), cache.Policy{Grace: cache.DefaultGrace})); !has(t, process(), "rows") {
			t.Errorf("the cache has %s", census(t, process()))
		}
	})
}

func TestAReaderCanRetakeItsHoldAfterAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		process, _ := place(t, "bucket")
		id, holder := must.Get(warm(t, process(), "d", "rows")).ID, uuid.NewString()
		must.Get(process().HoldFor(t.Context(), holder, id))
		must.Get(process().Remove(t.Context(), "d"))
		time.Sleep(2 * protocol.HoldLife)
		var collecting sync.WaitGroup
		collecting.Go(func() { must.Get(process().Collect(t.Context(), cache.Policy{})) })
		time.Sleep(3 * time.Second)
		held := must.Get(process().HoldFor(t.Context(), holder, id))
		if collecting.Wait(); !held || !has(t, process(), "rows") {
			t.Errorf("the cache has %s", census(t, process()))
		}
	})
}
