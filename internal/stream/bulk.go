package stream

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sync/errgroup"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part/gather"
	"github.com/flightsrv/flightsrv/internal/sys/mmap"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

const (
	minBulkColumns = 4
	maxBulkBytes   = 128 << 20
	bulkGrowth     = 16 // each bulk is this much larger than the last, so that a stream starts at once
	bulkWorkers    = 8  // more would only wait for memory
)

// bulkGatherer gathers the narrow columns of a stream's first group for many batches at once. It fills the next bulk
// while the current one is used. After an error, the stream goes on without it and finds the cause itself.
type bulkGatherer struct {
	*Prepared
	source        *groupReader
	rows          func(step, shard int64) iter.Seq[int64]
	maxBatches    int64
	current, next *bulk
	ctx           context.Context
	filling       errgroup.Group
	free          func()
}

// bulk holds the narrow columns of a stream's batches from first up to end.
type bulk struct {
	*gather.Bulk
	memory     []byte
	first, end int64
	picks      []gather.Pick // with the group's own block numbers
	starts     []int         // of each batch in picks, and then the end
}

// newBulkGatherer returns nil, which is usable, if it would not be faster or memory is short.
func newBulkGatherer(ctx context.Context, p *Prepared, source *groupReader) *bulkGatherer {
	if p.Request.Mix != nil || source.copies != nil || !*p.Request.Shuffle {
		return nil
	}
	newBulk := func() *bulk { return &bulk{Bulk: gather.NewBulk(source.Fields, source.fields, source.Layout)} }
	g := &bulkGatherer{Prepared: p, source: source, rows: p.Epoch.Batches(), current: newBulk(), next: newBulk()}

	const bytesPerPick, bytesPerStart = int64(unsafe.Sizeof(gather.Pick{})), 8
	_, rows := p.Epoch.MaxBatchRows()
	pool, rowBytes := source.loader.buffers, int64(g.next.RowBytes())
	perBatch := rows*(rowBytes+bytesPerPick) + bytesPerStart
	g.maxBatches = min(min(maxBulkBytes, pool.leftForBulks()/4)/perBatch, p.Steps()-1)
	if g.next.Columns() < minBulkColumns || g.maxBatches < bulkGrowth {
		return nil
	}
	release, ok := pool.reserveOptional(2 * g.maxBatches * perBatch)
	if !ok {
		return nil
	}
	forValues, forPicks := g.maxBatches*rows*rowBytes, g.maxBatches*rows*bytesPerPick
	memory, unmap, err := mmap.Anonymous(int(2 * (forPicks + forValues)))
	if err != nil {
		release()
		return nil
	}
	for i, b := range []*bulk{g.current, g.next} {
		b.picks = unsafe.Slice((*gather.Pick)(unsafe.Pointer(&memory[int64(i)*forPicks])), g.maxBatches*rows)
		b.memory = memory[2*forPicks+int64(i)*forValues:][:forValues]
	}
	ctx, cancel := context.WithCancel(ctx)
	g.ctx, g.current.end = ctx, 1
	g.free = func() {
		cancel()
		_ = g.filling.Wait()
		unmap()
		release()
	}
	return g
}

// forBatch must be called for each batch in turn. It returns nil for the first, and after an error.
func (g *bulkGatherer) forBatch(batch int64) *bulk {
	if g == nil || batch == 0 {
		return nil
	} else if batch < g.current.end {
		return g.current
	}
	if batch == 1 {
		g.startNext()
	}
	if g.filling.Wait() != nil {
		return nil
	}
	g.current, g.next = g.next, g.current
	if g.current.end < g.Steps() {
		g.startNext()
	}
	return g.current
}

func (g *bulkGatherer) startNext() {
	last, next := g.current, g.next
	next.first, next.end = last.end, min(last.end+min((last.end-last.first)*bulkGrowth, g.maxBatches), g.Steps())
	g.filling.Go(func() error { return fault.Recover(func() error { return g.fill(next) }) })
}

func (g *bulkGatherer) fill(b *bulk) error {
	d := g.source.ColumnGroup
	b.picks, b.starts = b.picks[:0], append(b.starts[:0], 0)
	for batch := b.first; batch < b.end && g.ctx.Err() == nil; batch++ {
		for row := range g.rows(g.Step(batch), int64(g.Request.Shard)) {
			b.picks = append(b.picks, d.Locate(row))
		}
		b.starts = append(b.starts, len(b.picks))
	}
	b.SetRows(b.picks, len(d.Blocks), b.memory)
	return parallel.Limit(g.ctx, min(runtime.GOMAXPROCS(0), bulkWorkers), len(d.Blocks), func(_ context.Context, block int) error {
		if !b.Needs(block) {
			return nil
		}
		return g.fillBlock(b, block)
	})
}

func (g *bulkGatherer) fillBlock(b *bulk, block int) error {
	at := g.source.Blocks[block]
	p, err := g.source.loader.openPart(g.source.ColumnGroup, at.Part, true)
	if err != nil {
		return err
	}
	defer p.release()
	p.useHugePages(g.source.hugePages)
	err = fault.Recover(func() error {
		chunks, err := p.Chunks(at.InPart)
		if err != nil {
			return err
		}
		return b.Fill(block, chunks)
	})
	if err = cmp.Or(err, p.CheckEnd()); p.changed(time.Now(), 0) {
		return errors.New("a part has changed")
	}
	return err
}

// batch returns a batch's picks, and their offset in the bulk.
func (b *bulk) batch(batch int64) (picks []gather.Pick, first int) {
	starts := b.starts[batch-b.first:]
	return b.picks[starts[0]:starts[1]], starts[0]
}

func (g *bulkGatherer) close() {
	if g != nil {
		g.free()
	}
}
