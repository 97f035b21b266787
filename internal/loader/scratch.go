package loader

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/flightsrv/flightsrv/internal/gather"
	"github.com/flightsrv/flightsrv/internal/shelf"
	"github.com/flightsrv/flightsrv/schema"
)

// scratch is what planning a batch takes, which for many narrow rows is more than the batch.
type scratch struct {
	gatherer *gather.Gatherer
	stored   []int64 // the rows
	rows     gather.Rows
	blocks   []int   // the dataset's blocks that rows.Blocks holds
	slots    []int32 // for each of the dataset's blocks, 1 + its index there, or 0
	items    []*shelf.Item
}

func newScratch(d *dataset, p *Plan) *scratch {
	rows, _ := p.schedule.Size(0, 0)
	return &scratch{
		gatherer: gather.New(p.fields, p.chosen, d.layout),
		stored:   make([]int64, 0, rows),
		rows:     gather.Rows{Picks: make([]gather.Pick, 0, rows)},
		slots:    make([]int32, len(d.blocks)),
	}
}

func scratchBytes(d *dataset, p *Plan) int64 {
	const bytesToTrace, bytesPerField = 32, 1024
	rows, _ := p.schedule.Size(0, 0)
	bytes := rows*bytesToPlanRow + 4*int64(len(d.blocks))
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

// open returns the function by which a stream gets its scratch for one batch, and one to call in the end.
func (pool *scratchPool) open(d *dataset, p *Plan) (with func(context.Context, func(*scratch) error) error, end func()) {
	bytes := scratchBytes(d, p)
	if p.Steps() > 0 && pool.kept.TryAcquire(bytes) {
		own := newScratch(d, p)
		return func(_ context.Context, use func(*scratch) error) error { return use(own) }, func() { pool.kept.Release(bytes) }
	}
	bytes = min(bytes, pool.size)
	return func(ctx context.Context, use func(*scratch) error) error {
		if err := pool.lent.Acquire(ctx, bytes); err != nil {
			return err
		}
		defer pool.lent.Release(bytes)
		return use(newScratch(d, p))
	}, func() {}
}
