package loader

import (
	"context"
	"math/bits"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/semaphore"

	"github.com/flightsrv/flightsrv/internal/fault"
)

const (
	// MinBodyCapacity is the least capacity of a Batch's body.
	MinBodyCapacity = 4 << 10
	// memoryPatience ends a wait on other streams, which may be stalled until this one moves.
	memoryPatience = 30 * time.Second
)

// bodyPool lends the buffers that batches are gathered into, within a budget.
type bodyPool struct {
	budget   *semaphore.Weighted
	maxBody  int
	patience time.Duration
	free     [32 * 4]sync.Pool // by size class
}

func newBodyPool(budget int64, maxBody int) *bodyPool {
	// A size class is at most a quarter above the size asked for.
	return &bodyPool{budget: semaphore.NewWeighted(budget), maxBody: min(maxBody, int(budget*4/5)), patience: memoryPatience}
}

// sizeClass rounds size up to one of four steps between powers of two.
func sizeClass(size int) (class, capacity int) {
	size = max(size, MinBodyCapacity) - 1
	shift := bits.Len(uint(size)) - 3
	return 4*shift + size>>shift, (size>>shift + 1) << shift
}

// account holds one stream's share of the budget. A transport that loses its connection may
// never give a body back, so closing the account settles whatever is out.
type account struct {
	pool *bodyPool

	mu     sync.Mutex
	out    int64
	closed bool
}

// borrow waits for room, and returns a body of the given size and the function that gives it back.
func (a *account) borrow(ctx context.Context, size int) ([]byte, func(), error) {
	class, capacity := sizeClass(size)
	if err := a.reserve(ctx, int64(capacity)); err != nil {
		return nil, nil, err
	}
	body, ok := a.pool.free[class].Get().(*[]byte)
	if !ok {
		body = new(make([]byte, capacity))
	}
	return (*body)[:size], func() {
		a.pool.free[class].Put(body)
		a.change(-int64(capacity))
	}, nil
}

func (a *account) reserve(ctx context.Context, bytes int64) error {
	for !a.pool.budget.TryAcquire(bytes) {
		// Waiting for its own earlier batch to be sent is back-pressure, and has no limit.
		waitsOnOthers := a.change(0) == 0
		wait, cancel := context.WithTimeout(ctx, a.pool.patience)
		err := a.pool.budget.Acquire(wait, bytes)
		cancel()
		if err == nil {
			break
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if waitsOnOthers {
			return fault.TooLarge.Errorf("other streams have held the memory that a batch of %s needs for %s; raise the server's --memory, or lower batch_size",
				humanize.IBytes(uint64(bytes)), a.pool.patience)
		}
	}
	a.change(bytes)
	return nil
}

// change records bytes as borrowed or given back, and returns how many are out.
func (a *account) change(bytes int64) int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return 0
	}
	if bytes < 0 {
		a.pool.budget.Release(-bytes)
	}
	a.out += bytes
	return a.out
}

func (a *account) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.pool.budget.Release(a.out)
	a.closed = true
}
