package loader

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/flightsrv/flightsrv/internal/gather"
	"github.com/flightsrv/flightsrv/schema"
)

// scratch is what planning a batch takes, which for many narrow rows is more than the batch.
type scratch struct {
	gatherer *gather.Gatherer
	rows     gather.Rows
}

func newScratch(d *dataset, p *Plan) *scratch {
	rows, _ := p.schedule.Size(0, 0)
	return &scratch{gather.New(p.fields, p.chosen, d.layout), gather.Rows{Picks: make([]gather.Pick, 0, rows)}}
}

func scratchBytes(p *Plan) int64 {
	const bytesToTrace, bytesPerField = 32, 1024
	rows, _ := p.schedule.Size(0, 0)
	bytes := rows * bytesToPlanRow
	for _, f := range schema.All(p.fields) {
		if bytes += bytesPerField; f.Nulls > 0 || !f.Shape.Static() || f.DType.Width() == 0 {
			bytes += rows * bytesToTrace
		}
	}
	return bytes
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

// keep returns nil if there is no room for a stream to keep its scratch.
func (pool *scratchPool) keep(d *dataset, p *Plan) (_ *scratch, release func()) {
	bytes := scratchBytes(p)
	if p.Steps() == 0 || !pool.kept.TryAcquire(bytes) {
		return nil, func() {}
	}
	return newScratch(d, p), func() { pool.kept.Release(bytes) }
}

// borrow waits for the stream's turn.
func (pool *scratchPool) borrow(ctx context.Context, d *dataset, p *Plan) (_ *scratch, release func(), _ error) {
	bytes := min(scratchBytes(p), pool.size)
	if err := pool.lent.Acquire(ctx, bytes); err != nil {
		return nil, nil, err
	}
	return newScratch(d, p), func() { pool.lent.Release(bytes) }, nil
}
