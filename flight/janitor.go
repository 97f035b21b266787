package flight

import (
	"context"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/protocol"
)

const (
	janitorInterval    = 15 * time.Second
	maxJanitorInterval = 2 * time.Minute
	tidyInterval       = time.Hour

	// Measuring a large cache takes hundreds of requests, so the janitor spends at most one part in this many on it.
	measureShare = 50
)

// janitor evicts datasets, expires holds, deletes leftovers and frees memory, periodically and after each conversion.
type janitor struct {
	wake  chan struct{}
	stop  func()
	holds *holdQuota
}

func (s *service) startJanitor() *janitor {
	ctx, cancel := context.WithCancel(context.Background())
	var working sync.WaitGroup
	j := &janitor{make(chan struct{}, 1), func() {
		cancel()
		working.Wait()
	}, newHoldQuota(maxHoldsOfToken)}
	working.Go(func() {
		var seen activity
		var tidied, measureAt time.Time
		started, expired := time.Now(), time.Now()
		for problem, pause := "", janitorInterval; ctx.Err() == nil; {
			if s.becameIdle(&seen) {
				runtime.GC() // pools take two collections to empty
				debug.FreeOSMemory()
			}
			mayDelete := !s.outageLog.sawStoreDownWithin(protocol.HoldLife / 4) // readers retake their holds just after an outage
			if j.holds.expire(time.Now()); mayDelete && time.Since(expired) >= protocol.HoldLife {
				_ = s.Cache.ExpireHolds(ctx) // a read-only server cannot, and gc does it too
				if expired = time.Now(); time.Since(tidied) >= tidyInterval {
					_ = s.Cache.Tidy(ctx) // likewise
					tidied = expired
				}
			}
			if mayDelete && s.MaxSize > 0 && !time.Now().Before(measureAt) {
				problem, measureAt = s.evict(ctx, problem, time.Since(started) < protocol.HoldLife)
			}
			if pause = min(2*pause, maxJanitorInterval); problem == "" { // a failed eviction backs off, since each reads all the manifests
				pause = janitorInterval
			}
			s.loader.UnmapDeleted() // another process may have deleted parts
			select {
			case <-j.wake:
				measureAt = time.Time{}
			case <-time.After(pause):
			case <-ctx.Done():
			}
		}
	})
	return j
}

// activity is what the janitor saw of the streams at its last check.
type activity struct {
	batches         int64
	batchesWhenIdle int64 // as many had been sent when memory was last freed
	lastActive      time.Time
}

// becameIdle reports, once, that no batch has been sent for a while. Go would keep the memory of a
// burst for minutes, and a trainer on the same host needs it.
func (s *service) becameIdle(seen *activity) bool {
	open, total := s.streams.List()
	if len(open) > 0 || total.Batches != seen.batches {
		seen.batches, seen.lastActive = total.Batches, time.Now()
	} else if seen.batchesWhenIdle != seen.batches && time.Since(seen.lastActive) >= janitorInterval {
		seen.batchesWhenIdle = seen.batches
		return true
	}
	return false
}

// nudge makes the janitor run now.
func (j *janitor) nudge() {
	select {
	case j.wake <- struct{}{}:
	default:
	}
}

// evict returns why the cache is still too large, if it is, and the earliest time for the next check.
// It logs the cause unless it equals last. While a server isNew, the readers that waited for it are still retaking their holds.
func (s *service) evict(ctx context.Context, last string, isNew bool) (problem string, next time.Time) {
	var done protocol.Collection
	began := time.Now()
	bytes, err := s.Cache.Size(ctx)
	if err == nil {
		next = began.Add(min(measureShare*time.Since(began), maxSizeAge))
	}
	if err == nil && bytes > s.MaxSize {
		done, err = s.Cache.Collect(ctx, cache.Policy{MaxSize: &s.MaxSize, Grace: *s.Grace, SpareNewest: true, SpareLapsedHolds: isNew})
	}
	for _, d := range done.Deleted {
		s.Log.Info("a dataset is deleted", "id", d.ID, "names", d.Names, "reason", d.Reason, "bytes", d.Bytes)
	}
	if err != nil {
		problem = err.Error()
	} else if done.Bytes > s.MaxSize {
		problem = "what is left is pinned, in use, or was just used"
	}
	if problem != "" && problem != last && ctx.Err() == nil {
		s.Log.Warn("the cache cannot be kept within its size limit", "cause", problem)
	}
	return problem, next
}
