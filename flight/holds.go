package flight

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
	"github.com/flightsrv/flightsrv/protocol"
)

const (
	maxHoldsInCall  = 1024
	maxHoldsOfToken = 1 << 16
)

func (s *service) hold(ctx context.Context, h protocol.Hold, _ reply) (any, error) {
	quota, caller := s.janitor.holds, callOf(ctx).caller.Name
	_, err := eachHold(ctx, h, func(ctx context.Context, id string) (held bool, err error) {
		if err := quota.take(caller, h.Holder+id, time.Now()); err != nil {
			return false, err
		}
		if held, err = s.Cache.HoldFor(ctx, h.Holder, cache.ID(id)); !held && ctx.Err() == nil {
			quota.release(caller, h.Holder+id)
		}
		return held, err
	})
	return struct{}{}, err
}

func (s *service) release(ctx context.Context, h protocol.Hold, _ reply) (any, error) {
	deleted, err := eachHold(ctx, h, func(ctx context.Context, id string) (bool, error) {
		s.janitor.holds.release(callOf(ctx).caller.Name, h.Holder+id)
		return s.Cache.ReleaseFor(ctx, h.Holder, cache.ID(id))
	})
	if len(deleted) > 0 {
		s.loader.UnmapDeleted()
	}
	return protocol.Released{Deleted: deleted}, err
}

// eachHold returns the datasets for which do reports true.
func eachHold(ctx context.Context, h protocol.Hold, do func(ctx context.Context, id string) (bool, error)) ([]string, error) {
	if n := len(h.Datasets); n == 0 || n > maxHoldsInCall {
		return nil, fault.Invalid.Errorf(`"datasets" has %d ids; give from 1 to %d in one call`, n, maxHoldsInCall)
	}
	chosen := make([]string, len(h.Datasets))
	err := parallel.Requests(ctx, len(chosen), func(ctx context.Context, i int) error {
		ok, err := do(ctx, h.Datasets[i])
		if ok {
			chosen[i] = h.Datasets[i]
		}
		return err
	})
	return slices.DeleteFunc(chosen, func(id string) bool { return id == "" }), err
}

// holdQuota bounds the holds that each caller has through this server, since every one is a file that collectors list.
type holdQuota struct {
	limit int

	mu      sync.Mutex
	renewed map[string]map[string]time.Time // by caller, and then by hold
}

func newHoldQuota(limit int) *holdQuota {
	return &holdQuota{limit: limit, renewed: make(map[string]map[string]time.Time)}
}

func (q *holdQuota) take(caller, hold string, now time.Time) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.renewed[caller] == nil {
		q.renewed[caller] = make(map[string]time.Time)
	}
	own := q.renewed[caller]
	if _, isRenewal := own[hold]; !isRenewal && len(own) >= q.limit {
		return fault.TooLarge.Errorf("this caller's readers have %d holds on datasets, which is the limit; close some of them, or give each job its own token", q.limit)
	}
	own[hold] = now
	return nil
}

func (q *holdQuota) release(caller, hold string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.renewed[caller], hold)
}

// expire forgets the holds that have run out.
func (q *holdQuota) expire(now time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, own := range q.renewed {
		maps.DeleteFunc(own, func(_ string, renewed time.Time) bool { return now.Sub(renewed) > protocol.HoldLife })
	}
}
