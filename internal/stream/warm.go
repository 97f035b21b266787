package stream

import (
	"context"

	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/part/gather"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

const minColdBlocks = 16 // fewer are not worth the goroutines

// warm maps the batch's files that are not mapped, and verifies the pages of its rows in them, on all cores. In a large
// dataset, nearly each row of a first batch is in another file. The batch itself then finds any error again.
func (r *groupReader) warm(ctx context.Context, rows *gather.Rows) {
	var cold []int
	for i, b := range r.found {
		if !b.opened && !r.isMapped(b) {
			cold = append(cold, i)
		}
	}
	if len(cold) < minColdBlocks || rows.Records != nil {
		return
	}
	picked := make([][]int32, len(r.found))
	for _, pick := range rows.Picks {
		picked[pick.Block] = append(picked[pick.Block], pick.Row)
	}
	_ = parallel.Each(ctx, len(cold), func(_ context.Context, i int) error {
		return r.readBlock(r.found[cold[i]], func(chunks []part.Chunk) error { return r.verifyRows(chunks, picked[cold[i]]) })
	})
}

func (r *groupReader) isMapped(b *knownBlock) bool {
	key := b.Part.SHA256
	if r.copies {
		key = b.copy.Name
	}
	_, ok := r.loader.mapped.Get(key)
	return ok
}

// verifyRows verifies the pages that hold some rows of a block, for the columns that are read.
func (r *groupReader) verifyRows(chunks []part.Chunk, rows []int32) error {
	for _, field := range r.fields {
		end := len(chunks)
		if field+1 < len(r.Fields) {
			end = r.Layout.FirstLeaf(field + 1)
		}
		for leaf := r.Layout.FirstLeaf(field); leaf < end; leaf++ {
			for _, row := range rows {
				if _, _, err := chunks[leaf].Find(int(row)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
