package stream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
)

// keep works out a thing of some size, and counts that.
func keep(ctx context.Context, h *holding, key string, bytes int64, made *atomic.Int64) error {
	_, err := recall(ctx, h, key, func(reserve reserver) (int, int64, error) {
		made.Add(1)
		return 0, bytes, reserve(bytes)
	})
	return err
}

func TestAThingIsWorkedOutOnceUnlessItsRequestEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemo(1<<20, newBudget(1<<20))
		first, leave := context.WithCancel(t.Context())
		var made atomic.Int64
		var requests errgroup.Group
		requests.Go(func() error {
			_, err := recall(first, m.newHolding(), "k", func(reserver) (int, int64, error) {
				<-first.Done()
				return 0, 0, first.Err()
			})
			if !errors.Is(err, context.Canceled) {
				return errors.New("the request that left got no error")
			}
			return nil
		})
		synctest.Wait()
		for range 8 {
			requests.Go(func() error { return keep(t.Context(), m.newHolding(), "k", 100, &made) })
		}
		synctest.Wait()
		leave()
		if err := requests.Wait(); err != nil || made.Load() != 1 {
			t.Errorf("it was made %d times: %v", made.Load(), err)
		}
	})
}

func TestPlansGiveWayUnlessTheyAreInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, shared := t.Context(), newBudget(15_000)
		m := newMemo(10_000, shared)
		var made atomic.Int64
		old, busy := m.newHolding(), m.newHolding()
		must(0, errors.Join(keep(ctx, old, "old", 4000, &made), keep(ctx, busy, "busy", 4000, &made)))
		if err := keep(ctx, busy, "more", 6000, &made); !errors.Is(err, fault.TooLarge) || !strings.Contains(err.Error(), "raise its --memory") {
			t.Errorf("a request that can never fit gave %v", err)
		}
		if err := keep(ctx, m.newHolding(), "more", 4000, &made); !errors.Is(err, fault.TooLarge) {
			t.Errorf("a request behind two others gave %v", err)
		}

		batch := make(chan error)
		go func() { batch <- shared.take(ctx, 10_000, 0, "", "") }()
		synctest.Wait()
		old.release()
		must(0, <-batch)
		shared.Release(10_000)
		busy.release()
		made.Store(0)
		again := m.newHolding()
		if must(0, errors.Join(keep(ctx, again, "busy", 4000, &made), keep(ctx, again, "old", 4000, &made))); made.Load() != 1 {
			t.Errorf("%d of the two were made again", made.Load())
		}
		if again.release(); shared.take(ctx, 15_000, 0, "", "") != nil || !m.own.TryAcquire(10_000) {
			t.Error("the budgets are not back where they began")
		}
	})
}

// planSteps runs plans that begin in turn, and each take 3000 bytes a second for some things. It
// returns their errors, and how long that took.
func planSteps(ctx context.Context, m *memo, plans ...[]string) (errs []error, took time.Duration) {
	errs = make([]error, len(plans))
	began := time.Now()
	var requests sync.WaitGroup
	for i, keys := range plans {
		requests.Go(func() {
			h := m.newHolding()
			defer h.release()
			errs[i] = h.attempt(ctx, func(ctx context.Context) (err error) {
				for j := 0; j < len(keys) && err == nil; j++ {
					err = keep(ctx, h, keys[j], 3000, new(atomic.Int64))
					time.Sleep(time.Second)
				}
				return err
			})
		})
		time.Sleep(time.Millisecond)
	}
	requests.Wait()
	return errs, time.Since(began)
}

func TestPlansThatOutgrowTheMemoryTogetherTakeTurns(t *testing.T) {
	for _, plans := range [][][]string{
		{{"a", "b"}, {"c", "d"}},
		{{"a", "b"}, {"a", "b"}, {"c", "d"}, {"c", "d"}, {"e", "f"}},
		{{"a", "both"}, {"c", "both"}},
		{{"a", "a", "both"}, {"c", "both"}}, // the younger is the first to run short
	} {
		synctest.Test(t, func(t *testing.T) {
			m := newMemo(10_000, newBudget(10_000))
			if errs, took := planSteps(t.Context(), m, plans...); errors.Join(errs...) != nil || took >= memoryPatience {
				t.Errorf("%v took %s: %v", plans, took, errs)
			}
			if !m.own.try(10_000) || !m.shared.try(10_000) || len(m.atWork) > 0 {
				t.Errorf("after %v, the memo is not back where it began", plans)
			}
		})
	}
}

func TestPlansBehindAStreamGiveUpTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemo(10_000, newBudget(10_000))
		must(0, keep(t.Context(), m.newHolding(), "stream", 4000, new(atomic.Int64)))
		var plans [][]string
		for i := range 8 {
			plans = append(plans, []string{fmt.Sprint(i), "more"})
		}
		errs, took := planSteps(t.Context(), m, plans...)
		for _, err := range errs {
			if !errors.Is(err, fault.TooLarge) || !strings.HasPrefix(err.Error(), protocol.Busy) || took > 2*memoryPatience {
				t.Errorf("after %s: %v", took, err)
			}
		}
	})
}

func TestShardsAndEpochsShareASelection(t *testing.T) {
	c, parts := newDataset(t, 2, 100)
	l, r := newLoader(t, c, 1<<20), protocol.Request{Dataset: "d", Filter: "id % 4 == 0", BatchSize: 5}
	must(l.Plan(t.Context(), r))
	must(0, os.Remove(parts[0]))
	r.Epoch, r.Shards, r.Shard = 7, 2, 1
	if p, err := l.Plan(t.Context(), r); err != nil || p.Steps() != 5 {
		t.Errorf("it read the rows again: %v", err)
	}
	r.Filter = "id % 4 == 1"
	if _, err := l.Plan(t.Context(), r); !errors.Is(err, fault.Damaged) {
		t.Errorf("another filter gave %v", err)
	}
}

// A plan reads only some of a part, and a flipped bit in that could otherwise drop a row without a trace.
func TestNoFlippedBitChangesAPlan(t *testing.T) {
	for _, compression := range []string{"none", "zstd"} {
		c, parts := newStoredAs(t, 1, 12, compression, 0)
		good, file := must(os.ReadFile(parts[0])), must(os.OpenFile(parts[0], os.O_WRONLY, 0))
		defer file.Close()
		noticed := 0
		for i, b := range good {
			must(file.WriteAt([]byte{b ^ 1<<(i%8)}, int64(i)))
			l := New(c, 1<<20)
			p, err := l.Plan(t.Context(), protocol.Request{Dataset: "d", Filter: "id * len(words) == id + id and len(pair) == 2 and id < 12 and id >= 0"})
			if errors.Is(err, fault.Damaged) {
				noticed++
			} else if err != nil || p.Rows() != 12 {
				t.Fatalf("with byte %d flipped: %v, or other rows", i, err)
			}
			l.Close()
			must(file.WriteAt([]byte{b}, int64(i)))
		}
		if noticed == 0 || noticed == len(good) {
			t.Errorf("%s: the plan read %d bytes of %d", compression, noticed, len(good))
		}
	}
}

func TestMemoryAndDiskNeverChangeAByteOfAPlannedEpoch(t *testing.T) {
	const window = 3 << 10
	plain, _ := newDataset(t, 40, 20)
	packed, _ := newStoredAs(t, 40, 20, "zstd", 8*window)
	roomy, tight := newLoader(t, plain, 1<<30), newLoader(t, packed, 256<<10)
	var streams errgroup.Group
	for _, r := range []protocol.Request{
		{Dataset: "d", Filter: "id % 3 == 0", BatchSize: 7},
		{Dataset: "d", Weights: "id", EpochLength: 1500, BatchSize: 7},
		{Dataset: "d", EpochLength: 2000, BatchSize: 7},
		{Dataset: "d", NGram: &protocol.NGram{Length: 3}, BatchSize: 4},
		{Dataset: "d", Pack: &protocol.Pack{Column: "words", Length: 5, Cut: true}, BatchSize: 4},
		{Mix: []protocol.Source{{Dataset: "d", Weight: 1, Filter: "id < 100"}, {Dataset: "d", Weight: 2}}, BatchSize: 7},
	} {
		for shard := range 2 {
			asked := r
			asked.Shards, asked.Shard, asked.ShuffleWindow = 2, shard, window
			streams.Go(func() error {
				got, err := bytesOf(t, tight, asked)
				if err == nil && (len(got) == 0 || !bytes.Equal(got, must(bytesOf(t, roomy, asked)))) {
					return errors.New(string(asked.Ticket()) + " differs")
				}
				return err
			})
		}
	}
	if err := streams.Wait(); err != nil {
		t.Error(err)
	}
}
