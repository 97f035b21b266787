package client

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/flightsrv/flightsrv/protocol"
)

const (
	renewHoldsEvery = protocol.HoldLife / 6
	retryHoldsAfter = 2 * time.Second       // so that a hold which lapsed in an outage is soon taken again
	renewalTimeout  = protocol.HoldLife / 2 // longer than a replica takes to find that its store is silent
	holdsInCall     = 256
	releaseTimeout  = 5 * time.Second
)

// holds are the datasets that a Client keeps in the cache.
type holds struct {
	holder string
	stop   func()        // ends the renewals
	missed chan struct{} // signals a hold that could not be taken

	renewal sync.RWMutex // a release waits for a running renewal, which would otherwise restore the hold
	mu      sync.Mutex
	ids     map[string]bool
}

func (c *Client) startHolds() {
	ctx, cancel := context.WithCancel(context.Background())
	c.holds = &holds{holder: uuid.NewString(), stop: cancel, missed: make(chan struct{}, 1), ids: make(map[string]bool)}
	go func() {
		for pause := renewHoldsEvery; ; {
			select {
			case <-ctx.Done():
				return
			case <-c.holds.missed:
				pause = retryHoldsAfter
			case <-time.After(pause):
				if pause = renewHoldsEvery; !c.renewHolds(ctx) {
					pause = retryHoldsAfter
				}
			}
		}
	}()
}

func (h *holds) list() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Sorted(maps.Keys(h.ids))
}

func (h *holds) has(id string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.ids[id]
}

// hold takes the datasets of a pinned request, unless the client has them already. From then on, the client is reading.
func (c *Client) hold(ctx context.Context, r Request) error {
	h := c.holds
	c.isReading.Store(true)
	ids := slices.DeleteFunc(r.Datasets(), h.has)
	err := c.withTimeout(0).takeHolds(ctx, ids)
	if e, ok := errors.AsType[*Error](err); ok && e.isOutage() { // a store that takes no writes may still give rows
		select {
		case h.missed <- struct{}{}:
		default:
		}
		err = nil
	} else if errors.Is(err, ErrUnavailable) {
		err = c.takeHolds(ctx, ids)
	}
	if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, id := range ids {
		h.ids[id] = true
	}
	return nil
}

func (c *Client) takeHolds(ctx context.Context, ids []string) error {
	for some := range slices.Chunk(ids, holdsInCall) {
		if _, err := ask[struct{}](ctx, c, protocol.HoldAction, protocol.Hold{Holder: c.holds.holder, Datasets: some}); err != nil {
			return err
		}
	}
	return nil
}

// renewHolds tries each replica once. It reports false if it should soon be called again.
func (c *Client) renewHolds(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, renewalTimeout)
	defer cancel()
	h := c.holds
	h.renewal.Lock()
	defer h.renewal.Unlock()
	err := c.withTimeout(0).takeHolds(ctx, h.list())
	return !errors.Is(err, ErrUnavailable) && ctx.Err() == nil
}

// Release ends the client's holds on the datasets with these ids, which Plan, Batches and Rows have
// taken. It returns those that had been removed, and are now deleted. Close releases them all.
func (c *Client) Release(ctx context.Context, ids ...string) (deleted []string, _ error) {
	h := c.holds
	h.renewal.RLock()
	defer h.renewal.RUnlock()
	h.mu.Lock()
	maps.DeleteFunc(h.ids, func(id string, _ bool) bool { return slices.Contains(ids, id) })
	h.mu.Unlock()
	for some := range slices.Chunk(ids, holdsInCall) {
		released, err := ask[protocol.Released](ctx, c.withTimeout(c.timeout), protocol.ReleaseAction, protocol.Hold{Holder: h.holder, Datasets: some})
		if deleted = append(deleted, released.Deleted...); err != nil {
			return deleted, err
		}
	}
	return deleted, nil
}

// releaseAll does not wait for a server that is away, since the holds run out anyway.
func (c *Client) releaseAll() {
	c.holds.stop()
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	_, _ = c.withTimeout(0).Release(ctx, c.holds.list()...)
}
