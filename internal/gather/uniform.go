package gather

import (
	"iter"
	"slices"
	"unsafe"

	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/vector"
	"github.com/flightsrv/flightsrv/schema"
)

// isUniform reports whether every row of a column has the same number of values. A row's place
// in its page is then a product, and no guide is needed.
func isUniform(f schema.Field) bool {
	return (f.Tensor && f.Storage != schema.ShapedBytes) || (len(f.Shape) == 0 && f.Nulls == 0 && f.DType.Width() > 0)
}

func (g *Tracer) uniformColumn(f schema.Field, leaf int, layout *part.Layout) column {
	v, shape, codec := vector.New(f.Stored()), f.Shape, layout.Codec(leaf)
	values := v.Elements(len(f.Stored().Shape))
	rowBytes := schema.Size(shape) * f.DType.Width()
	if f.Storage == schema.Bytes {
		shape = schema.Shape{rowBytes}
	}
	switch {
	case rowBytes == 4 && codec.Verbatim():
		values.Load = func(dst []byte) { loadWords[uint32](g, dst, leaf) }
	case rowBytes == 8 && codec.Verbatim():
		values.Load = func(dst []byte) { loadWords[uint64](g, dst, leaf) }
	default:
		values.Load = func(dst []byte) {
			c, perRow := copier{codec: codec}, rowBytes/codec.Width()
			for run := range g.runs(leaf) {
				for _, m := range run.moves {
					c.add(dst[rowBytes*int(m.to):][:rowBytes], run.values, perRow*int(m.from-run.firstRow))
				}
			}
			c.flush()
		}
	}
	// Narrow rows are far faster to gather all at once than to find one by one.
	var all []byte
	values.LoadAt = func(dst []byte, from int) {
		if rowBytes > narrowRow {
			g.loadRange(dst, from, rowBytes, leaf, codec)
			return
		}
		if size := rowBytes * len(g.rows.Picks); len(all) < size {
			all = slices.Grow(all, size)[:size]
			values.Load(all)
		}
		copy(dst, all[from:])
	}
	return column{v, func() error {
		n := len(g.rows.Picks)
		all = all[:0]
		v.AppendSlots(true, n)
		v.AppendShape(shape, n)
		if values != v {
			values.AppendSlots(true, n*schema.Size(shape))
		}
		return nil
	}}
}

// narrowRow is the most bytes in a row of a column that LoadAt keeps a copy of.
const narrowRow = 32

func (g *Tracer) loadRange(dst []byte, from, rowBytes, leaf int, codec part.Codec) {
	for len(dst) > 0 {
		pick, within := g.rows.Picks[from/rowBytes], from%rowBytes
		chunk, size := &g.rows.Blocks[pick.Block][leaf], min(rowBytes-within, len(dst))
		page, err := chunk.Page(int(pick.Row) >> chunk.Shift)
		if err != nil {
			g.err.Store(new(err))
			return
		}
		codec.Decode(dst[:size], page.Values, (int(pick.Row)&(1<<chunk.Shift-1)*rowBytes+within)/codec.Width())
		dst, from = dst[size:], from+size
	}
}

// loadWords gathers rows of one machine word. Each is a cache miss, and the processor overlaps
// misses only in a very short loop; so the addresses are worked out first, in a loop of their own.
func loadWords[Word uint32 | uint64](g *Tracer, dst []byte, leaf int) {
	var addresses [1024]*Word
	n, moves := 0, g.byBlock.moves
	for run := range g.runs(leaf) {
		words := asWords[Word](run.values)
		for _, m := range run.moves {
			addresses[n] = &words[m.from-run.firstRow]
			if n++; n == len(addresses) {
				fetch(asWords[Word](dst), addresses[:], moves)
				n, moves = 0, moves[n:]
			}
		}
	}
	fetch(asWords[Word](dst), addresses[:n], moves)
}

//go:noinline
func fetch[Word uint32 | uint64](dst []Word, addresses []*Word, moves []move) {
	for i, m := range moves[:len(addresses)] {
		dst[m.to] = *addresses[i]
	}
}

// asWords needs no alignment on amd64 and arm64.
func asWords[Word uint32 | uint64](b []byte) []Word {
	return unsafe.Slice((*Word)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/int(unsafe.Sizeof(Word(0))))
}

// run is some moves from one page.
type run struct {
	moves    []move
	values   []byte
	firstRow int32
}

// runs yields all the batch's moves in order, with the pages of a leaf. It stops at a bad page.
func (g *Tracer) runs(leaf int) iter.Seq[run] {
	return func(yield func(run) bool) {
		for block, chunks := range g.rows.Blocks {
			chunk := &chunks[leaf]
			for moves, shift := g.byBlock.of(block), chunk.Shift&31; len(moves) > 0; {
				index, n := moves[0].from>>shift, 1
				if chunk.Pages() == 1 {
					n = len(moves)
				}
				for n < len(moves) && moves[n].from>>shift == index {
					n++
				}
				page, err := chunk.Page(int(index))
				if err != nil {
					g.err.Store(new(err))
					return
				}
				if !yield(run{moves[:n], page.Values, index << shift}) {
					return
				}
				moves = moves[n:]
			}
		}
	}
}

// byBlock holds a batch's rows grouped by block, so that reads that are close come together.
type byBlock struct {
	moves []move
	ends  []int
}

// move takes a row of a block to a row of the batch.
type move struct{ from, to int32 }

func (b *byBlock) sort(rows Rows) {
	b.moves = slices.Grow(b.moves[:0], len(rows.Picks))[:len(rows.Picks)]
	b.ends = append(b.ends[:0], make([]int, len(rows.Blocks)+1)...)
	for _, pick := range rows.Picks {
		b.ends[pick.Block+1]++
	}
	for i := range rows.Blocks {
		b.ends[i+1] += b.ends[i]
	}
	// Each entry is now its block's start, and counts up to the block's end.
	for i, pick := range rows.Picks {
		b.moves[b.ends[pick.Block]] = move{pick.Row, int32(i)}
		b.ends[pick.Block]++
	}
}

func (b *byBlock) of(block int) []move {
	if block == 0 {
		return b.moves[:b.ends[0]]
	}
	return b.moves[b.ends[block-1]:b.ends[block]]
}
