package shapeinfer

import (
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/schema"
)

const maxBins = 12

// extent sums up the lengths of the lists on one dimension.
//
// Its bins are the narrowest that cover the range, start at multiples of their width, and are a
// power of two wide. So each bin of a part lies within one bin of the whole, and merging is exact.
type extent struct {
	shown       bool
	least, most int
	sum         int64
	shift       int     // a bin holds 2^shift lengths
	counts      []int64 // never changed once the extent is made
}

func newExtent(least, most int, sum int64) extent {
	e := extent{shown: true, least: least, most: most, sum: sum}
	for e.bin(most) >= maxBins {
		e.shift++
	}
	e.counts = make([]int64, e.bin(most)+1)
	return e
}

func (e extent) bin(length int) int { return length>>e.shift - e.least>>e.shift }

func (e extent) start() int { return e.least >> e.shift << e.shift }

func extentOf(lengths *vector.Lengths) extent {
	if lengths.N == 0 {
		return extent{}
	}
	least, most := lengths.Range(0, lengths.N)
	e := newExtent(least, most, int64(lengths.Total))
	if least == most {
		e.counts[0] = int64(lengths.N)
		return e
	}
	for i := range lengths.N {
		e.counts[e.bin(lengths.At(i))]++
	}
	return e
}

func (e extent) merge(other extent) extent {
	switch {
	case !e.shown:
		return other
	case !other.shown:
		return e
	}
	both := newExtent(min(e.least, other.least), max(e.most, other.most), e.sum+other.sum)
	for _, part := range []extent{e, other} {
		for i, n := range part.counts {
			both.counts[both.bin(part.start()+i<<part.shift)] += n
		}
	}
	return both
}

func (e extent) histogram(dim int) schema.Histogram {
	return schema.Histogram{Dim: dim, Min: e.least, Max: e.most, Sum: e.sum, Start: e.start(), Width: 1 << e.shift, Counts: e.counts}
}
