package part

import (
	"math"
	"math/bits"

	"github.com/flightsrv/flightsrv/internal/column/vector"
)

// A guide repeats what a page's levels say, in a form that needs no decoding: one section for
// each vector on the path from the column to the leaf.
const (
	wordSize = 12             // 64 validity bits, then the count of valid slots before them
	varied   = math.MaxUint32 // in place of a stride: offsets follow
)

// appendSection describes the slots of v between two cursors.
func appendSection(dst []byte, v *vector.Vector, from, to cursor) []byte {
	slots, present := to.slots-from.slots, to.present-from.present
	dst = le.AppendUint32(dst, uint32(slots-present))
	if present < slots {
		before := 0
		for start := 0; start <= slots; start += 64 {
			var word uint64
			for i, valid := range v.Valid[from.slots+start : min(from.slots+start+64, to.slots)] {
				if valid {
					word |= 1 << i
				}
			}
			dst = le.AppendUint32(le.AppendUint64(dst, word), uint32(before))
			before += bits.OnesCount64(word)
		}
	}
	if !v.Kind.HasLengths() {
		return dst
	}
	if present == 0 {
		return le.AppendUint32(dst, 0)
	}
	if least, most := v.Lengths.Range(from.present, to.present); least == most {
		return le.AppendUint32(dst, uint32(most))
	}
	dst = le.AppendUint32(dst, varied)
	base := v.Lengths.Start(from.present)
	for i := from.present; i <= to.present; i++ {
		dst = le.AppendUint32(dst, uint32(v.Lengths.Start(i)-base))
	}
	return dst
}

// section is a view of one section of a guide.
type section struct {
	validity []byte // nil if there are no nulls
	offsets  []byte // nil if every slot holds stride
	stride   int
}

func parseGuide(guide []byte, kinds []vector.Kind, slots int) []section {
	take := func(n int) (taken []byte) {
		taken, guide = guide[:n], guide[n:]
		return taken
	}
	sections := make([]section, len(kinds))
	for i, kind := range kinds {
		s := &sections[i]
		if nulls := int(le.Uint32(take(4))); nulls > 0 {
			s.validity = take((slots/64 + 1) * wordSize)
			slots -= nulls
		}
		if s.stride = 1; kind.HasLengths() {
			if s.stride = int(le.Uint32(take(4))); s.stride == varied {
				s.offsets = take(4 * (slots + 1))
			}
		}
		slots = s.start(slots)
	}
	return sections
}

func (s *section) valid(slot int) bool {
	return s.validity[slot/64*wordSize+slot%64/8]>>(slot%8)&1 == 1
}

// rank returns the number of valid slots before slot.
func (s *section) rank(slot int) int {
	word := s.validity[slot/64*wordSize:]
	return int(le.Uint32(word[8:])) + bits.OnesCount64(le.Uint64(word)&(1<<(slot%64)-1))
}

// start returns where the contents of the i-th valid slot begin.
func (s *section) start(i int) int {
	if s.offsets == nil {
		return i * s.stride
	}
	return int(le.Uint32(s.offsets[4*i:]))
}

// GuideOf returns the bytes that Trace is likely to read first for a row.
func (p *Page) GuideOf(row int) []byte {
	if s := &p.sections[0]; s.validity != nil {
		return s.validity[row/64*wordSize:][:wordSize]
	} else if s.offsets != nil {
		return s.offsets[4*row:][:8]
	}
	return nil
}

// Trace follows a row of the page down to its values, and returns their range. On the way it
// appends the row's nulls and lengths to the vectors of path, skipping those that are nil.
func (p *Page) Trace(row int, path []*vector.Vector) (lo, hi int) {
	lo, hi = row, row+1
	for i := range p.sections {
		s, v := &p.sections[i], path[i]
		if s.validity != nil {
			for slot := lo; slot < hi && v != nil; slot++ {
				v.AppendSlots(s.valid(slot), 1)
			}
			lo, hi = s.rank(lo), s.rank(hi)
		} else if v != nil {
			v.AppendSlots(true, hi-lo)
		}
		switch {
		case v == nil || !v.Kind.HasLengths():
		case s.offsets == nil:
			v.Lengths.Append(s.stride, hi-lo)
		default:
			for j := lo; j < hi; j++ {
				v.Lengths.Append(s.start(j+1)-s.start(j), 1)
			}
		}
		lo, hi = s.start(lo), s.start(hi)
	}
	return lo, hi
}
