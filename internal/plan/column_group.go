package plan

import (
	"math/bits"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/part/gather"
)

// ColumnGroup is a group of a manifest, with an index from rows to its blocks.
type ColumnGroup struct {
	cache.Group
	Layout     *part.Layout
	Blocks     []Block
	Compressed bool

	RowBytes, CopyBytes, LargestBlock int64

	index      []int32 // the block of every 2^indexShift-th row
	indexShift int
}

// Block says where a block is stored.
type Block struct {
	FirstRow, Rows int64
	Part, InPart   int
}

func newColumnGroup(stored cache.Group) *ColumnGroup {
	g := &ColumnGroup{Group: stored, Layout: part.NewLayout(stored.Fields)}
	var rows int64
	for i, p := range g.Parts {
		g.Compressed = g.Compressed || p.Compression != part.None
		for j, b := range p.Blocks {
			g.Blocks, rows = append(g.Blocks, Block{rows, b.Rows, i, j}), rows+b.Rows
			g.RowBytes, g.CopyBytes, g.LargestBlock = g.RowBytes+b.Bytes, g.CopyBytes+b.CopySize(), max(g.LargestBlock, b.Bytes)
		}
	}
	g.indexShift = bits.Len64(uint64(rows) / uint64(8*len(g.Blocks)+1))
	for i, b := range g.Blocks {
		for int64(len(g.index))<<g.indexShift < b.FirstRow+b.Rows {
			g.index = append(g.index, int32(i))
		}
	}
	return g
}

// Locate finds a row's block. A binary search would be slower, as shuffled rows defeat branch prediction.
func (g *ColumnGroup) Locate(row int64) gather.Pick {
	block := int(g.index[row>>g.indexShift])
	for block+1 < len(g.Blocks) && g.Blocks[block+1].FirstRow <= row {
		block++
	}
	return gather.Pick{Block: int32(block), Row: int32(row - g.Blocks[block].FirstRow)}
}

// Overlapping returns the range of blocks that hold the rows of another group's block.
func (g *ColumnGroup) Overlapping(other Block) (first, end int) {
	return int(g.Locate(other.FirstRow).Block), int(g.Locate(other.FirstRow+other.Rows-1).Block) + 1
}
