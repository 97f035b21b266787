package client

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
)

// Under order 2, all shards must deal for the same number of replicas. A run takes it from a server only once, and
// ranks may ask different servers at different times. So a client checks it against all replicas when it chooses, and
// again a few batches later. By then every rank has chosen, so if one chose otherwise, some check fails.

const (
	confirmAfter  = 4 // batches
	answerTimeout = 2 * time.Second
)

// runs remembers the number of replicas of each run, which is a seed and some datasets.
type runs struct {
	mu    sync.Mutex
	byKey map[string]run
}

type run struct {
	replicas  int
	confirmed bool
}

func runKey(pinned Request) string {
	key := fmt.Sprint(pinned.Seed)
	for _, source := range pinned.Sources() {
		key += " " + source.Dataset
	}
	return key
}

func (r *runs) get(pinned Request) run {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byKey[runKey(pinned)]
}

// set records a run. A number that is not confirmed does not replace another. It returns the number that holds.
func (r *runs) set(pinned Request, to run) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := runKey(pinned)
	if _, isKnown := r.byKey[key]; !isKnown || to.confirmed {
		r.byKey[key] = to
	}
	return r.byKey[key].replicas
}

// withOrder names the order, unless the request or its resume point has one. It is the latest, except for a stored ticket.
func withOrder(r Request) Request {
	if r.LeavesOrderOpen() {
		r.Order = protocol.LatestOrder
	} else if r.Order == 0 && r.Resume == nil {
		r.Order = 1
	}
	return r
}

// needsReplicas reports whether a server may have to fill in a request's number of replicas.
func needsReplicas(r Request) bool {
	return r.Order > 1 && r.Replicas == 0 && r.Resume == nil && r.Rows == nil && (r.Shuffle == nil || *r.Shuffle)
}

// planRun is plan, with the number of replicas that the run has had so far.
func (c *Client) planRun(ctx context.Context, r Request) (Plan, error) {
	p, err := c.plan(ctx, r)
	if p.Request.Order = max(p.Request.Order, 1); err != nil || p.Request.Replicas == 0 {
		return p, err
	} else if !needsReplicas(r) {
		c.noteResume(p.Request)
		return p, nil
	}
	if c.runs.get(p.Request).replicas == 0 {
		if err := c.checkReplicas(ctx, p.Request); err != nil {
			return p, err
		}
	}
	if kept := c.runs.set(p.Request, run{replicas: p.Request.Replicas}); kept != p.Request.Replicas {
		p.Request.Replicas = kept
		return c.plan(ctx, p.Request)
	}
	return p, nil
}

// noteResume makes the later epochs of a resumed run keep its number of replicas, as ranks that never stopped do.
func (c *Client) noteResume(pinned Request) {
	if pinned.Resume != nil && pinned.Resume.Replicas > 0 {
		c.runs.set(pinned, run{pinned.Resume.Replicas, true})
	}
}

// confirmReplicas checks a run's number of replicas for the last time, if this client chose it.
func (c *Client) confirmReplicas(ctx context.Context, pinned Request) error {
	if known := c.runs.get(pinned); known.replicas == 0 || known.replicas != pinned.Replicas || known.confirmed || pinned.Shards <= 1 {
		return nil
	} else if err := c.checkReplicas(ctx, pinned); err != nil {
		return err
	}
	c.runs.set(pinned, run{pinned.Replicas, true})
	return nil
}

// checkReplicas fails if a server would give another rank another number. It passes over those that do not answer.
func (c *Client) checkReplicas(ctx context.Context, r Request) error {
	if r.Shards <= 1 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	servers := c.replicas.ranked(nil)
	counts := make([]int, len(servers))
	var asked sync.WaitGroup
	for i, server := range servers {
		asked.Go(func() {
			var uris []string
			if server.act(ctx, protocol.ReplicasAction, struct{}{}, func(data []byte) error { return json.Unmarshal(data, &uris) }) == nil {
				counts[i] = max(len(uris), 1)
			}
		})
	}
	asked.Wait()
	for i, count := range counts {
		if count != 0 && count != r.Replicas {
			return localError(fault.Invalid.Errorf("this run deals its rows for %d replicas, but %s now counts %d, so the ranks may disagree, and lose and repeat rows; "+
				"start again once all servers list the same replicas, or give every rank %s", r.Replicas, servers[i].address, count, fault.Option("replicas", max(r.Replicas, count))))
		}
	}
	return nil
}
