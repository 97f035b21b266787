package stream

import (
	"context"
	"errors"
	"maps"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/display"
)

// memo shares what planning finds out, such as the rows that pass a filter, among all the requests
// that need it. Each thing is worked out once, and stays until its memory is wanted.
//
// That memory comes out of the budget for batches, so a server that plans nothing loses none.
type memo struct {
	own, shared *budget
	limit       int64

	mu      sync.Mutex
	entries map[string]*entry
	idle    *simplelru.LRU[string, *entry] // those that no request holds
	atWork  []*holding                     // the plans that are being worked out, from the oldest on
}

type entry struct {
	key   string
	users int // under memo.mu

	done  chan struct{} // closed once the rest is set
	value any
	err   error
	bytes int64
}

func newMemo(limit int64, shared *budget) *memo {
	m := &memo{own: newBudget(limit), shared: shared, limit: limit, entries: make(map[string]*entry)}
	m.idle, _ = simplelru.NewLRU[string, *entry](math.MaxInt, nil) // fails only for a count below 1
	m.own.reclaim, shared.reclaim = m.evict, m.evict
	return m
}

func (m *memo) evict() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, e, ok := m.idle.RemoveOldest()
	if ok {
		delete(m.entries, e.key)
		m.giveBack(e, e.bytes)
	}
	return ok
}

func (m *memo) giveBack(e *entry, bytes int64) {
	e.bytes -= bytes
	m.own.Release(bytes)
	m.shared.Release(bytes)
}

// holding is the entries that one request uses. It is not safe for concurrent use.
type holding struct {
	memo    *memo
	entries map[*entry]int64 // with their bytes, once they are done

	stop    context.CancelCauseFunc // ends the attempt at its plan; under memo.mu
	planned chan struct{}           // closed when there will be no other attempt
	waited  time.Duration           // for older plans
}

func (m *memo) newHolding() *holding {
	return &holding{memo: m, entries: make(map[*entry]int64), planned: make(chan struct{})}
}

func (h *holding) bytes() (sum int64) {
	for _, bytes := range h.entries {
		sum += bytes
	}
	return sum
}

// join reports whether the entry is new, and so the caller's to fill.
func (h *holding) join(key string) (_ *entry, isNew bool) {
	m := h.memo
	m.mu.Lock()
	defer m.mu.Unlock()
	e, found := m.entries[key]
	if !found {
		e = &entry{key: key, done: make(chan struct{})}
		m.entries[key] = e
	}
	m.idle.Remove(key)
	if _, held := h.entries[e]; !held {
		e.users, h.entries[e] = e.users+1, 0
	}
	return e, !found
}

func (h *holding) release() { h.releaseExcept(nil) }

// temporarily returns a function that releases the entries that are recalled from now on.
func (h *holding) temporarily() (release func()) {
	kept := maps.Clone(h.entries)
	return func() { h.releaseExcept(kept) }
}

func (h *holding) releaseExcept(kept map[*entry]int64) {
	m := h.memo
	m.mu.Lock()
	for e := range h.entries {
		if _, ok := kept[e]; ok {
			continue
		}
		delete(h.entries, e)
		if e.users--; e.users == 0 && m.entries[e.key] == e {
			m.idle.Add(e.key, e)
		}
	}
	m.mu.Unlock()
	for wanted := true; wanted; {
		wanted = m.own.waiting.Load()+m.shared.waiting.Load() > 0 && m.evict()
	}
}

// keptAll stands for all the bytes that some work has reserved.
const keptAll = math.MaxInt64 / 2

// reserver takes memory, ahead of its allocation, for a thing that is being worked out.
type reserver func(bytes int64) error

// recall returns the thing with a key, which it works out unless another request has or does. Work
// returns it with the bytes that it keeps, of those that it reserved.
func recall[T any](ctx context.Context, h *holding, key string, work func(reserver) (T, int64, error)) (zero T, _ error) {
	for {
		e, isNew := h.join(key)
		if isNew {
			h.fill(ctx, e, func(reserve reserver) (any, int64, error) { return work(reserve) })
		}
		select {
		case <-e.done:
		case <-ctx.Done():
			return zero, ctx.Err()
		}
		if e.err == nil {
			h.entries[e] = e.bytes
			return e.value.(T), nil
		} else if isNew || !errors.Is(e.err, errAbandoned) {
			return zero, e.err
		}
	}
}

// errAbandoned marks work whose request went away or gave way, so that another takes it up.
var errAbandoned = errors.New("the request ended")

func (h *holding) fill(ctx context.Context, e *entry, work func(reserver) (any, int64, error)) {
	m := h.memo
	defer close(e.done)
	reserve := func(bytes int64) error { return h.reserve(ctx, e, bytes) }
	const bytesPerEntry = 512
	overhead, kept := bytesPerEntry+int64(len(e.key)), int64(0)
	if e.err = reserve(overhead); e.err == nil {
		e.err = fault.Recover(func() (err error) {
			e.value, kept, err = work(reserve)
			return err
		})
	}
	if e.err == nil {
		m.giveBack(e, max(e.bytes-kept-overhead, 0))
		return
	} else if ctx.Err() != nil {
		e.err = errors.Join(ctx.Err(), errAbandoned)
	}
	m.giveBack(e, e.bytes)
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.entries, e.key)
}

// reserve adds to the memory of an entry that is being filled.
func (h *holding) reserve(ctx context.Context, e *entry, bytes int64) error {
	m := h.memo
	if need := h.bytes() + e.bytes + bytes; need > m.limit {
		return fault.TooLarge.Errorf("planning this epoch takes at least %s, and the server has %s for that; raise its --memory to %s, or ask for fewer rows",
			display.Size(need), display.Size(m.limit), display.Size(8*need))
	}
	const what, remedy = "an epoch's plan", "run fewer different epochs at once"
	if !m.own.try(bytes) {
		h.settlePrecedence()
		if err := m.own.take(ctx, bytes, h.waited, what, remedy); err != nil {
			return err
		}
	}
	if err := m.shared.take(ctx, bytes, 0, what, remedy); err != nil {
		m.own.Release(bytes)
		return err
	}
	e.bytes += bytes
	return nil
}
