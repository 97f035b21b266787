package stream

import (
	"context"
	"math"
	"math/bits"
	"sync"
	"sync/atomic"
)

// minBodyCapacity is above the 1 KiB up to which gRPC does not say when it is done with a buffer.
const minBodyCapacity = 4 << 10

// bodyPool lends the buffers that batches are gathered into, within a budget.
type bodyPool struct {
	budget  *budget
	maxBody int
	size    int64
	lent    atomic.Int64
	spared  atomic.Int64
	free    [32 * 4]sync.Pool // by size class
}

func newBodyPool(size int64, maxBody int) *bodyPool {
	return &bodyPool{budget: newBudget(size), maxBody: maxBody, size: size}
}

// maxBeside returns the largest body that fits beside memory that its own stream holds.
func (p *bodyPool) maxBeside(held int64) int {
	return min(p.maxBody, int((p.size-held)*4/5)) // a size class is at most a quarter above the size asked for
}

// spare lends memory that only adds speed, without waiting, and up to a quarter of the budget in all.
// It cannot be called back, since a paused stream holds it.
func (p *bodyPool) spare(bytes int64) (release func(), ok bool) {
	if p.spared.Add(bytes) > p.size/4 || !p.budget.TryAcquire(bytes) {
		p.spared.Add(-bytes)
		return nil, false
	}
	return func() {
		p.budget.Release(bytes)
		p.spared.Add(-bytes)
	}, true
}

// leftForHauls returns what is left of the first half of that. The rest is for Placers.
func (p *bodyPool) leftForHauls() int64 { return p.size/8 - p.spared.Load() }

// sizeClass rounds size up to one of four steps between powers of two.
func sizeClass(size int) (class, capacity int) {
	size = max(size, minBodyCapacity) - 1
	shift := bits.Len(uint(size)) - 3
	return 4*shift + size>>shift, (size>>shift + 1) << shift
}

// account holds one stream's share of the budget.
type account struct {
	pool     *bodyPool
	most     int64         // that one body is charged
	returned chan struct{} // signalled when a body comes back

	mu  sync.Mutex
	out int64
}

// newAccount takes the memory that its stream holds already. So that no body waits for what is spared,
// one that would need that quarter passes the budget by as much.
func (p *bodyPool) newAccount(held int64) *account {
	return &account{pool: p, most: max(p.size-p.size/4-held, minBodyCapacity), returned: make(chan struct{}, 1)}
}

// borrow waits for room, and returns a body of the given size and the function that gives it back.
func (a *account) borrow(ctx context.Context, size int) ([]byte, func(), error) {
	class, capacity := sizeClass(size)
	charge := min(int64(capacity), a.most)
	if err := a.reserve(ctx, charge); err != nil {
		return nil, nil, err
	}
	body, ok := a.pool.free[class].Get().(*[]byte)
	if !ok {
		body = new(make([]byte, capacity))
	}
	return (*body)[:size], func() {
		a.pool.free[class].Put(body)
		a.release(charge)
	}, nil
}

// mustSettle reports whether a body of this size has to wait until the stream's others are sent.
// A second one only adds speed, so it is taken only while memory is plentiful.
func (a *account) mustSettle(size int) bool {
	_, capacity := sizeClass(size)
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.out > 0 && a.pool.lent.Load()+int64(capacity) > a.pool.size/4
}

func (a *account) reserve(ctx context.Context, bytes int64) error {
	if err := a.pool.budget.take(ctx, bytes, 0, "a batch", "lower batch_size"); err != nil {
		return err
	}
	a.pool.lent.Add(bytes)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.out += bytes
	return nil
}

// settle waits until the stream's bodies have all been sent. That is back-pressure, and has no limit.
func (a *account) settle(ctx context.Context) error {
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

// release gives back up to the bytes that are out.
func (a *account) release(bytes int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	bytes = min(bytes, a.out)
	a.out -= bytes
	a.pool.lent.Add(-bytes)
	a.pool.budget.Release(bytes)
	select {
	case a.returned <- struct{}{}:
	default:
	}
}

// close writes off what is still out: a transport that loses its connection may never give it back.
func (a *account) close() { a.release(math.MaxInt64) }
