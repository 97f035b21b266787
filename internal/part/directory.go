package part

import (
	"math"
	"math/bits"

	"github.com/flightsrv/flightsrv/internal/column/vector"
)

// A row directory has the same information as a page's levels, but allows random access. It has one section for each
// vector on the path from the column to the leaf.
const (
	wordSize   = 12             // 64 validity bits, then the count of valid slots before them
	hasOffsets = math.MaxUint32 // a stride with this value is followed by offsets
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
	dst = le.AppendUint32(dst, hasOffsets)
	base := v.Lengths.Start(from.present)
	for i := from.present; i <= to.present; i++ {
		dst = le.AppendUint32(dst, uint32(v.Lengths.Start(i)-base))
	}
	return dst
}

// section is one parsed section of a row directory.
type section struct {
	validity []byte // nil if there are no nulls
	offsets  []byte // nil if every slot has the length stride
	stride   int
}

func parseDirectory(directory []byte, kinds []vector.Kind, slots int) []section {
	take := func(n int) (taken []byte) {
		taken, directory = directory[:n], directory[n:]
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
			if s.stride = int(le.Uint32(take(4))); s.stride == hasOffsets {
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

func (s *section) validBefore(slot int) int {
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

// lengths fills in those of the outermost lists, or of the strings, from a row on. A null has 0.
func (p *Page) lengths(into []uint32, first int) {
	s := &p.sections[0]
	if s.validity == nil && s.offsets != nil {
		offsets := s.offsets[4*first:][:4*len(into)+4]
		for i := range into {
			both := le.Uint64(offsets[4*i:])
			into[i] = uint32(both>>32) - uint32(both)
		}
		return
	}
	for i := range into {
		slot := first + i
		if into[i] = 0; s.validity != nil {
			if !s.valid(slot) {
				continue
			}
			slot = s.validBefore(slot)
		}
		into[i] = uint32(s.start(slot+1) - s.start(slot))
	}
}

// DirectoryEntry returns the bytes that Locate reads first for a row, so that they can be prefetched.
func (p *Page) DirectoryEntry(row int) []byte {
	if s := &p.sections[0]; s.validity != nil {
		return s.validity[row/64*wordSize:][:wordSize]
	} else if s.offsets != nil {
		return s.offsets[4*row:][:8]
	}
	return nil
}

// Locate returns the range of a row's values in the page. It also appends the row's nulls and lengths to the vectors of
// path that are not nil.
func (p *Page) Locate(row int, path []*vector.Vector) (lo, hi int) {
	lo, hi = row, row+1
	for i := range p.sections {
		s, v := &p.sections[i], path[i]
		if s.validity != nil {
			for slot := lo; slot < hi && v != nil; slot++ {
				v.AppendSlots(s.valid(slot), 1)
			}
			lo, hi = s.validBefore(lo), s.validBefore(hi)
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
