package plan

import (
	"context"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/part/gather"
	"github.com/flightsrv/flightsrv/internal/part/scan"
	"github.com/flightsrv/flightsrv/internal/plan/order"
)

// ColumnGroup is a group of a manifest, with indexes from its rows to its blocks, and from those to its parts.
type ColumnGroup struct {
	*cache.StoredGroup
	*cache.PartIndex
	Layout *part.Layout
	Blocks *order.Blocks // only the first group's has their bytes, since no order needs the others'
}

func (pl *Planner) openGroup(ctx context.Context, d *cache.Dataset, group int) (_ *ColumnGroup, err error) {
	g := &ColumnGroup{StoredGroup: &d.Groups[group], Layout: part.NewLayout(d.Groups[group].Fields)}
	var blocks order.BlocksBuilder
	g.PartIndex, err = pl.pages.Index(ctx, g.StoredGroup, func(rows, bytes int64) {
		if group > 0 {
			bytes = 0
		}
		blocks.Add(order.Block{Rows: rows, Bytes: bytes})
	})
	if err != nil {
		return nil, err
	}
	if g.Blocks = blocks.Finish(); g.Blocks.Rows() != g.Rows {
		return nil, fault.Damaged.Errorf("the manifest of dataset %s is not valid: its blocks do not add up to its rows", d.ID)
	}
	return g, nil
}

func (g *ColumnGroup) footprint() int64 {
	const bytesPerField = 1024
	return g.Blocks.Footprint() + g.Footprint() + bytesPerField*int64(len(g.Fields))
}

// Locate finds a row's block.
func (g *ColumnGroup) Locate(row int64) gather.Pick {
	block, first := g.Blocks.Find(row)
	return gather.Pick{Block: int32(block), Row: int32(row - first)}
}

// Overlapping returns the range of blocks that hold the rows of another group's block.
func (g *ColumnGroup) Overlapping(other *ColumnGroup, block int) (first, end int) {
	return int(g.Locate(other.Blocks.FirstRow(block)).Block), int(g.Locate(other.Blocks.FirstRow(block+1)-1).Block) + 1
}

// findRows returns the block that holds each row.
func (g *ColumnGroup) findRows(ctx context.Context, rows []int64) ([]scan.Found, error) {
	blocks, found := make([]int, len(rows)), make([]scan.Found, len(rows))
	for i, row := range rows {
		blocks[i], found[i].FirstRow = g.Blocks.Find(row)
	}
	refs, err := g.Find(ctx, blocks...)
	for i, ref := range refs {
		found[i].BlockRef = ref
	}
	return found, err
}
