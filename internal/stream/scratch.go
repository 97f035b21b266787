package stream

import (
	"cmp"
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/part/gather"
	"github.com/flightsrv/flightsrv/internal/stream/transform"
	"github.com/flightsrv/flightsrv/schema"
)

const bytesToPlanRow = 24

// scratch is what planning a batch takes, which for many narrow rows is more than the batch.
type scratch struct {
	sources []sourceScratch
	batch   transform.Batch
	message gather.Message
}

type sourceScratch struct {
	tracer *gather.Tracer
	rows   gather.Rows
	stored []*vector.Vector // by field of the dataset
}

func newScratch(p *Plan) *scratch {
	_, rows := p.epoch.MostRows()
	work := &scratch{batch: transform.Batch{Stored: make([][]*vector.Vector, len(p.sources)), Limit: p.maxBody}}
	for i, s := range p.sources {
		work.sources = append(work.sources, sourceScratch{
			tracer: gather.NewTracer(s.Fields, p.form.Reads[i], s.layout),
			rows:   gather.Rows{Picks: make([]gather.Pick, 0, rows/int64(len(p.sources)))},
			stored: make([]*vector.Vector, len(s.Fields)),
		})
	}
	return work
}

// trace returns the served columns of the rows that have been picked.
func (work *scratch) trace(f *transform.Form) ([]*vector.Vector, error) {
	for i, s := range work.sources {
		if work.batch.Stored[i] = nil; len(s.rows.Picks) == 0 && len(work.sources) > 1 {
			continue
		}
		vectors, err := s.tracer.Trace(s.rows)
		if err != nil {
			return nil, err
		}
		for j, field := range f.Reads[i] {
			s.stored[field] = vectors[j]
		}
		work.batch.Stored[i] = s.stored
	}
	return f.Apply(&work.batch)
}

// fill prefers the error of a bad page to what a cast made of its absence.
func (work *scratch) fill(body []byte) error {
	err := work.message.Fill(body)
	err = cmp.Or(err, work.batch.Err())
	for _, s := range work.sources {
		err = cmp.Or(s.tracer.Err(), err)
	}
	return err
}

func scratchBytes(p *Plan) int64 {
	const bytesPerRun, bytesPerField = 32, 1024
	_, rows := p.epoch.MostRows()
	r, perRow, fixed := &p.Request, int64(bytesToPlanRow), int64(0)
	if r.Mix != nil {
		perRow += bytesPerRun
	}
	for _, f := range schema.All(p.form.Fields) {
		fixed += bytesPerField * int64(len(p.sources))
		perRow += gather.BytesToTrace(*f)
		isFlat := f.Nulls+f.InnerNulls == 0 && f.Shape.Static() && f.DType.Width() > 0
		if (r.Mix != nil && (!isFlat || len(f.Shape) > 0)) || f.Padded || (r.Pack != nil && f.Shape.Static()) {
			perRow += 2 * bytesPerRun
		}
	}
	return fixed + rows*perRow
}

// scratchPool lets streams keep their scratch while there is room. The others take turns, and make
// theirs anew for each batch.
type scratchPool struct {
	kept, lent *semaphore.Weighted
	size       int64 // of each
}

func newScratchPool(budget int64) *scratchPool {
	return &scratchPool{semaphore.NewWeighted(budget / 2), semaphore.NewWeighted(budget / 2), budget / 2}
}

// keep fails if there is no room for a stream to keep its scratch.
func (pool *scratchPool) keep(bytes int64) (release func(), ok bool) {
	return func() { pool.kept.Release(bytes) }, pool.kept.TryAcquire(bytes)
}

// reserve waits for the turn of a stream, or of a scan.
func (pool *scratchPool) reserve(ctx context.Context, bytes int64) (release func(), _ error) {
	bytes = min(bytes, pool.size)
	return func() { pool.lent.Release(bytes) }, pool.lent.Acquire(ctx, bytes)
}
