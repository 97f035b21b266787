package stream

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/part/gather"
	"github.com/flightsrv/flightsrv/internal/stream/transform"
	"github.com/flightsrv/flightsrv/schema"
)

const scratchPerRow = 24

// scratch is the working memory for building a batch. For narrow rows, it is larger than the batch.
type scratch struct {
	drawn
	appendRows func(rows []int64, step, shard int64) []int64
	groups     []groupScratch
	stored     [][]*vector.Vector // by source, and then by its column
	batch      transform.Batch
	message    gather.Message
}

type groupScratch struct {
	*groupReader
	locator    *gather.Locator
	rows       gather.Rows
	transposer *gather.Records // made on first use
	memory     *[]byte         // from recordMemory
}

// recordMemory lends the memory that records are gathered into. Streams count it as a part of their scratch.
var recordMemory = sync.Pool{New: func() any { return new([]byte) }}

func newScratch(p *Prepared, readers []*groupReader) *scratch {
	work := &scratch{appendRows: p.Epoch.Batches(), batch: transform.Batch{Stored: make([][]*vector.Vector, len(p.Sources)), MaxBytes: p.maxBody}}
	for _, s := range p.Sources {
		work.stored = append(work.stored, make([]*vector.Vector, len(s.Fields)))
	}
	for _, r := range readers {
		work.groups = append(work.groups, groupScratch{groupReader: r, locator: gather.NewLocator(r.Fields, r.fields, r.Layout)})
	}
	return work
}

// drawn is the stored rows of one batch.
type drawn struct {
	rows     []int64   // each numbered within its source
	sources  []int32   // of each row, in a mix
	bySource [][]int64 // the same rows
}

func drawnBytes(p *Prepared) int64 {
	_, rows := p.Epoch.MaxBatchRows()
	return rows * 8 * int64(min(len(p.Sources), 2))
}

// setRows takes rows that are numbered across all sources.
func (d *drawn) setRows(p *Prepared, rows []int64) {
	if d.rows = rows; p.Request.Mix == nil {
		d.bySource = append(d.bySource[:0], rows)
		return
	}
	d.sources, d.bySource = d.sources[:0], slices.Grow(d.bySource[:0], len(p.Sources))[:len(p.Sources)]
	for source, old := range d.bySource {
		d.bySource[source] = old[:0]
	}
	for i, row := range rows {
		source := p.SourceOf(row)
		rows[i] -= p.Sources[source].First
		d.sources, d.bySource[source] = append(d.sources, int32(source)), append(d.bySource[source], rows[i])
	}
}

// draw finds the rows of a step, and gathers the groups whose copies by rows have them.
func (work *scratch) draw(p *Prepared, step int64) {
	request, shard := &p.Request, int64(p.Request.Shard)
	work.setRows(p, work.appendRows(work.rows[:0], step, shard))
	p.Epoch.Describe(step, shard, &work.batch.BatchRows)
	if work.batch.Sources, work.batch.Indexes = work.sources, work.rows; request.RowSeed {
		work.batch.Seeds = p.Epoch.AppendSeeds(work.batch.Seeds[:0], request.Seed, request.Epoch, step, shard)
	}
	gathered := 0
	for i := range work.groups {
		g := &work.groups[i]
		if g.gatherRecords(work.bySource[g.source]); g.rows.Records != nil {
			gathered = max(gathered, g.transposer.Columns())
		}
	}
	work.message.Gathered = gathered
}

func (g *groupScratch) gatherRecords(rows []int64) {
	if g.rows.Records = nil; g.records == nil || len(rows) == 0 {
		return
	}
	gathered := g.records.gather(rows, func(records []byte) {
		if g.transposer == nil {
			g.transposer, g.memory = gather.NewRecords(g.records.layout, g.fields), recordMemory.Get().(*[]byte)
		}
		*g.memory = slices.Grow((*g.memory)[:0], g.transposer.Bytes(len(rows)))
		g.transposer.Gather(records, rows, *g.memory)
	})
	if gathered {
		g.rows.Records = g.transposer
	}
}

func (work *scratch) returnMemory() {
	for _, g := range work.groups {
		if g.memory != nil {
			recordMemory.Put(g.memory)
		}
	}
}

// columns returns the output columns of the picked rows, without copying their values.
func (work *scratch) columns(p *transform.Pipeline) ([]*vector.Vector, error) {
	clear(work.batch.Stored)
	for _, g := range work.groups {
		if len(work.bySource[g.source]) == 0 && len(work.stored) > 1 {
			continue
		}
		vectors, err := g.locator.Locate(g.rows)
		if err != nil {
			return nil, err
		}
		for j, column := range g.columns {
			work.stored[g.source][column] = vectors[j]
		}
		work.batch.Stored[g.source] = work.stored[g.source]
	}
	return p.Apply(&work.batch)
}

// fill copies the values. A damaged page can also fail a cast, so the page's error comes first.
func (work *scratch) fill(body []byte) error {
	err := work.message.Fill(body)
	err = cmp.Or(err, work.batch.Err())
	for _, g := range work.groups {
		err = cmp.Or(g.locator.Err(), err)
	}
	return err
}

func scratchBytes(p *Prepared) int64 {
	const bytesPerRun, bytesPerField = 32, 1024
	_, rows := p.Epoch.MaxBatchRows()
	r, perRow, fixed := &p.Request, int64(scratchPerRow*(1+len(p.reads)-len(p.Sources))), int64(0)
	if r.Mix != nil {
		perRow += bytesPerRun
	}
	for _, f := range schema.All(slices.Concat(p.pipeline.Fields, p.pipeline.Joined)) {
		fixed += bytesPerField * int64(len(p.Sources))
		perRow += gather.LocatorRowBytes(*f)
		isFlat := f.Nulls+f.InnerNulls == 0 && f.Shape.Static() && f.DType.Width() > 0
		if (r.Mix != nil && (!isFlat || len(f.Shape) > 0)) || f.Padded || (r.Pack != nil && f.Shape.Static()) {
			perRow += 2 * bytesPerRun
		}
	}
	return fixed + rows*perRow
}

// scratchPool lets streams keep their scratch while there is room. Other streams, and scans, take
// turns to borrow memory.
type scratchPool struct {
	kept, lent *semaphore.Weighted
	size       int64 // of each
}

func newScratchPool(bytes int64) *scratchPool {
	return &scratchPool{semaphore.NewWeighted(bytes / 2), semaphore.NewWeighted(bytes / 2), bytes / 2}
}

// keep reserves up to some number of scratches. All but the first only add speed, so they need half of the room to be free.
func (pool *scratchPool) keep(bytes, most int64) (kept int64, release func()) {
	for spare := int64(0); kept < most && pool.kept.TryAcquire(bytes+spare); kept, spare = kept+1, pool.size/2 {
		pool.kept.Release(spare)
	}
	return kept, func() { pool.kept.Release(kept * bytes) }
}

func (pool *scratchPool) borrow(ctx context.Context, bytes int64) (release func(), _ error) {
	bytes = min(bytes, pool.size)
	return func() { pool.lent.Release(bytes) }, pool.lent.Acquire(ctx, bytes)
}
