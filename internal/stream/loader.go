// Package stream runs an epoch's plan, and sends its batches.
//
// A stream leaves no state behind. Mapped parts and copies of blocks are kept only to save time.
package stream

import (
	"math"
	"sync/atomic"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/internal/stream/blockcache"
	"github.com/flightsrv/flightsrv/internal/sys/machine"
)

// Loader serves one cache. It is safe for concurrent use.
type Loader struct {
	Planner  *plan.Planner
	cache    *cache.Cache
	mapped   *mappedParts
	copies   *blockcache.Cache
	buffers  *bufferPool
	scratch  *scratchPool
	maxBatch int
	ram      int64 // of the machine
	fetched  atomic.Int64
}

// New returns a Loader that stays within a budget of memory, in bytes.
func New(c *cache.Cache, memory int64) *Loader {
	l := &Loader{
		cache:    c,
		mapped:   newMappedParts(memory * 3 / 16),
		buffers:  newBufferPool(memory * 3 / 4),
		scratch:  newScratchPool(memory / 8),
		maxBatch: math.MaxInt,
		ram:      machine.RAM(),
	}
	l.copies = newBlockCache(c, l.mapped.Remove)
	l.Planner = plan.NewPlanner(c, memory/16, memory/2, l.buffers.memory)
	l.Planner.ReserveScan, l.Planner.OnDelete = l.scratch.borrow, l.UnmapDeleted
	return l
}

// LimitBatches refuses batches of more bytes. Call it before any other method.
func (l *Loader) LimitBatches(bytes int64) { l.maxBatch = int(bytes) }

// Usage is what a Loader holds and has read, in bytes.
type Usage struct {
	Batches, Copies int64
	Fetched         int64 // in total, to make copies
}

// Usage returns the current figures.
func (l *Loader) Usage() Usage {
	return Usage{l.buffers.lent.Load() + l.buffers.optional.Load(), l.copies.Used(), l.fetched.Load()}
}

// Spare reserves memory for a Placer, if there is plenty.
func (l *Loader) Spare(bytes int64) (release func(), ok bool) {
	return l.buffers.reserveOptional(bytes)
}

// Close unmaps the parts and ends the fetches. No stream may be running.
func (l *Loader) Close() {
	l.copies.Close()
	l.mapped.RemoveIf(func(*mappedPart) bool { return true })
}

// UnmapDeleted unmaps the parts whose files are gone, which frees their disk space.
func (l *Loader) UnmapDeleted() {
	l.mapped.RemoveIf(func(p *mappedPart) bool { return p.file.Changed() })
}
