package stream

import (
	"context"
	"runtime"
	"unsafe"

	"golang.org/x/sync/errgroup"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/part/gather"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/sys/mmap"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

const (
	minBulkColumns = 4
	maxBulkBytes   = 128 << 20
	bulkGrowth     = 16 // each bulk is this much larger than the last, so that a stream starts at once
	bulkWorkers    = 8  // more would only wait for memory
)

// bulkGatherer gathers the narrow columns of a stream's first group for many batches at once, while there is no copy by
// rows. It fills the next bulk while the current one is used. After an error, the stream goes on without it and finds the
// cause itself.
type bulkGatherer struct {
	*Prepared
	source        *groupReader
	cursor        *order.Cursor
	first         int64 // the batch at which it was made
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
	picks      []gather.Pick // with the numbers that blocks gives
	blocks     blockSet
	starts     []int // of each batch in picks, and then the end
}

// newBulkGatherer returns nil, which is usable, if it would not be faster or memory is short.
func newBulkGatherer(ctx context.Context, p *Prepared, source *groupReader, first int64) *bulkGatherer {
	if p.Request.Mix != nil || source.copies || !*p.Request.Shuffle {
		return nil
	}
	newBulk := func() *bulk {
		return &bulk{Bulk: gather.NewBulk(source.Fields, source.fields, source.Layout), blocks: newBlockSet(source.Blocks.Len())}
	}
	g := &bulkGatherer{Prepared: p, source: source, first: first, cursor: p.Epoch.NewCursor(), current: newBulk(), next: newBulk()}

	const bytesPerPick, bytesPerStart = int64(unsafe.Sizeof(gather.Pick{})), 8
	_, rows := p.Epoch.MaxBatchRows()
	pool, rowBytes := source.loader.buffers, int64(g.next.RowBytes())
	perBatch := rows*(rowBytes+bytesPerPick) + bytesPerStart
	g.maxBatches = min(min(maxBulkBytes, pool.leftForBulks()/4)/perBatch, p.Steps()-1-first)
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
	g.ctx, g.current.first, g.current.end = ctx, first, first+1
	g.free = func() {
		cancel()
		_ = g.filling.Wait()
		unmap()
		release()
	}
	return g
}

// findBulk sets the bulk of the batcher's batch. Bulks end once the records are there.
func (b *batcher) findBulk(ctx context.Context, fromRecords bool) {
	if fromRecords {
		b.bulks.close()
		b.bulks, b.triedBulks = nil, false
	} else if !b.triedBulks {
		b.bulks, b.triedBulks = newBulkGatherer(ctx, b.Prepared, b.readers[0], b.index), true
	}
	b.bulk = b.bulks.forBatch(b.index)
}

// forBatch must be called for each batch in turn. It returns nil for the first, and after an error.
func (g *bulkGatherer) forBatch(batch int64) *bulk {
	if g == nil || batch == g.first {
		return nil
	} else if batch < g.current.end {
		return g.current
	}
	if batch == g.first+1 {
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

func (g *bulkGatherer) fill(b *bulk) (err error) {
	d := g.source.ColumnGroup
	b.picks, b.starts = b.picks[:0], append(b.starts[:0], 0)
	b.blocks.clear()
	var rows []int64
	for batch := b.first; batch < b.end && g.ctx.Err() == nil; batch++ {
		if rows, err = g.cursor.AppendRows(g.ctx, rows[:0], g.Step(batch), int64(g.Request.Shard)); err != nil {
			return err
		}
		for _, row := range rows {
			pick := d.Locate(row)
			b.picks = append(b.picks, gather.Pick{Block: b.blocks.add(int(pick.Block)), Row: pick.Row})
		}
		b.starts = append(b.starts, len(b.picks))
	}
	found, err := g.source.loader.findBlocks(g.ctx, d, b.blocks.list...)
	if err != nil {
		return err
	}
	b.SetRows(b.picks, len(found), b.memory)
	return parallel.Limit(g.ctx, min(runtime.GOMAXPROCS(0), bulkWorkers), len(found), func(_ context.Context, i int) error {
		return g.source.readBlock(found[i], func(chunks []part.Chunk) error { return b.Fill(i, chunks) })
	})
}

func (g *bulkGatherer) close() {
	if g != nil {
		g.free()
	}
}
