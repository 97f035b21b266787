// Package stream runs an epoch's plan, and sends its batches.
//
// A stream leaves no state behind. Mapped parts and copies of blocks are kept only to save time.
package stream

import (
	"context"
	"math"
	"sync/atomic"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/internal/stream/blockcache"
	"github.com/flightsrv/flightsrv/internal/sys/machine"
	"github.com/flightsrv/flightsrv/protocol"
)

// Loader serves one cache. It is safe for concurrent use.
type Loader struct {
	Planner  *plan.Planner
	cache    *cache.Cache
	mapped   *mappedParts
	copies   *blockcache.Cache
	records  *recordCopies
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
		records:  newRecordCopies(),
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
	l.records.stop()
	l.records.fillers.Wait()
	l.deleteRecords(0)
	l.copies.Close()
	l.mapped.RemoveIf(func(*mappedPart) bool { return true })
}

// UnmapDeleted unmaps the parts whose files are gone, and the copies by rows that are not needed. That frees their disk space.
func (l *Loader) UnmapDeleted() {
	l.deleteRecords(recordsExpire)
	l.mapped.RemoveIf(func(p *mappedPart) bool { return p.file.Changed() })
}

// Batch is one record batch, as an Arrow IPC message.
type Batch struct {
	Metadata protocol.BatchMetadata
	Rows     int64
	Header   []byte // valid only during Sink.Send
	Places   []int  // likewise; see gather.Message.ColumnOffsets
	Body     []byte
	Release  func() // call it once, when nothing reads Body any more
}

// Sink receives a stream. Blocking in it pauses the stream.
type Sink interface {
	Begin(*Prepared) error
	Send(Batch) error
	// Await must call wait, which blocks until earlier batches are released.
	Await(wait func() error) error
}

// Placer is a Sink that has its own memory for the bodies of batches.
type Placer interface {
	// Place returns memory for the next body without waiting, or nil if it has none.
	Place(header []byte, size int) []byte
}

// Stream sends the batches of one shard.
func (l *Loader) Stream(ctx context.Context, r protocol.Request, sink Sink) error {
	_, err := l.prepare(ctx, r, func(p *Prepared) error {
		send := func() error { return l.send(ctx, p, sink) }
		for _, s := range p.Sources {
			inner := send
			send = func() error { return l.Planner.Use(ctx, s.Dataset, inner) }
		}
		return send()
	})
	return err
}

// Peek sends a dataset's first rows, one to a batch. It writes nothing to the cache: the dataset is not held or marked as used.
func (l *Loader) Peek(ctx context.Context, id cache.ID, columns []string, rows int64, maxBatch int, sink Sink) error {
	p := &Prepared{}
	return l.Planner.PlanHead(ctx, id, columns, rows, p.setColumns, func(planned *plan.Plan) error {
		if err := l.setPlan(p, planned); err != nil {
			return err
		}
		p.maxBody = min(p.maxBody, maxBatch)
		return l.send(ctx, p, sink)
	})
}

func (l *Loader) send(ctx context.Context, p *Prepared, sink Sink) (err error) {
	if err := l.checkDisk(p); err != nil {
		return err
	}
	if err := sink.Begin(p); err != nil || p.Steps() == 0 {
		return err
	}
	b := &batcher{Prepared: p, loader: l, sink: sink, account: l.buffers.newAccount(p.Memory)}
	defer b.account.close()
	defer func() { b.bulks.close() }()
	for _, read := range p.reads {
		r := l.newGroupReader(p.Sources[read.source].Dataset, read)
		r.known.limit = blocksToKnow(p, read)
		if r.records = l.newRecordReader(p, r); r.records != nil {
			defer func() { r.records.close(err == nil) }()
		}
		b.readers = append(b.readers, r)
	}
	if b.ahead = l.newLookahead(p, b.readers); b.ahead != nil {
		defer b.ahead.Close()
	}
	if err := b.sendAll(ctx); err != nil {
		return err
	}
	return b.waitUntilSent(ctx) // the last batch still takes memory
}
