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
	tidyEvery    = 15 * time.Second
	longestPause = 2 * time.Minute
)

// janitor looks after the cache now and then, and after each conversion.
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
		var idle idleness
		expired := time.Now()
		for complaint, pause := "", tidyEvery; ctx.Err() == nil; {
			if s.hasFallenIdle(&idle) {
				runtime.GC() // pools take two collections to empty
				debug.FreeOSMemory()
			}
			if j.holds.expire(time.Now()); time.Since(expired) >= protocol.HoldLife {
				_ = s.Cache.ExpireHolds(ctx) // a read-only server cannot, and gc does it too
				expired = time.Now()
			}
			if s.MaxSize > 0 {
				complaint = s.evict(ctx, complaint)
			}
			if pause = min(2*pause, longestPause); complaint == "" { // each vain attempt reads all the manifests
				pause = tidyEvery
			}
			s.loader.UnmapDeleted() // whoever deleted them
			select {
			case <-j.wake:
			case <-time.After(pause):
			case <-ctx.Done():
			}
		}
	})
	return j
}

// idleness is what the janitor saw of the streams at its last look.
type idleness struct {
	sent, sentWhenIdle int64
	at                 time.Time
}

// hasFallenIdle reports, once, that no batch has been sent for a while. Go would keep the memory of
// a burst for minutes, which on a trainer's host is the trainer's loss.
func (s *service) hasFallenIdle(last *idleness) bool {
	open, total := s.streams.List()
	if len(open) > 0 || total.Batches != last.sent {
		last.sent, last.at = total.Batches, time.Now()
	} else if last.sentWhenIdle != last.sent && time.Since(last.at) >= tidyEvery {
		last.sentWhenIdle = last.sent
		return true
	}
	return false
}

func (j *janitor) nudge() {
	select {
	case j.wake <- struct{}{}:
	default:
	}
}

// evict returns why the cache is still too large, if it is. It logs that unless it is the last complaint.
func (s *service) evict(ctx context.Context, last string) (complaint string) {
	var done protocol.Collection
	bytes, err := s.Cache.Size(ctx)
	if err == nil && bytes > s.MaxSize {
		done, err = s.Cache.Collect(ctx, cache.Policy{MaxSize: &s.MaxSize, Grace: *s.Grace, SpareNewest: true})
	}
	for _, d := range done.Deleted {
		s.Log.Info("a dataset is deleted", "id", d.ID, "names", d.Names, "reason", d.Reason, "bytes", d.Bytes)
	}
	if err != nil {
		complaint = err.Error()
	} else if done.Bytes > s.MaxSize {
		complaint = "what is left is pinned, in use, or was just used"
	}
	if complaint != "" && complaint != last && ctx.Err() == nil {
		s.Log.Warn("the cache cannot be kept within --max-size", "cause", complaint)
	}
	return complaint
}
