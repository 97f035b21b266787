package plan

import (
	"context"
	"errors"
	"maps"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/semaphore"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/budget"
	"github.com/flightsrv/flightsrv/internal/ui/display"
)

// memo computes each result of planning once, such as the rows that pass a filter, and shares it
// among requests. An unused result stays until its memory is needed.
type memo struct {
	limit       int64
	own, shared *budget.Memory      // each byte is taken from both; batches use shared too
	turn        *semaphore.Weighted // see holder.run

	mu      sync.Mutex
	entries map[string]*entry
	idle    *simplelru.LRU[string, *entry] // the entries with no users
}

type entry struct {
	key     string
	mayWait bool // its computation may wait for memory
	users   int  // under memo.mu

	done  chan struct{} // closed when the fields below are final
	value any
	err   error
	bytes int64
}

func newMemo(limit int64, shared *budget.Memory) *memo {
	m := &memo{limit: limit, own: budget.NewMemory(limit), shared: shared, turn: semaphore.NewWeighted(1), entries: make(map[string]*entry)}
	m.idle, _ = simplelru.NewLRU[string, *entry](math.MaxInt, nil) // fails only for a count below 1
	m.own.Evict, shared.Evict = m.evict, m.evict
	return m
}

func (m *memo) evict() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, e, ok := m.idle.RemoveOldest()
	if ok {
		delete(m.entries, e.key)
		m.free(e, e.bytes)
	}
	return ok
}

func (m *memo) free(e *entry, bytes int64) {
	e.bytes -= bytes
	m.own.Release(bytes)
	m.shared.Release(bytes)
}

// holder holds the entries that one request uses. It is not safe for concurrent use.
type holder struct {
	memo    *memo
	entries map[*entry]int64 // with their bytes, once they are done
	queued  bool             // it has waited for the turn
	hasTurn bool
	maxWait time.Duration
}

func (m *memo) newHolder() *holder { return &holder{memo: m, entries: make(map[*entry]int64)} }

var (
	errNeedsTurn = errors.New("the plan must wait for memory")
	errCanceled  = errors.New("the request ended")
)

const memoPurpose, memoRemedy = "an epoch's plan", "run fewer different epochs at once"

// run calls work, which uses the memo. Plans reserve memory in steps, so two that both waited could
// deadlock. Therefore only the plan that has the turn may wait. Any other that runs short releases
// all it holds, queues for the turn, and starts again. If a slow plan keeps the turn for budget.MaxWait,
// the others try once more without it.
func (h *holder) run(ctx context.Context, work func() error) error {
	if err := work(); !errors.Is(err, errNeedsTurn) {
		return err
	}
	h.release()
	h.queued = true
	queued := time.Now()
	wait, cancel := context.WithTimeout(ctx, budget.MaxWait)
	defer cancel()
	if h.memo.turn.Acquire(wait, 1) == nil {
		defer h.memo.turn.Release(1)
		h.hasTurn, h.maxWait = true, budget.MaxWait-time.Since(queued)
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	if err := work(); !errors.Is(err, errNeedsTurn) {
		return err
	}
	return fault.Busy.Errorf("other plans have held the memory that %s needs for %s; raise the server's %s, or %s",
		memoPurpose, budget.MaxWait, fault.Setting("memory"), memoRemedy)
}

func (h *holder) bytes() (sum int64) {
	for _, bytes := range h.entries {
		sum += bytes
	}
	return sum
}

// hold returns a key's entry. If it is new, the caller must compute it.
func (h *holder) hold(key string) (_ *entry, isNew bool) {
	m := h.memo
	m.mu.Lock()
	defer m.mu.Unlock()
	e, found := m.entries[key]
	if !found {
		e = &entry{key: key, mayWait: h.hasTurn, done: make(chan struct{})}
		m.entries[key] = e
	}
	m.idle.Remove(key)
	if _, held := h.entries[e]; !held {
		e.users, h.entries[e] = e.users+1, 0
	}
	return e, !found
}

func (h *holder) release() { h.releaseExcept(nil) }

func (h *holder) releaseKey(key string) {
	kept := maps.Clone(h.entries)
	maps.DeleteFunc(kept, func(e *entry, _ int64) bool { return e.key == key })
	h.releaseExcept(kept)
}

// checkpoint returns a function that releases the entries that are held after this call.
func (h *holder) checkpoint() (release func()) {
	kept := maps.Clone(h.entries)
	return func() { h.releaseExcept(kept) }
}

func (h *holder) releaseExcept(kept map[*entry]int64) {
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
	for needed := true; needed; {
		needed = m.own.Waiting.Load()+m.shared.Waiting.Load() > 0 && m.evict()
	}
}

// reserver takes memory from the budget. Call it before allocating.
type reserver func(bytes int64) error

// getOrCompute returns the result with a key. The result keeps the memory that compute reserves, or
// only its Footprint, if it has that method.
func getOrCompute[T any](ctx context.Context, h *holder, key string, compute func(reserver) (T, error)) (zero T, _ error) {
	for {
		e, isNew := h.hold(key)
		if isNew {
			h.compute(ctx, e, func(reserve reserver) (any, error) { return compute(reserve) })
		}
		select {
		case <-e.done:
		default:
			// It may be waiting for memory that h holds. If h has waited for the turn in vain, it is just slow.
			if e.mayWait && !h.queued {
				return zero, errNeedsTurn
			}
		}
		select {
		case <-e.done:
		case <-ctx.Done():
			return zero, ctx.Err()
		}
		if e.err == nil {
			h.entries[e] = e.bytes
			return e.value.(T), nil
		}
		takeOver := errors.Is(e.err, errCanceled) || (h.hasTurn && errors.Is(e.err, errNeedsTurn))
		if isNew || !takeOver {
			return zero, e.err
		}
	}
}

func (h *holder) compute(ctx context.Context, e *entry, compute func(reserver) (any, error)) {
	m := h.memo
	defer close(e.done)
	reserve := func(bytes int64) error { return h.reserve(ctx, e, bytes) }
	const bytesPerEntry = 512
	overhead := bytesPerEntry + int64(len(e.key))
	if e.err = reserve(overhead); e.err == nil {
		e.err = fault.Recover(func() (err error) {
			e.value, err = compute(reserve)
			return err
		})
	}
	if e.err == nil {
		if result, ok := e.value.(interface{ Footprint() int64 }); ok {
			m.free(e, max(e.bytes-result.Footprint()-overhead, 0))
		}
		return
	} else if ctx.Err() != nil {
		e.err = errors.Join(ctx.Err(), errCanceled)
	}
	m.free(e, e.bytes)
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.entries, e.key)
}

func (h *holder) reserve(ctx context.Context, e *entry, bytes int64) error {
	m := h.memo
	if need := h.bytes() + e.bytes + bytes; need > m.limit {
		return fault.TooLarge.Errorf("planning this epoch takes at least %s, and the server has %s for that; raise its %s to %s, or ask for fewer rows",
			display.Size(need), display.Size(m.limit), fault.Setting("memory"), display.Size(8*need))
	}
	if h.hasTurn {
		if err := m.own.Take(ctx, bytes, h.maxWait, memoPurpose, memoRemedy); err != nil {
			return err
		}
	} else if !m.own.TryTake(bytes) {
		return errNeedsTurn
	}
	if err := m.shared.Take(ctx, bytes, budget.MaxWait, memoPurpose, memoRemedy); err != nil {
		m.own.Release(bytes)
		return err
	}
	e.bytes += bytes
	return nil
}
