package plan

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/outage"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

const (
	// surveyFormat is a part of every key. Raise it when a saved result changes its meaning.
	surveyFormat = 1

	// A dataset with fewer rows and blocks is read about as quickly as a result is saved.
	minSavedRows, minSavedBlocks = 1 << 20, 64

	logEvery    = 15 * time.Second
	pollShares  = 200 * time.Millisecond
	minPatience = 30 * time.Second // for another process's share
)

// survey is a pass over a dataset whose result is saved in the cache. It is made in shares, and each is claimed and
// saved on its own. So processes that start together divide the work, and one that dies loses only a share.
type survey[T any] struct {
	inputs         string // everything but the dataset that the result depends on
	shares, atOnce int

	compute func(ctx context.Context, share int) (T, error)
	merge   func(total *T, share T) error // takes the shares in any order
}

var errFinished = errors.New("another process has finished the survey")

// run returns the saved result, or else makes the pass.
func (s survey[T]) run(ctx context.Context, pl *Planner, d *Dataset) (T, error) {
	r := &surveyRun[T]{survey: s, cache: pl.cache, dataset: d.ID, saves: d.Rows >= minSavedRows || d.blocks.Len() >= minSavedBlocks}
	if r.loadResult(ctx) {
		return r.total, nil
	}
	err := pl.Use(ctx, d, func() error { return r.finish(ctx) })
	return r.total, err
}

type surveyRun[T any] struct {
	survey[T]
	cache   *cache.Cache
	dataset cache.ID
	saves   bool

	mu       sync.Mutex
	total    T
	isLoaded bool  // total is the whole result
	pending  []int // the shares that total lacks
	progress time.Time
	logged   time.Time
	slowest  time.Duration // of the shares that this process computed
}

func (r *surveyRun[T]) key(part string) cache.PlanKey {
	return cache.NewPlanKey(r.dataset, fmt.Sprintf("%d %s %s", surveyFormat, part, r.inputs))
}

func (r *surveyRun[T]) shareKey(share int) cache.PlanKey {
	if r.shares == 1 {
		return r.key("all")
	}
	return r.key(fmt.Sprintf("%d/%d", share, r.shares))
}

func (r *surveyRun[T]) loadResult(ctx context.Context) bool {
	var saved T
	if !r.saves || !r.cache.LoadPlan(ctx, r.key("all"), &saved) {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.total, r.isLoaded = saved, true
	return true
}

func (r *surveyRun[T]) finish(ctx context.Context) error {
	var keys []cache.PlanKey
	for share := range r.shares {
		r.pending, keys = append(r.pending, share), append(keys, r.shareKey(share))
	}
	err := r.gather(ctx)
	if err != nil && !errors.Is(err, errFinished) {
		return err
	}
	if r.saves && r.shares > 1 && (r.isLoaded || r.cache.SavePlan(ctx, r.key("all"), r.total)) {
		r.cache.RemovePlans(ctx, keys)
	}
	return nil
}

// gather goes through the shares until it has them all, and passes over those that other processes are working on.
func (r *surveyRun[T]) gather(ctx context.Context) error {
	for r.progress, r.logged = time.Now(), time.Now(); ; {
		// A frozen process may keep its claim for ever.
		pending, ignoreClaims := slices.Clone(r.pending), time.Since(r.progress) > max(minPatience, 3*r.slowest)
		err := parallel.Limit(ctx, r.atOnce, len(pending), func(ctx context.Context, i int) error {
			return fault.Recover(func() error { return r.tryShare(ctx, pending[i], ignoreClaims) })
		})
		if err != nil || len(r.pending) == 0 {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollShares/2 + rand.N(pollShares)): // two that claim at once are both refused
		}
		if r.loadResult(ctx) {
			return errFinished
		}
	}
}

func (r *surveyRun[T]) tryShare(ctx context.Context, share int, ignoreClaims bool) error {
	key := r.shareKey(share)
	if r.saves {
		release, err := r.cache.TryClaim(outage.WithPatience(ctx, nil), key.Key) // fails in a read-only cache
		if release != nil {
			defer release()
		}
		var saved T
		switch {
		case r.cache.LoadPlan(ctx, key, &saved):
			return r.add(share, saved, 0)
		case r.loadResult(ctx):
			return errFinished
		case release == nil && err == nil && !ignoreClaims:
			return nil
		}
	}
	began := time.Now()
	found, err := r.compute(ctx, share)
	if err != nil {
		return err
	}
	if r.saves {
		r.cache.SavePlan(ctx, key, found)
	}
	return r.add(share, found, time.Since(began))
}

func (r *surveyRun[T]) add(share int, found T, took time.Duration) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isLoaded {
		return errFinished
	}
	r.pending = slices.DeleteFunc(r.pending, func(other int) bool { return other == share })
	r.progress, r.slowest = time.Now(), max(r.slowest, took)
	if time.Since(r.logged) >= logEvery {
		r.logged = time.Now()
		r.cache.LogPlanProgress(r.dataset, r.shares-len(r.pending), r.shares)
	}
	return r.merge(&r.total, found)
}

// workspace lends memory to the tasks of one computation. It reserves the most that they hold at once.
type workspace struct {
	mu             sync.Mutex
	reserve        reserver
	used, reserved int64
}

// borrow returns a task's reserver, which is safe for concurrent use, and a function that gives back all it took.
func (w *workspace) borrow() (_ reserver, release func()) {
	var taken int64
	take := func(bytes int64) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		if more := w.used + bytes - w.reserved; more > 0 {
			if err := w.reserve(more); err != nil {
				return err
			}
			w.reserved += more
		}
		w.used, taken = w.used+bytes, taken+bytes
		return nil
	}
	return take, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.used -= taken
	}
}
