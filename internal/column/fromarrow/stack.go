package fromarrow

import (
	"slices"

	"github.com/flightsrv/flightsrv/internal/column/vector"
)

// Stack reads several columns of one type as one column of lists.
type Stack []Column

// Weight implements Column.
func (s Stack) Weight(lo, hi int) int64 { return 4*int64(hi-lo) + structs{columns: s}.Weight(lo, hi) }

// AppendTo implements Column.
func (s Stack) AppendTo(v *vector.Vector, lo, hi int) error {
	v.AppendSlots(true, hi-lo)
	v.Lengths.Append(len(s), hi-lo)
	elements := v.Children[0]
	if s.interleave(elements, lo, hi) {
		return nil
	}
	for i := lo; i < hi; i++ {
		for _, member := range s {
			if err := member.AppendTo(elements, i, i+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// interleave copies one column at a time, which is several times faster. It returns false and adds nothing if the
// values vary in width, or one is null or fails to convert.
func (s Stack) interleave(elements *vector.Vector, lo, hi int) bool {
	if elements.Kind != vector.Fixed || elements.Width == 0 {
		return false
	}
	width, start, size := elements.Width, len(elements.Values), (hi-lo)*len(s)*elements.Width
	values, column := slices.Grow(elements.Values, size)[:start+size], &vector.Vector{Width: width}
	for j, member := range s {
		if column.Reset(); member.AppendTo(column, lo, hi) != nil || column.Nulls > 0 {
			return false
		}
		for from, to := 0, start+j*width; from < len(column.Values); from, to = from+width, to+len(s)*width {
			copy(values[to:], column.Values[from:from+width])
		}
	}
	elements.AppendSlots(true, (hi-lo)*len(s))
	elements.Values = values
	return true
}
