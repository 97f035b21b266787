package stream

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/part/gather"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/stream/transform"
	"github.com/flightsrv/flightsrv/schema"
)

const scratchPerRow = 24

// scratch is the working memory for building a batch. For narrow rows, it is larger than the batch.
type scratch struct {
	drawn
	cursor  *order.Cursor
	alike   bool // see areAlike
	groups  []groupScratch
	stored  [][]*vector.Vector // by source, and then by its column
	batch   transform.Batch
	message gather.Message
}

type groupScratch struct {
	*groupReader
	locator    *gather.Locator
	rows       gather.Rows
	transposer *gather.Records // made on first use
	memory     *[]byte         // from recordMemory
}

func newScratch(p *Prepared, readers []*groupReader) *scratch {
	work := &scratch{
		cursor: p.Epoch.NewCursor(),
		alike:  areAlike(p, readers),
		batch:  transform.Batch{Stored: make([][]*vector.Vector, len(p.Sources)), MaxBytes: p.maxBody},
	}
	for _, s := range p.Sources {
		work.stored = append(work.stored, make([]*vector.Vector, len(s.Fields)))
	}
	for _, r := range readers {
		work.groups = append(work.groups, groupScratch{groupReader: r, locator: gather.NewLocator(r.Fields, r.fields, r.Layout)})
	}
	return work
}

// columns returns the output columns of the picked rows, without copying their values.
func (work *scratch) columns(p *transform.Pipeline) ([]*vector.Vector, error) {
	clear(work.batch.Stored)
	for i, g := range work.groups {
		isEmpty := len(work.bySource[g.source]) == 0 && len(work.stored) > 1
		if (work.batch.Merged && i > 0) || (!work.batch.Merged && isEmpty) {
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
