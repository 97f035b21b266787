package gather

import (
	"iter"
	"slices"
	"sync"
	"unsafe"

	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/schema"
)

// isNarrow reports whether each row of a column is one machine word. Such rows are far faster to
// gather all at once than to find one by one.
func isNarrow(f schema.Field) bool {
	return isUniform(f) && slices.Contains([]int{1, 2, 4, 8}, rowBytes(f))
}

// narrow is the leaf of such a column.
type narrow struct {
	leaf, width int
	codec       part.Codec
}

func narrowOf(f schema.Field, leaf int, layout *part.Layout) narrow {
	return narrow{leaf, rowBytes(f), layout.Codec(leaf)}
}

// decode gives one row of a page, whatever the codec.
func (n narrow) decode(dst, page []byte, row int32) {
	n.codec.Decode(dst[:n.width], page, int(row)*(n.width/n.codec.Width()))
}

func (g *Tracer) narrowColumn(f schema.Field, leaf int, layout *part.Layout) column {
	v, values, fill := uniformVector(f)
	n, index := narrowOf(f, leaf, layout), g.narrow
	g.narrow++
	values.Load = func(dst []byte) {
		switch {
		case g.rows.Haul != nil:
			g.rows.Haul.load(dst, index)
		case n.width == 4 && n.codec.Verbatim():
			loadWords[uint32](g, dst, leaf)
		case n.width == 8 && n.codec.Verbatim():
			loadWords[uint64](g, dst, leaf)
		default:
			for run := range g.runs(leaf) {
				for _, m := range run.moves {
					n.decode(dst[n.width*int(m.to):], run.values, m.from-run.firstRow)
				}
			}
		}
	}
	var all []byte
	var loaded sync.Once
	values.LoadAt = func(dst []byte, from int) {
		loaded.Do(func() {
			size := n.width * len(g.rows.Picks)
			all = slices.Grow(all[:0], size)[:size]
			values.Load(all)
		})
		copy(dst, all[from:])
	}
	return column{v, func() error {
		loaded = sync.Once{}
		fill(len(g.rows.Picks))
		return nil
	}}
}

// loadWords gathers rows of one machine word. Each is a cache miss, and the processor overlaps
// misses only in a very short loop; so the addresses are worked out first, in a loop of their own.
func loadWords[W word](g *Tracer, dst []byte, leaf int) {
	var addresses [1024]*W
	n, moves := 0, g.moves
	for run := range g.runs(leaf) {
		words := asWords[W](run.values)
		for _, m := range run.moves {
			addresses[n] = &words[m.from-run.firstRow]
			if n++; n == len(addresses) {
				fetch(asWords[W](dst), addresses[:], moves)
				n, moves = 0, moves[n:]
			}
		}
	}
	fetch(asWords[W](dst), addresses[:n], moves)
}

//go:noinline
func fetch[W word](dst []W, addresses []*W, moves []move) {
	for i, m := range moves[:len(addresses)] {
		dst[m.to] = *addresses[i]
	}
}

type word interface {
	uint8 | uint16 | uint32 | uint64 | int32
}

// asWords needs no alignment on amd64 and arm64.
func asWords[W word](b []byte) []W {
	return unsafe.Slice((*W)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/int(unsafe.Sizeof(W(0))))
}

// move takes a row of a block to a row of the batch.
type move struct{ from, to int32 }

func (g *Tracer) sortMoves() {
	picks := g.rows.Picks
	g.moves = slices.Grow(g.moves[:0], len(picks))[:len(picks)]
	g.byBlock.count(picks, len(g.rows.Blocks))
	for i, pick := range picks {
		g.moves[g.byBlock.place(pick)] = move{pick.Row, int32(i)}
	}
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
			lo, hi := g.byBlock.of(block)
			for moves, shift := g.moves[lo:hi], chunk.Shift&31; len(moves) > 0; {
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
