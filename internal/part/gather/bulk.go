package gather

import (
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/schema"
)

// Bulk gathers the narrow columns of many batches at once. It is for tables that have no copy by rows.
//
// One shuffled batch takes a few bytes from each of many cache lines, and waits for every line. Many batches together
// use enough of a page to make a sequential read of it worthwhile. The values are kept grouped by block, and within a
// block in the order of use, so each batch finds its rows close together.
type Bulk struct {
	columns []narrowLeaf

	values    [][]byte // of each column
	rows      []int32  // each value's row in its block
	positions []int32  // the index of each pick's value
	sorter    blockSorter
	batch     BulkBatch
}

// NewBulk returns a Bulk for the Locator that has the same arguments.
func NewBulk(fields []schema.Field, chosen []int, layout *part.Layout) *Bulk {
	b := &Bulk{}
	for _, i := range chosen {
		if isNarrow(fields[i]) {
			b.columns = append(b.columns, narrowOf(fields[i], layout.FirstLeaf(i), layout))
		}
	}
	return b
}

// Columns returns the number of columns that it holds.
func (b *Bulk) Columns() int { return len(b.columns) }

// RowBytes returns the memory that it needs for each pick.
func (b *Bulk) RowBytes() int {
	bytes := 4 + 4 // in rows and in positions
	for _, c := range b.columns {
		bytes += c.width
	}
	return bytes
}

// SetRows sets the rows to gather, in the order of use, and the memory for them. Then call Fill for each block.
func (b *Bulk) SetRows(picks []Pick, blocks int, memory []byte) {
	next := func(width int) (taken []byte) {
		taken, memory = memory[:width*len(picks)], memory[width*len(picks):]
		return taken
	}
	b.rows, b.positions, b.values = vector.Words[int32](next(4)), vector.Words[int32](next(4)), b.values[:0]
	for _, c := range b.columns {
		b.values = append(b.values, next(c.width))
	}
	b.sorter.count(picks, blocks)
	for i, pick := range picks {
		position := b.sorter.position(pick)
		b.rows[position], b.positions[i] = pick.Row, int32(position)
	}
}

// Fill copies the rows of one block. Different blocks may be filled concurrently.
func (b *Bulk) Fill(block int, chunks []part.Chunk) error {
	lo, hi := b.sorter.of(block)
	rows := b.rows[lo:hi]
	var pages [][]byte
	for i, c := range b.columns {
		chunk, dst := &chunks[c.leaf], b.values[i][lo*c.width:hi*c.width]
		pages = pages[:0]
		for j := range chunk.Pages() {
			page, err := chunk.Page(j)
			if err != nil {
				return err
			}
			pages = append(pages, page.Values)
			if lines := len(page.Values) / cacheLine * chunk.Pages(); len(rows) > lines/2 {
				loadIntoCache(page.Values)
			}
		}
		switch {
		case c.width == 4 && c.codec.Verbatim():
			takePaged[uint32](dst, pages, chunk.Shift, rows)
		case c.width == 8 && c.codec.Verbatim():
			takePaged[uint64](dst, pages, chunk.Shift, rows)
		default:
			for j, row := range rows {
				c.decode(dst[j*c.width:], pages[row>>chunk.Shift], row&(1<<chunk.Shift-1))
			}
		}
	}
	return nil
}

// loadIntoCache reads a page sequentially into the CPU's cache, which is much faster than missing at random.
//
//go:noinline
func loadIntoCache(page []byte) (sum byte) {
	for i := 0; i < len(page); i += cacheLine {
		sum += page[i]
	}
	return sum
}

func takePaged[W vector.Word](dst []byte, pages [][]byte, shift uint, rows []int32) {
	if len(pages) == 1 {
		take[W](dst, pages[0], rows)
		return
	}
	words, mask := vector.Words[W](dst)[:len(rows)], int32(1)<<shift-1
	for i, row := range rows {
		words[i] = vector.Words[W](pages[row>>(shift&31)])[row&mask]
	}
}

func take[W vector.Word](dst, src []byte, indexes []int32) {
	to, from := vector.Words[W](dst)[:len(indexes)], vector.Words[W](src)
	for i, index := range indexes {
		to[i] = from[index]
	}
}

// touch reads one byte at each position. The loop is short enough for the CPU to overlap many cache misses.
//
//go:noinline
func touch(values []byte, width int, positions []int32) (sum byte) {
	for _, position := range positions {
		sum += values[int(position)*width]
	}
	return sum
}

// BulkBatch is the rows of a Bulk that make one batch.
type BulkBatch struct {
	bulk      *Bulk
	positions []int32
	ranges    []positionRange // cover those positions, one for each block
	lines     []int32         // a position in each cache line of the ranges
}

type positionRange struct{ lo, hi int32 }

// Batch returns the batch of rows that begins at the pick with index first. It is valid until the next call.
func (b *Bulk) Batch(first int, rows Rows) *BulkBatch {
	batch := &b.batch
	batch.bulk, batch.positions = b, b.positions[first:][:len(rows.Picks)]
	batch.ranges = append(batch.ranges[:0], make([]positionRange, len(rows.Blocks))...)
	for i, position := range batch.positions {
		at := &batch.ranges[rows.Picks[i].Block]
		if at.hi == 0 {
			at.lo = position
		}
		at.hi = position + 1
	}
	batch.lines = batch.lines[:0]
	for _, at := range batch.ranges {
		for position := at.lo; position < at.hi; position += cacheLine / 8 {
			batch.lines = append(batch.lines, position)
		}
	}
	return batch
}

func (b *BulkBatch) load(dst []byte, column int) {
	values, width := b.bulk.values[column], b.bulk.columns[column].width
	touch(values, width, b.lines)
	switch width {
	case 1:
		take[uint8](dst, values, b.positions)
	case 2:
		take[uint16](dst, values, b.positions)
	case 4:
		take[uint32](dst, values, b.positions)
	default:
		take[uint64](dst, values, b.positions)
	}
}
