package client

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/flightsrv/flightsrv/protocol"
)

const (
	renewHoldsEvery = protocol.HoldLife / 6
	holdsInCall     = 256
	releaseTimeout  = 5 * time.Second
)

// holds are the datasets that a Client keeps in the cache.
type holds struct {
	holder string
	stop   func() // ends the renewals

	renewal sync.RWMutex // a release waits for a running renewal, which would otherwise restore the hold
	mu      sync.Mutex
	ids     map[string]bool
}

func (c *Client) startHolds() {
	ctx, cancel := context.WithCancel(context.Background())
	c.holds = &holds{holder: uuid.NewString(), stop: cancel, ids: make(map[string]bool)}
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(renewHoldsEvery):
				c.renewHolds(ctx)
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

// hold takes the datasets of a pinned request, unless the client has them already.
func (c *Client) hold(ctx context.Context, r Request) error {
	h := c.holds
	ids := slices.DeleteFunc(r.Datasets(), h.has)
	for some := range slices.Chunk(ids, holdsInCall) {
		if _, err := ask[struct{}](ctx, c, protocol.HoldAction, protocol.Hold{Holder: h.holder, Datasets: some}); err != nil {
			return err
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, id := range ids {
		h.ids[id] = true
	}
	return nil
}

func (c *Client) renewHolds(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, renewHoldsEvery)
	defer cancel()
	h := c.holds
	h.renewal.Lock()
	defer h.renewal.Unlock()
	for some := range slices.Chunk(h.list(), holdsInCall) {
		_, _ = ask[struct{}](ctx, c, protocol.HoldAction, protocol.Hold{Holder: h.holder, Datasets: some}) // the next may succeed
	}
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
		released, err := ask[protocol.Released](ctx, c, protocol.ReleaseAction, protocol.Hold{Holder: h.holder, Datasets: some})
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
	noRetry := *c
	noRetry.timeout = 0
	_, _ = noRetry.Release(ctx, c.holds.list()...)
}
