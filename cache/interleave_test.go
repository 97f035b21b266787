package cache_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/storage/storagetest"
	"github.com/flightsrv/flightsrv/protocol"
)

// An actor is a process. Whatever it was promised, it checks before it lets go.
type actor func(t *testing.T, c *cache.Cache, old *cache.Dataset) error

var actors = map[string]actor{
	"collector": func(t *testing.T, c *cache.Cache, _ *cache.Dataset) error {
		_, err := c.Collect(t.Context(), evictAll)
		return err
	},
	"remover": func(t *testing.T, c *cache.Cache, _ *cache.Dataset) error {
		_, err := c.Remove(t.Context(), "old")
		return unlessGone(err)
	},
	"reader": func(t *testing.T, c *cache.Cache, old *cache.Dataset) error {
		release, err := c.Hold(t.Context(), old.ID)
		if err != nil {
			return unlessGone(err)
		}
		defer release()
		parts, err := c.PartsOf(old)
		if err != nil {
			return err
		}
		for _, p := range parts {
			r, err := c.ReadPart(t.Context(), p, 0, p.Size)
			if err != nil {
				return err
			}
			must.Get(io.ReadAll(r))
		}
		return nil
	},
	"pinner": func(t *testing.T, c *cache.Cache, old *cache.Dataset) error {
		if err := c.Pin(t.Context(), old.ID); err != nil {
			return unlessGone(err)
		}
		time.Sleep(time.Hour)
		return c.CheckCached(t.Context(), old.ID)
	},
	"namepinner": func(t *testing.T, c *cache.Cache, old *cache.Dataset) error {
		if err := c.ApplyNaming(t.Context(), old.ID, cache.Naming{Name: "old", Pin: true}); err != nil {
			return unlessGone(err)
		}
		time.Sleep(time.Hour)
		if n, err := c.ReadName(t.Context(), "old"); n == nil || !n.Pinned {
			return fmt.Errorf("the pin is lost: %v, %w", n, err)
		}
		return nil
	},
	// It builds on a part that only the removed dataset lists.
	"writer": func(t *testing.T, c *cache.Cache, _ *cache.Dataset) error {
		_, err := warm(t, c, "new", "stale", "fresh")
		return err
	},
	"rewriter": func(t *testing.T, c *cache.Cache, _ *cache.Dataset) error {
		_, err := warm(t, c, "again", "shared", "stale")
		return err
	},
	// It is the writer, with a manifest that has pages.
	"pager": func(t *testing.T, c *cache.Cache, _ *cache.Dataset) error {
		c.SetPaging(smallPages)
		_, err := warm(t, c, "new", "stale", "fresh")
		return err
	},
	// It shares the removed dataset's parts.
	"mapper": func(t *testing.T, c *cache.Cache, _ *cache.Dataset) error {
		return unlessGone(mapOver(t, c, "old", "mapped", "piece"))
	},
	// It moves the dataset's name on, and collects the dataset as superseded.
	"superseder": func(t *testing.T, c *cache.Cache, _ *cache.Dataset) error {
		_, err := warm(t, c, "old", "shared", "own")
		if err == nil {
			_, err = c.Collect(t.Context(), cache.Policy{})
		}
		return err
	},
	// These move the removed dataset's name to one that is pinned.
	"plainmover": func(t *testing.T, c *cache.Cache, _ *cache.Dataset) error {
		_, err := warm(t, c, "old", "shared", "own")
		return err
	},
	"mover": func(t *testing.T, c *cache.Cache, _ *cache.Dataset) error {
		d, err := warm(t, c, "old", "shared", "own")
		if err != nil {
			return err
		}
		time.Sleep(time.Hour)
		if n, err := c.ReadName(t.Context(), "old"); n == nil || n.ID != d.ID {
			return fmt.Errorf("the name is lost: %v, %w", n, err)
		}
		return nil
	},
}

// actorNamed returns one of actors. With the prefix "older-", it runs as an older release.
func actorNamed(name string) actor {
	if base, isOlder := strings.CutPrefix(name, "older-"); isOlder {
		return func(t *testing.T, c *cache.Cache, old *cache.Dataset) error {
			return actors[base](t, asOlderRelease(c), old)
		}
	}
	return actors[name]
}

func unlessGone(err error) error {
	if errors.Is(err, fault.NotFound) {
		return nil
	}
	return err
}

// freeze stops all of a process's work on the store, for a time, from the operation on that at picks.
func freeze(c *cache.Cache, pause time.Duration, at func(op string) bool) (frozen <-chan struct{}) {
	began, thawed := make(chan struct{}), make(chan struct{})
	stop := sync.OnceFunc(func() {
		close(began)
		time.AfterFunc(pause, func() { close(thawed) })
	})
	c.Hook(func(op, name string, call func() error) error {
		if at(op + " " + name) {
			stop()
		}
		select {
		case <-began:
			<-thawed
		default:
		}
		return call()
	})
	return began
}

// interleave runs second while first stands still before its n-th operation, if it has so many.
// After a pause longer than a lease, second begins only once that has run out.
func interleave(t *testing.T, first, second actor, n int64, pause time.Duration) (c *cache.Cache, reached bool, _ error) {
	process, _ := place(t, "bucket")
	populate(t, process())
	old := must.Get(warm(t, process(), "old", "shared", "stale"))
	var ops atomic.Int64
	slow, ended := process(), make(chan error, 1)
	frozen := freeze(slow, pause, func(string) bool { return ops.Add(1) == n })
	go func() { ended <- first(t, slow, old) }()
	select {
	case err := <-ended:
		return process(), false, err
	case <-frozen:
	}
	time.Sleep(pause / 2)
	return process(), true, errors.Join(second(t, process(), old), <-ended)
}

func TestEveryInterleaving(t *testing.T) {
	for _, pair := range []string{
		"collector reader", "collector writer", "collector rewriter", "collector pinner", "collector mover", "collector collector",
		"remover reader", "remover writer", "remover rewriter", "remover pinner", "remover collector", "writer writer",
		"collector namepinner", "plainmover namepinner", "collector mapper", "remover mapper", "mapper mapper",
		"collector pager", "pager pager", "superseder reader", "superseder rewriter",
		"remover older-reader", "remover older-writer", "remover older-rewriter", "older-collector writer", "older-collector remover",
	} {
		a, b, _ := strings.Cut(pair, " ")
		for _, order := range [][2]string{{a, b}, {b, a}} {
			t.Run(order[0]+" stops for "+order[1], func(t *testing.T) {
				for n, reached := int64(1), true; reached; n++ {
					synctest.Test(t, func(t *testing.T) {
						c, stopped, err := interleave(t, actorNamed(order[0]), actorNamed(order[1]), n, 2*time.Second)
						if reached = stopped; err != nil {
							t.Fatalf("at operation %d: %v", n, err)
						}
						whole(t, c, "kept")
						if _, err := c.Inspect(t.Context(), "again"); err == nil && strings.Contains(census(t, c), "doomed") {
							t.Fatalf("at operation %d, a dataset with a name is doomed", n)
						}
						if left := census(t, c); strings.Contains(left, "leases") || strings.Contains(left, "claims") || strings.Contains(left, "collectors") {
							t.Fatalf("at operation %d, it leaves %s", n, left)
						}
					})
				}
			})
		}
	}
}

func TestALostLeaseCostsAtMostAConversion(t *testing.T) {
	for _, order := range [][2]string{{"writer", "collector"}, {"collector", "writer"}, {"pager", "collector"}, {"remover", "writer"}} {
		failures := 0
		for n, reached := int64(1), true; reached; n++ {
			synctest.Test(t, func(t *testing.T) {
				c, stopped, err := interleave(t, actors[order[0]], actors[order[1]], n, 4*lease.Life)
				if reached = stopped; err != nil {
					failures++
				}
				must.Get(warm(t, c, "new", "stale", "fresh"))
				if v := must.Get(c.Verify(t.Context(), "new", nil)); len(v.Damage) > 0 || len(must.Get(c.Verify(t.Context(), "kept", nil)).Damage) > 0 {
					t.Fatalf("%v, at operation %d: %+v", order, n, v.Damage)
				}
			})
		}
		if failures == 0 {
			t.Errorf("%v: the sleeper never noticed", order)
		}
	}
}

func TestADatasetIsKeptThroughAndBetweenEpochs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		process, _ := place(t, "bucket")
		d, policy := must.Get(warm(t, process(), "d", "rows")), cache.Policy{MaxSize: new(int64(0)), Grace: cache.DefaultGrace}
		after := func(pause time.Duration, want string) {
			t.Helper()
			time.Sleep(pause)
			if done := must.Get(process().Collect(t.Context(), policy)); named(done.Kept)+named(done.Deleted) != want {
				t.Fatalf("got %+v, want %s", done, want)
			}
		}
		release := must.Get(process().Hold(t.Context(), d.ID))
		after(24*time.Hour, "d:in_use")
		release()
		after(cache.DefaultGrace-time.Second, "d:recent")

		killed := process()
		kill := mortal(killed)
		defer must.Get(killed.Hold(t.Context(), d.ID))()
		kill()
		after(lease.Life-time.Second, "d:in_use")
		after(time.Second, "d:recent") // its trainers may resume on another server
		after(cache.DefaultGrace, "d:evicted")
		if left := census(t, process()); left != "" {
			t.Errorf("it leaves %s", left)
		}
	})
}

func TestASlowWriterKeepsItsPartsAndBlocksNoEviction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		process, _ := place(t, "bucket")
		must.Get(warm(t, process(), "old", "reused", "stale"))
		writer := process()
		draft := writer.NewDraft(t.Context())
		defer draft.Discard()
		must.Get(0, errors.Join(convertUnit(t, draft, "reused"), convertUnit(t, draft, "fresh")))
		time.Sleep(24 * time.Hour)
		if done := must.Get(process().Collect(t.Context(), evictAll)); named(done.Deleted) != "old:evicted" || done.Freed != int64(len("stale")) || done.Claimed != int64(len("reusedfresh")) {
			t.Errorf("got %+v", done)
		}
		d, _, err := draft.Publish(t.Context(), nil, []cache.Part{partOf("reused"), partOf("fresh")}, protocol.Origin{})
		whole(t, process(), string(must.Get(d, err).ID))
	})
}

func TestANameThatMovesDuringACollectionIsNotLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		process, _ := place(t, "bucket")
		populate(t, process())
		mover, collector, moved := process(), process(), make(chan error)
		saving := freeze(mover, time.Second, func(op string) bool { return strings.HasPrefix(op, "save names/") })
		freeze(collector, 2*time.Second, func(op string) bool { return strings.HasPrefix(op, "remove names/") })
		go func() { moved <- actors["mover"](t, mover, nil) }()
		<-saving
		must.Get(0, errors.Join(actors["collector"](t, collector, nil), <-moved))
	})
}

func TestACollectorThatIsCutOffStopsRetrying(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &outage{Memory: &storagetest.Memory{}, began: make(chan struct{}), over: make(chan struct{})}
		c := cache.OpenOn(s.Memory, t.TempDir())
		must.Get(warm(t, c, "old", "rows"))
		ended := make(chan error, 1)
		go func() { ended <- actors["collector"](t, cache.OpenOn(s, t.TempDir()), nil) }()
		<-s.began
		must.Get(warm(t, c, "new", "rows")) // once it takes the collector for dead
		close(s.over)
		if err := <-ended; !errors.Is(err, lease.ErrLapsed) || !errors.Is(err, fault.Outage) {
			t.Errorf("got %v", err)
		}
		whole(t, c, "new")
	})
}

// outage holds up writes from the first removal of a part on, as a client does that keeps retrying.
type outage struct {
	*storagetest.Memory
	begin       sync.Once
	began, over chan struct{}
}

func (o *outage) wait(ctx context.Context) error {
	select {
	case <-o.began:
	default:
		return nil
	}
	select {
	case <-o.over:
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (o *outage) Touch(ctx context.Context, name string) error {
	if err := o.wait(ctx); err != nil {
		return err
	}
	return o.Memory.Touch(ctx, name)
}

func (o *outage) Remove(ctx context.Context, names ...string) error {
	if strings.HasPrefix(names[0], "parts/") {
		o.begin.Do(func() { close(o.began) })
	}
	if err := o.wait(ctx); err != nil {
		return err
	}
	return o.Memory.Remove(ctx, names...)
}
