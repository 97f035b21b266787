package shapeinfer

import (
	"math/bits"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/schema"
)

const maxBins = 12

// newHistogram returns empty bins for the lengths from least to most.
//
// Their width is the smallest power of two that covers the range, and each starts at a multiple of
// it. So each bin of a narrower range lies within one bin of a wider range, and merging is exact.
func newHistogram(dim, least, most int, sum int64) schema.Histogram {
	width := 1
	for most/width-least/width >= maxBins {
		width *= 2
	}
	counts := make([]int64, most/width-least/width+1)
	return schema.Histogram{Dim: dim, Min: least, Max: most, Sum: sum, Start: least / width * width, Width: width, Counts: counts}
}

// histogramOf counts lengths, of which there is at least one.
func histogramOf(dim int, lengths *vector.Lengths) schema.Histogram {
	least, most := lengths.Range(0, lengths.N)
	h := newHistogram(dim, least, most, int64(lengths.Total))
	if least == most {
		h.Counts[0] = int64(lengths.N)
		return h
	}
	shift := bits.TrailingZeros(uint(h.Width))
	for i := range lengths.N {
		h.Counts[(lengths.At(i)-h.Start)>>shift]++
	}
	return h
}

func mergeHistograms(a, b schema.Histogram) schema.Histogram {
	merged := newHistogram(a.Dim, min(a.Min, b.Min), max(a.Max, b.Max), a.Sum+b.Sum)
	for _, h := range []schema.Histogram{a, b} {
		for i, n := range h.Counts {
			merged.Counts[(h.Start+i*h.Width-merged.Start)/merged.Width] += n
		}
	}
	return merged
}

// isValid reports whether a stored histogram has the bins that newHistogram gives its range.
func isValid(dim int, h schema.Histogram) bool {
	if h.Dim != dim || h.Min < 0 || h.Min > h.Max {
		return false
	}
	want := newHistogram(dim, h.Min, h.Max, h.Sum)
	return h.Start == want.Start && h.Width == want.Width && len(h.Counts) == len(want.Counts)
}
