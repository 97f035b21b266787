package plan

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/plan/vocabulary"
	_ "github.com/flightsrv/flightsrv/internal/seeded"
	"github.com/flightsrv/flightsrv/internal/sys/budget"
)

// keep computes a result of some size, and counts the computations.
func keep(ctx context.Context, h *holder, key string, bytes int64, computed *atomic.Int64) error {
	_, err := getOrCompute(ctx, h, key, func(reserve reserver) (int, error) {
		computed.Add(1)
		return 0, reserve(bytes)
	})
	return err
}

func succeed(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestAResultIsComputedOnceUnlessItsRequestEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemo(1<<20, budget.NewMemory(1<<20))
		first, leave := context.WithCancel(t.Context())
		var computed atomic.Int64
		var requests errgroup.Group
		requests.Go(func() error {
			_, err := getOrCompute(first, m.newHolder(), "k", func(reserver) (int, error) {
				<-first.Done()
				return 0, first.Err()
			})
			if !errors.Is(err, context.Canceled) {
				return errors.New("the request that left got no error")
			}
			return nil
		})
		synctest.Wait()
		for range 8 {
			requests.Go(func() error { return keep(t.Context(), m.newHolder(), "k", 100, &computed) })
		}
		synctest.Wait()
		leave()
		if err := requests.Wait(); err != nil || computed.Load() != 1 {
			t.Errorf("it was computed %d times: %v", computed.Load(), err)
		}
	})
}

// holdsOnly checks that a result which reserved a megabyte keeps only its footprint.
func holdsOnly[T any](t *testing.T, result T, footprint int64) {
	t.Helper()
	h := newMemo(2<<20, budget.NewMemory(2<<20)).newHolder()
	_, err := getOrCompute(t.Context(), h, "k", func(reserve reserver) (T, error) { return result, reserve(1 << 20) })
	if want := footprint + 512 + 1; err != nil || h.bytes() != want { // with the entry and its key
		t.Errorf("a %T holds %d bytes, want %d: %v", result, h.bytes(), want, err)
	}
}

func TestAResultGivesBackAllButItsFootprint(t *testing.T) {
	holdsOnly(t, order.RowsIn(order.Bitset{1}, 64), 4)
	holdsOnly(t, &order.Groups{}, 0)
	holdsOnly(t, vocabulary.New(false), 8)
	holdsOnly(t, "no footprint", 1<<20)
}

func TestOnlyUnusedResultsAreEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, shared := t.Context(), budget.NewMemory(15_000)
		m := newMemo(10_000, shared)
		var computed atomic.Int64
		old, busy, late := m.newHolder(), m.newHolder(), m.newHolder()
		succeed(t, keep(ctx, old, "old", 4000, &computed), keep(ctx, busy, "busy", 4000, &computed))
		if err := keep(ctx, busy, "more", 6000, &computed); !errors.Is(err, fault.TooLarge) {
			t.Errorf("a request that can never fit gave %v", err)
		}
		if err := late.run(ctx, func() error { return keep(ctx, late, "more", 4000, &computed) }); !errors.Is(err, fault.Busy) {
			t.Errorf("a request behind two others gave %v", err)
		}

		batch := make(chan error)
		go func() { batch <- shared.Take(ctx, 10_000, time.Second, "", "") }()
		synctest.Wait()
		old.release()
		succeed(t, <-batch)
		shared.Release(10_000)
		busy.release()
		computed.Store(0)
		again := m.newHolder()
		if succeed(t, keep(ctx, again, "busy", 4000, &computed), keep(ctx, again, "old", 4000, &computed)); computed.Load() != 1 {
			t.Errorf("%d of the two were computed again", computed.Load())
		}
		if again.release(); !shared.TryTake(15_000) || !m.own.TryAcquire(10_000) {
			t.Error("some memory was not freed")
		}
	})
}

// runPlans starts the plans in order, under synctest's clock. Each key takes 3000 bytes and a second.
// In "a/b", a is computed from b.
func runPlans(ctx context.Context, m *memo, plans ...[]string) (errs []error, took time.Duration) {
	errs = make([]error, len(plans))
	began := time.Now()
	var requests sync.WaitGroup
	for i, keys := range plans {
		h := m.newHolder()
		var get func(key string) error
		get = func(key string) error {
			_, err := getOrCompute(ctx, h, key, func(reserve reserver) (_ int, err error) {
				if _, inner, ok := strings.Cut(key, "/"); ok {
					err = get(inner)
				}
				if <-time.After(time.Second); err == nil {
					err = reserve(3000)
				}
				return 0, err
			})
			return err
		}
		requests.Go(func() {
			defer h.release()
			errs[i] = h.run(ctx, func() (err error) {
				for j := 0; j < len(keys) && err == nil; j++ {
					err = get(keys[j])
				}
				return err
			})
		})
		synctest.Wait()
	}
	requests.Wait()
	return errs, time.Since(began)
}

func TestPlansThatFitAloneAllFinish(t *testing.T) {
	key := rapid.SampledFrom([]string{"a", "b", "c", "d"})
	plan := rapid.OneOf(rapid.SliceOfN(key, 1, 2), rapid.Custom(func(t *rapid.T) []string {
		return []string{key.Draw(t, "outer") + "/" + key.Draw(t, "inner")}
	}))
	rapid.Check(t, func(rt *rapid.T) {
		plans := rapid.SliceOfN(plan, 2, 6).Draw(rt, "plans")
		synctest.Test(t, func(t *testing.T) {
			m := newMemo(10_000, budget.NewMemory(10_000))
			if errs, took := runPlans(t.Context(), m, plans...); errors.Join(errs...) != nil || took >= budget.MaxWait {
				t.Errorf("%v took %s: %v", plans, took, errs)
			}
			if !m.own.TryTake(10_000) || !m.shared.TryTake(10_000) {
				t.Errorf("after %v, some memory was not freed", plans)
			}
		})
	})
}

func TestAPlanDoesNotWaitForAResultThatNeedsItsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, m, computed := t.Context(), newMemo(10_000, budget.NewMemory(10_000)), new(atomic.Int64)
		first, second := m.newHolder(), m.newHolder()
		succeed(t, keep(ctx, second, "own", 4000, computed))
		done := make(chan error, 1)
		go func() {
			defer first.release()
			done <- first.run(ctx, func() error { return keep(ctx, first, "both", 6000, computed) })
		}()
		synctest.Wait()
		err := second.run(ctx, func() error { return keep(ctx, second, "both", 6000, computed) })
		succeed(t, err, <-done)
	})
}

func TestThePlanWithTheTurnTakesOverFromOneThatRanShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, fail := newMemo(10_000, budget.NewMemory(10_000)), make(chan error)
		go func() {
			_, _ = getOrCompute(t.Context(), m.newHolder(), "k", func(reserver) (int, error) { return 0, <-fail })
		}()
		synctest.Wait()
		go func() { synctest.Wait(); fail <- errNeedsTurn }()
		h := m.newHolder()
		h.hasTurn = true
		succeed(t, keep(t.Context(), h, "k", 100, new(atomic.Int64)))
	})
}

func TestPlansBehindAStreamGiveUpTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemo(10_000, budget.NewMemory(10_000))
		succeed(t, keep(t.Context(), m.newHolder(), "stream", 4000, new(atomic.Int64)))
		var plans [][]string
		for i := range 8 {
			plans = append(plans, []string{fmt.Sprint(i), "more"})
		}
		errs, took := runPlans(t.Context(), m, plans...)
		for _, err := range errs {
			if !errors.Is(err, fault.Busy) || took > 2*budget.MaxWait {
				t.Errorf("after %s: %v", took, err)
			}
		}
	})
}

func TestASlowPlanDelaysOthersOnlyForTheLongestWait(t *testing.T) {
	for _, memoryIsFreed := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			ctx, m := t.Context(), newMemo(10_000, budget.NewMemory(10_000))
			var computed atomic.Int64
			other, late := m.newHolder(), m.newHolder()
			succeed(t, m.turn.Acquire(ctx, 1), keep(ctx, other, "other", 6000, &computed)) // a slow plan has the turn
			var want error = fault.Busy
			if memoryIsFreed {
				want = nil
				time.AfterFunc(time.Second, other.release)
			}
			began := time.Now()
			err := late.run(ctx, func() error { return keep(ctx, late, "late", 6000, &computed) })
			if took := time.Since(began); !errors.Is(err, want) || took != budget.MaxWait {
				t.Errorf("got %v after %s, want %v", err, took, want)
			}
		})
	}
}
