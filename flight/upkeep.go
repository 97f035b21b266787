package flight

import (
	"cmp"
	"context"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
)

const (
	tidyEvery     = 15 * time.Second
	longestPause  = 2 * time.Minute
	progressEvery = 100 * time.Millisecond
	maxSeconds    = 9e9 // about the longest Duration
)

func (s *service) grace() time.Duration { return *cmp.Or(s.Grace, new(cache.DefaultGrace)) }

func (s *service) collect(ctx context.Context, c protocol.Collect, _ reply) (_ any, err error) {
	duration := func(key string, seconds *float64) *time.Duration {
		if seconds == nil {
			return nil
		} else if *seconds < 0 {
			err = fault.Invalid.Errorf("gc action: %q is %g; it cannot be negative", key, *seconds)
		}
		return new(time.Duration(min(*seconds, maxSeconds) * float64(time.Second)))
	}
	policy := cache.Policy{MaxSize: c.MaxSize, OlderThan: duration("older_than", c.OlderThan), Grace: *cmp.Or(duration("grace", c.Grace), new(s.grace()))}
	if c.MaxSize != nil && *c.MaxSize < 0 {
		err = fault.Invalid.Errorf(`gc action: "max_size" is %d; it cannot be negative`, *c.MaxSize)
	}
	if err != nil {
		return nil, err
	}
	if c.DryRun {
		return s.Cache.Preview(ctx, policy)
	}
	defer s.loader.UnmapDeleted()
	s.loader.TidyCopies()
	return s.Cache.Collect(ctx, policy)
}

func (s *service) verify(ctx context.Context, v protocol.Verify, early reply) (any, error) {
	return s.Cache.Verify(ctx, v.Dataset, updates(v.Progress, early))
}

func (s *service) preloadAction(ctx context.Context, p protocol.Preload, early reply) (any, error) {
	if p.Dataset == "" {
		return nil, invalid("preload action", errNoDataset)
	}
	d, err := s.Cache.Inspect(ctx, p.Dataset)
	if err != nil {
		return nil, err
	}
	return d, s.preload(ctx, d, updates(p.Progress, early), func(warning string) {
		if p.Progress {
			_ = early(protocol.Update{Warning: warning})
		}
	})
}

// updates returns a function that passes on progress now and then, if that is wanted.
func updates(wanted bool, early reply) func(protocol.Progress) {
	var told time.Time
	return func(p protocol.Progress) {
		if wanted && time.Since(told) >= progressEvery {
			told = time.Now()
			_ = early(protocol.Update{Progress: &p}) // a caller that has left ends the call's context
		}
	}
}

// janitor looks after the cache now and then, and after each conversion.
type janitor struct {
	wake chan struct{}
	stop func()
}

func (s *service) startJanitor() *janitor {
	ctx, cancel := context.WithCancel(context.Background())
	var working sync.WaitGroup
	j := &janitor{make(chan struct{}, 1), func() {
		cancel()
		working.Wait()
	}}
	working.Go(func() {
		var idle idleness
		for complaint, pause := "", tidyEvery; ctx.Err() == nil; {
			if s.hasFallenIdle(&idle) {
				runtime.GC() // pools take two collections to empty
				debug.FreeOSMemory()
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
		done, err = s.Cache.Collect(ctx, cache.Policy{MaxSize: &s.MaxSize, Grace: s.grace(), SpareNewest: true})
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
