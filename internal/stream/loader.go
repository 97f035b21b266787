// Package stream turns a request into a stream of batches.
//
// It keeps no state for a stream beyond its call. What it does keep, manifests, mapped
// parts, copies of blocks and the plans of epochs, only saves time.
package stream

import (
	"math"
	"sync/atomic"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/stream/blockcache"
	"github.com/flightsrv/flightsrv/internal/sys/machine"
)

// ShardClasses returns the number modulo which shards agree if, beyond the window, they read the same blocks.
func ShardClasses(shards int) int { return int(order.Classes(int64(shards), order.MaxLanes)) }

// Loader serves one cache. It is safe for concurrent use.
type Loader struct {
	cache    *cache.Cache
	datasets *boundedLRU[cache.ID, *dataset]
	parts    *openParts
	bodies   *bodyPool
	scratch  *scratchPool
	shelf    *blockcache.Shelf
	memo     *memo
	maxBatch int
	ram      int64 // of the machine
	fetched  atomic.Int64
}

// New returns a Loader that allocates within a budget of memory, in bytes.
func New(c *cache.Cache, memory int64) *Loader {
	const maxMessage = math.MaxInt32 - 16<<20 // gRPC's limit, less room for a header
	parts, bodies := newOpenParts(memory*3/16), newBodyPool(memory*3/4, maxMessage)
	return &Loader{
		cache:    c,
		datasets: newBoundedLRU[cache.ID](memory/16, func(*dataset) {}),
		parts:    parts,
		shelf:    newShelf(c, parts.open.remove),
		scratch:  newScratchPool(memory / 8),
		bodies:   bodies,
		maxBatch: math.MaxInt,
		ram:      machine.RAM(),
		memo:     newMemo(memory/2, bodies.budget),
	}
}

// LimitBatches refuses batches of more bytes, even if the memory would hold them. Call it before all else.
func (l *Loader) LimitBatches(bytes int64) { l.maxBatch = int(bytes) }

// Usage is what a Loader holds and has read, in bytes.
type Usage struct {
	Batches, Copies int64
	Fetched         int64 // ever, to make copies
}

// Usage returns the figures of the moment.
func (l *Loader) Usage() Usage {
	return Usage{l.bodies.lent.Load() + l.bodies.spared.Load(), l.shelf.Used(), l.fetched.Load()}
}

// Spare lends a Placer some of the memory for batches, if there is plenty.
func (l *Loader) Spare(bytes int64) (release func(), ok bool) { return l.bodies.spare(bytes) }

// Close unmaps the parts and ends the fetches. No stream may be running.
func (l *Loader) Close() {
	l.shelf.Close()
	l.parts.close()
}

// UnmapDeleted lets go of the parts whose files are gone, which frees their room on the disk.
func (l *Loader) UnmapDeleted() {
	l.parts.open.removeIf(func(p *openPart) bool { return p.file.Changed() })
}
