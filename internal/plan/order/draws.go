package order

import "slices"

// drawer finds the rows of a mix's draws, a chunk at a time. It gives the same rows as Mix.order, several times as
// fast. It is not safe for concurrent use.
type drawer struct {
	mix     *Mix
	sources []sourceDrawer
}

func (m *Mix) newDrawer() *drawer {
	d := &drawer{mix: m}
	for _, s := range m.Sources {
		d.sources = append(d.sources, sourceDrawer{Source: s, plain: s.order()})
	}
	return d
}

// rows replaces each of a chunk of draws with its row.
func (d *drawer) rows(draws []int64) {
	if d.mix.lanes == 1 || len(d.sources) == 1 {
		d.divide(0, len(d.sources), draws)
		return
	}
	for i, draw := range draws { // each lane deals its draws in its own way
		source, taken := d.mix.pick(draw)
		draws[i] = d.sources[source].plain(taken)
	}
}

// list finds the rows of consecutive draws.
func (d *drawer) list(rows []uint32, from int64) {
	var draws [chunk]int64
	for some := range slices.Chunk(rows, chunk) {
		for i := range some {
			draws[i], from = from, from+1
		}
		d.rows(draws[:len(some)])
		for i := range some {
			some[i] = uint32(draws[i])
		}
	}
}

// divide is rows, for draws that are numbered among those of sources [lo, hi).
func (d *drawer) divide(lo, hi int, draws []int64) {
	if len(draws) == 0 {
		return
	} else if hi-lo == 1 {
		d.sources[lo].rows(draws, d.mix.Taken[lo])
		return
	}
	mid, s := (lo+hi)/2, d.mix.split(lo, hi, 0)
	// The first half's draws fill these from the front, and the second half's from the back. No branch is unpredictable.
	var divided [chunk]int64
	var places [chunk]int
	front, back := 0, len(draws)-1
	next, afterLast := int64(-1), int64(0)
	for i, draw := range draws {
		before := afterLast
		if draw != next {
			before = s.toFirstHalf(draw)
		}
		next, afterLast = draw+1, s.toFirstHalf(draw+1)
		isFirst := int(afterLast - before)
		place := back + isFirst*(front-back)
		divided[place], places[i] = draw-before+int64(isFirst)*(2*before-draw), place
		front, back = front+isFirst, back-1+isFirst
	}
	d.divide(lo, mid, divided[:front])
	d.divide(mid, hi, divided[front:len(draws)])
	for i := range draws {
		draws[i] = divided[places[i]]
	}
}

type sourceDrawer struct {
	*Source
	plain      Order
	start, end int64 // of the lap that permutation shuffles
	permutation
}

// rows replaces each of a chunk of draws, which follow those taken before, with its row.
func (s *sourceDrawer) rows(draws []int64, taken int64) {
	isGlobal := s.isGlobal()
	if first := taken + draws[0]; isGlobal && (first < s.start || first >= s.end) {
		s.start = first - first%s.Len
		s.end, s.permutation = s.start+s.Len, globalPermutation(s.Len, s.seed(first/s.Len), s.shuffle.Epoch)
	}
	var outside int64 // negative if a draw is not in the lap
	for i := range draws {
		draws[i] += taken - s.start
		outside |= draws[i] | (s.Len - 1 - draws[i])
	}
	if !isGlobal || outside < 0 {
		for i, index := range draws {
			draws[i] = s.plain(s.start + index)
		}
		return
	}
	if s.all(draws); s.First != 0 || s.list != nil {
		for i, index := range draws {
			draws[i] = s.First + s.At(index)
		}
	}
}
