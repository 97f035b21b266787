package transform

import (
	"bytes"
	"slices"
	"sync"

	"github.com/flightsrv/flightsrv/internal/column/vector"
)

// These are faster forms of a taker, for scalars of one word. Its runs would be only a value or two long.

func (b *Batch) findSourceSlots() {
	b.sourceRuns, b.sourceSlots = b.sourceRuns[:0], slices.Grow(b.sourceSlots[:0], len(b.Stored))[:len(b.Stored)]
	for source, slots := range b.sourceSlots {
		b.sourceSlots[source] = slots[:0]
	}
	for slot, source := range b.Sources {
		b.sourceSlots[source] = append(b.sourceSlots[source], int32(slot))
	}
}

func canInterleave(sources []*vector.Vector) bool {
	return !slices.ContainsFunc(sources, func(v *vector.Vector) bool {
		return v != nil && (v.Kind != vector.Fixed || !vector.IsWord(v.Width) || v.Slots() == nil)
	})
}

var interleaveBuffers = sync.Pool{New: func() any { return new([2]castBuffer) }}

// interleave returns a vector of n slots. It has those of each source at the given places, which ascend.
func interleave(sources []*vector.Vector, places [][]int32, n int) *vector.Vector {
	v := &vector.Vector{Len: n}
	for i, source := range sources {
		if source == nil {
			continue
		}
		if v.Width = source.Width; source.Nulls > 0 {
			if v.Nulls += source.Nulls; v.Valid == nil {
				v.Valid = slices.Repeat([]bool{true}, n)
			}
			place(vector.BoolBytes(v.Valid), vector.BoolBytes(source.Valid), places[i], 0)
		}
	}
	width := v.Width
	v.SetSlots(func(dst []byte, from int) {
		buffers, first := interleaveBuffers.Get().(*[2]castBuffer), int32(from/width)
		defer interleaveBuffers.Put(buffers)
		for piece := range slices.Chunk(dst, len(castBuffer{})) { // scattered stores to dst would each wait for memory
			merged, end := buffers[0][:], first+int32(len(piece)/width)
			for i, source := range sources {
				lo, _ := slices.BinarySearch(places[i], first)
				hi, _ := slices.BinarySearch(places[i], end)
				if values := buffers[1][:(hi-lo)*width]; lo < hi {
					source.Slots()(values, lo*width)
					place(merged, values, places[i][lo:hi], first)
				}
			}
			copy(piece, merged)
			first = end
		}
	})
	return v
}

// place copies values to some places, of which dst begins with first.
func place(dst, values []byte, places []int32, first int32) {
	switch len(values) / len(places) {
	case 1:
		placeWords(dst, values, places, first)
	case 2:
		placeWords(vector.Words[uint16](dst), vector.Words[uint16](values), places, first)
	case 4:
		placeWords(vector.Words[uint32](dst), vector.Words[uint32](values), places, first)
	default:
		placeWords(vector.Words[uint64](dst), vector.Words[uint64](values), places, first)
	}
}

//go:noinline
func placeWords[W vector.Word](dst, values []W, places []int32, first int32) {
	for i, value := range values[:len(places)] {
		dst[places[i]-first] = value
	}
}

// fillSlots returns a vector that has LoadSlots, with a value in place of each null. An empty value is zero.
func fillSlots(v *vector.Vector, value []byte) *vector.Vector {
	filled := &vector.Vector{Width: v.Width, Len: v.Len, LoadAt: v.LoadSlots}
	if bytes.Count(value, []byte{0}) == len(value) {
		return filled
	}
	filled.LoadAt = func(dst []byte, from int) {
		v.LoadSlots(dst, from)
		switch valid := vector.BoolBytes(v.Valid[from/v.Width:]); v.Width {
		case 1:
			fillZeros[uint8](dst, valid, value)
		case 2:
			fillZeros[uint16](dst, valid, value)
		case 4:
			fillZeros[uint32](dst, valid, value)
		default:
			fillZeros[uint64](dst, valid, value)
		}
	}
	return filled
}

// fillZeros does not branch on a null.
func fillZeros[W vector.Word](dst, valid, value []byte) {
	slots, filler := vector.Words[W](dst), vector.Words[W](value)[0]
	for i, isValid := range valid[:len(slots)] {
		slots[i] |= filler & (W(isValid) - 1)
	}
}
