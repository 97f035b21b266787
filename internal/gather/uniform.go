package gather

import (
	"slices"

	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/vector"
	"github.com/flightsrv/flightsrv/schema"
)

// isUniform reports whether every row of a column has the same number of values. A row's place
// in its page is then a product, and no guide is needed.
func isUniform(f schema.Field) bool {
	return (f.Tensor && f.Storage != schema.ShapedBytes) || (len(f.Shape) == 0 && f.Nulls == 0 && f.DType.Width() > 0)
}

func (g *Gatherer) uniformColumn(f schema.Field, leaf int, layout *part.Layout) column {
	v, shape, codec := vector.New(f.Stored()), f.Shape, layout.Codec(leaf)
	values := v.Elements(len(f.Stored().Shape))
	rowBytes := schema.Size(shape) * f.DType.Width()
	if f.Storage == schema.Bytes {
		shape = schema.Shape{rowBytes}
	}
	values.Load = func(dst []byte) {
		for block, chunks := range g.rows.Blocks {
			if err := copyRows(dst, &chunks[leaf], g.byBlock.of(block), codec, rowBytes); err != nil {
				g.err = err
				return
			}
		}
	}
	return column{v, func() error {
		n := len(g.rows.Picks)
		v.AppendSlots(true, n)
		v.AppendShape(shape, n)
		if values != v {
			values.AppendSlots(true, n*schema.Size(shape))
		}
		return nil
	}}
}

func copyRows(dst []byte, chunk *part.Chunk, moves []move, codec part.Codec, rowBytes int) error {
	shift, perRow := chunk.Shift&31, rowBytes/codec.Width()
	for len(moves) > 0 {
		index := moves[0].from >> shift
		page, err := chunk.Page(int(index))
		if err != nil {
			return err
		}
		first, src, n := index<<shift, page.Values, 0
		// A scalar is a cache miss. Short loops let the processor have many under way at once.
		switch {
		case rowBytes == 4 && codec.Verbatim():
			for ; n < len(moves) && moves[n].from>>shift == index; n++ {
				*(*[4]byte)(dst[4*int(moves[n].to):]) = [4]byte(src[4*int(moves[n].from-first):])
			}
		case rowBytes == 8 && codec.Verbatim():
			for ; n < len(moves) && moves[n].from>>shift == index; n++ {
				*(*[8]byte)(dst[8*int(moves[n].to):]) = [8]byte(src[8*int(moves[n].from-first):])
			}
		default:
			for ; n < len(moves) && moves[n].from>>shift == index; n++ {
				codec.Decode(dst[rowBytes*int(moves[n].to):][:rowBytes], src, perRow*int(moves[n].from-first))
			}
		}
		moves = moves[n:]
	}
	return nil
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
