package stream

import (
	"context"
	"math"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/budget"
)

// minCapacity is above 1 KiB, because gRPC does not report when it is done with smaller buffers.
const minCapacity = 4 << 10

// bufferPool lends buffers for the bodies of batches, within a budget.
type bufferPool struct {
	memory   *budget.Memory
	size     int64
	lent     atomic.Int64
	optional atomic.Int64
	free     [32 * 4]sync.Pool // by size class
}

func newBufferPool(size int64) *bufferPool {
	return &bufferPool{memory: budget.NewMemory(size), size: size}
}

// maxBody returns the largest body that fits beside a stream's plan.
func (p *bufferPool) maxBody(planBytes int64) int {
	const maxMessage = math.MaxInt32 - 16<<20           // gRPC's limit, less room for a header
	return min(maxMessage, int((p.size-planBytes)*4/5)) // a size class adds at most a quarter
}

// reserveOptional reserves memory that only adds speed. It never waits. It takes at most a quarter
// of the budget in all, because a paused stream cannot give it back.
func (p *bufferPool) reserveOptional(bytes int64) (release func(), ok bool) {
	if p.optional.Add(bytes) > p.size/4 || !p.memory.TryAcquire(bytes) {
		p.optional.Add(-bytes)
		return nil, false
	}
	return func() {
		p.memory.Release(bytes)
		p.optional.Add(-bytes)
	}, true
}

// leftForBulks limits bulk gathers to half of the optional memory. The rest is for Placers.
func (p *bufferPool) leftForBulks() int64 { return p.size/8 - p.optional.Load() }

// sizeClass rounds size up to one of four steps between powers of two.
func sizeClass(size int) (class, capacity int) {
	size = max(size, minCapacity) - 1
	shift := bits.Len(uint(size)) - 3
	return 4*shift + size>>shift, (size>>shift + 1) << shift
}

// account counts the buffers that one stream has borrowed.
type account struct {
	pool      *bufferPool
	maxCharge int64         // for one buffer
	returned  chan struct{} // signalled when a buffer comes back

	mu  sync.Mutex
	out int64
}

// newAccount caps a buffer's charge, so that it never waits for optional memory. The largest
// buffers may therefore exceed the budget by that much.
func (p *bufferPool) newAccount(planBytes int64) *account {
	return &account{pool: p, maxCharge: max(p.size-p.size/4-planBytes, minCapacity), returned: make(chan struct{}, 1)}
}

var lowerBatchSize = fault.Textf("lower %s", fault.Option("batch_size"))

// borrow waits for room, and returns a buffer and the function that gives it back.
func (a *account) borrow(ctx context.Context, size int) ([]byte, func(), error) {
	class, capacity := sizeClass(size)
	charge := min(int64(capacity), a.maxCharge)
	if err := a.pool.memory.Take(ctx, charge, budget.MaxWait, "a batch", lowerBatchSize); err != nil {
		return nil, nil, err
	}
	a.pool.lent.Add(charge)
	a.mu.Lock()
	a.out += charge
	a.mu.Unlock()
	body, ok := a.pool.free[class].Get().(*[]byte)
	if !ok {
		body = new(make([]byte, capacity))
	}
	return (*body)[:size], func() {
		a.pool.free[class].Put(body)
		a.release(charge)
	}, nil
}

// mustWait reports whether the stream's earlier batches must be sent before it borrows again.
// A second buffer only adds speed, so it is allowed only while memory is plentiful.
func (a *account) mustWait(size int) bool {
	_, capacity := sizeClass(size)
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.out > 0 && a.pool.lent.Load()+int64(capacity) > a.pool.size/4
}

// waitUntilSent has no timeout, because this wait is the reader's back-pressure.
func (a *account) waitUntilSent(ctx context.Context) error {
	for {
		a.mu.Lock()
		out := a.out
		a.mu.Unlock()
		if out == 0 {
			return nil
		}
		select {
		case <-a.returned:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (a *account) release(bytes int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	bytes = min(bytes, a.out)
	a.out -= bytes
	a.pool.lent.Add(-bytes)
	a.pool.memory.Release(bytes)
	select {
	case a.returned <- struct{}{}:
	default:
	}
}

// close frees the stream's whole share, because gRPC may never return the buffers of a lost connection.
func (a *account) close() { a.release(math.MaxInt64) }
