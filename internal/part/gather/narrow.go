package gather

import (
	"iter"
	"slices"
	"sync"
	"unsafe"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/schema"
)

// isNarrow reports whether each row of a column is one machine word. Such rows are faster to gather all at once.
func isNarrow(f schema.Field) bool {
	return isUniform(f) && vector.IsWord(rowBytes(f))
}

// narrowLeaf is the leaf of a narrow column.
type narrowLeaf struct {
	leaf, width int
	codec       part.Codec
}

func narrowOf(f schema.Field, leaf int, layout *part.Layout) narrowLeaf {
	return narrowLeaf{leaf, rowBytes(f), layout.Codec(leaf)}
}

// decode copies one row of a page, with any codec.
func (n narrowLeaf) decode(dst, page []byte, row int32) {
	n.codec.Decode(dst[:n.width], page, int(row)*(n.width/n.codec.Width()))
}

func (l *Locator) narrowColumn(f schema.Field, leaf int) storedColumn {
	v, values, fill := uniformVector(f)
	n, index := narrowOf(f, leaf, l.layout), l.narrow
	l.narrow++
	loadAll := func(dst []byte) {
		switch {
		case l.rows.Bulk != nil:
			l.rows.Bulk.load(dst, index)
		case n.width == 4 && n.codec.Verbatim():
			loadWords[uint32](l, dst, leaf)
		case n.width == 8 && n.codec.Verbatim():
			loadWords[uint64](l, dst, leaf)
		default:
			for run := range l.runs(leaf) {
				for _, m := range run.moves {
					n.decode(dst[n.width*int(m.to):], run.values, m.from-run.firstRow)
				}
			}
		}
	}
	var all []byte // for callers that load the values in pieces
	var loaded sync.Once
	values.LoadAt = func(dst []byte, from int) {
		size := n.width * len(l.rows.Picks)
		if len(dst) == size {
			loadAll(dst)
			return
		}
		loaded.Do(func() {
			all = slices.Grow(all[:0], size)[:size]
			loadAll(all)
		})
		copy(dst, all[from:])
	}
	return storedColumn{v, func() error {
		loaded = sync.Once{}
		fill(len(l.rows.Picks))
		return nil
	}}
}

// loadWords gathers rows of one machine word. Each is a cache miss. So that the misses overlap, one loop prefetches many
// addresses, and another reads them.
func loadWords[W vector.Word](l *Locator, dst []byte, leaf int) {
	var addresses [256]*W
	n, moves := 0, l.moves
	for run := range l.runs(leaf) {
		words := vector.Words[W](run.values)
		for _, m := range run.moves {
			addresses[n] = &words[m.from-run.firstRow]
			prefetch(unsafe.Slice((*byte)(unsafe.Pointer(addresses[n])), 1))
			if n++; n == len(addresses) {
				fetch(vector.Words[W](dst), addresses[:], moves)
				n, moves = 0, moves[n:]
			}
		}
	}
	fetch(vector.Words[W](dst), addresses[:n], moves)
}

//go:noinline
func fetch[W vector.Word](dst []W, addresses []*W, moves []move) {
	for i, m := range moves[:len(addresses)] {
		dst[m.to] = *addresses[i]
	}
}

// move copies a row of a block to a row of the batch.
type move struct{ from, to int32 }

func (l *Locator) sortMoves() {
	picks := l.rows.Picks
	l.moves = slices.Grow(l.moves[:0], len(picks))[:len(picks)]
	l.sorter.count(picks, len(l.rows.Blocks))
	for i, pick := range picks {
		l.moves[l.sorter.position(pick)] = move{pick.Row, int32(i)}
	}
}

// run is consecutive moves from one page.
type run struct {
	moves    []move
	values   []byte
	firstRow int32
}

// runs yields the batch's moves in order, with their pages of a leaf. It stops at a damaged page.
func (l *Locator) runs(leaf int) iter.Seq[run] {
	return func(yield func(run) bool) {
		for block, chunks := range l.rows.Blocks {
			chunk := &chunks[leaf]
			lo, hi := l.sorter.of(block)
			for moves, shift := l.moves[lo:hi], chunk.Shift&31; len(moves) > 0; {
				index, n := moves[0].from>>shift, 1
				if chunk.Pages() == 1 {
					n = len(moves)
				}
				for n < len(moves) && moves[n].from>>shift == index {
					n++
				}
				page, err := chunk.Page(int(index))
				if err != nil {
					l.err.Store(new(err))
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
