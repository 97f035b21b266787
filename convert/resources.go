package convert

import (
	"context"
	"math"
	"runtime"

	"github.com/flightsrv/flightsrv/convert/internal/format"
)

const (
	// segmentMemory covers two blocks with room to grow, a batch, three pieces of a part, and the pages that two workers encode.
	segmentMemory = 32 << 20
	// workerMemory covers the pages that each further worker encodes.
	workerMemory = 2 << 20
	// A small segment takes one piece of a part and its rows' other columns, and has its bytes in files, a batch, a block and an upload.
	copyMemory, copiesInMemory = 4 << 20, 8
)

// workersFor returns how many goroutines each stage of a segment may use: one for each core, unless the budget is small.
func workersFor(budget int64) int {
	const pagesInBlock = 32 // so more workers would have nothing to do
	return min(runtime.GOMAXPROCS(0), pagesInBlock, max(2, int(budget/segmentMemory)))
}

func segmentMemoryWith(workers int) int64 {
	return segmentMemory + int64(max(workers-2, 0))*workerMemory
}

// workersOf returns the workers for a segment, among others that have total bytes with it. It gives twice the segment's
// share of them, since segments do not end together. Many segments keep the cores busy with one each, in less memory.
func (c *Converter) workersOf(s format.Segment, total int64) int {
	if total <= 0 {
		return c.workers
	}
	share := float64(s.Size) / float64(total)
	return min(max(int(math.Ceil(2*share*float64(c.workers))), 1), c.workers)
}

// isCopied reports whether a unit's rows take about as many bytes as its files.
func (u *unit) isCopied() bool { return u.HasSamples && len(u.encodings) == 0 }

// reserve waits for a segment's share of the memory. A small one that is only copied needs little, so many can wait for the store at once.
func (c *Converter) reserve(ctx context.Context, s format.Segment, total int64, isCopied bool) (r format.Resources, release func(), _ error) {
	r.Workers, r.Borrow = c.workersOf(s, total), c.borrow
	if s.Path == "" { // an upload has its own budget, and borrows only while it decodes images
		return r, func() {}, nil
	}
	own := segmentMemoryWith(r.Workers)
	share := min(own+s.Memory, c.budget)
	withStore := min(share+c.storeMemory, c.budget)
	if isCopied {
		withStore = min(withStore, copyMemory+copiesInMemory*s.Size)
	}
	if err := c.memory.Acquire(ctx, withStore); err != nil {
		return r, nil, err
	}
	r.Memory = share - own
	return r, func() { c.memory.Release(withStore) }, nil
}

func (c *Converter) borrow(bytes int64) (release func()) {
	if !c.memory.TryAcquire(bytes) {
		return nil
	}
	return func() { c.memory.Release(bytes) }
}
