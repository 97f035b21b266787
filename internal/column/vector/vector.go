// Package vector is the in-memory form of a column, for both converting and serving.
//
// A Vector is a tree like an Arrow array, with two differences. A null takes no room in the values or the children, as
// in Parquet. And lengths that are all equal are kept as one number. So equal rows give equal vectors, whatever arrays
// they came from.
package vector

import (
	"slices"
	"sort"

	"github.com/flightsrv/flightsrv/schema"
)

// Kind says what a vector's slots hold.
type Kind uint8

// The kinds.
const (
	Fixed  Kind = iota // Width bytes of Values; a bool is one byte
	Bytes              // a range of Values
	List               // a range of the only child's slots
	Struct             // one slot of each child
)

// Vector is a sequence of slots. Each is null or holds a value.
type Vector struct {
	Kind     Kind
	Width    int
	Required bool // a map's entries and keys, which cannot be null

	Len      int
	Nulls    int
	Valid    []bool  // one for each slot; empty while there are no nulls
	Lengths  Lengths // one for each slot that is not null
	Values   []byte
	Children []*Vector

	// LoadAt, if set, replaces Values: it fills dst with the values' bytes, starting at byte from. So values are copied
	// only once, into the message that is sent. It may be called concurrently.
	LoadAt func(dst []byte, from int)
	// LoadSlots may be set beside LoadAt, if there are nulls. It is the same, but each null takes room and is zeros.
	LoadSlots func(dst []byte, from int)
}

// New returns an empty vector for a field: a List for each dimension, around its elements.
func New(f schema.Field) *Vector {
	v := &Vector{Kind: Fixed, Width: f.DType.Width()}
	for _, member := range f.Fields {
		v.Kind, v.Children = Struct, append(v.Children, New(member))
	}
	switch {
	case f.DType.IsBytes():
		v.Kind = Bytes
	case f.DType == schema.Map:
		v.Required, v.Children[0].Required = true, true
		v = listOf(v)
	}
	for range f.Shape {
		v = listOf(v)
	}
	return v
}

func listOf(child *Vector) *Vector { return &Vector{Kind: List, Children: []*Vector{child}} }

// Reset empties the vector and keeps its memory.
func (v *Vector) Reset() {
	v.Len, v.Nulls, v.Valid, v.Values = 0, 0, v.Valid[:0], v.Values[:0]
	v.Lengths = Lengths{Offsets: v.Lengths.Offsets[:0]}
	for _, child := range v.Children {
		child.Reset()
	}
}

// BlockBytes is the weight at which a block ends. Datasets' ids depend on it.
const BlockBytes = 8 << 20

// Grow makes room for more bytes of values. It doubles the capacity, because append grows by only a quarter, and would
// copy a full block four times.
func (v *Vector) Grow(bytes int) {
	if at := len(v.Values); at+bytes > cap(v.Values) {
		v.Values = append(make([]byte, 0, max(at+bytes, min(2*at, BlockBytes+BlockBytes/16), at+at/4)), v.Values...)
	}
}

// Reserve makes room for the values to grow by a factor, and a little more.
func (v *Vector) Reserve(factor float64) {
	if size := int(float64(len(v.Values)) * factor * 17 / 16); size > cap(v.Values) {
		v.Values = append(make([]byte, 0, size), v.Values...)
	}
	for _, child := range v.Children {
		child.Reserve(factor)
	}
}

// AppendSlots adds n slots. The caller adds the lengths and values of those that are valid.
func (v *Vector) AppendSlots(valid bool, n int) {
	if !valid && n > 0 {
		if v.Nulls == 0 {
			v.Valid = appendRepeated(v.Valid, true, v.Len)
		}
		v.Nulls += n
	}
	if v.Nulls > 0 {
		v.Valid = appendRepeated(v.Valid, valid, n)
	}
	v.Len += n
}

func appendRepeated(s []bool, value bool, n int) []bool {
	for range n {
		s = append(s, value)
	}
	return s
}

// Present returns the number of slots that are not null.
func (v *Vector) Present() int { return v.Len - v.Nulls }

// PresentIn returns the number of slots in [lo, hi) that are not null.
func (v *Vector) PresentIn(lo, hi int) int {
	if v.Nulls == 0 {
		return hi - lo
	}
	n := 0
	for _, valid := range v.Valid[lo:hi] {
		if valid {
			n++
		}
	}
	return n
}

// Indexes returns each slot's index among the non-null slots, or -1 for a null. It returns nil if none is null.
func (v *Vector) Indexes() []int32 {
	if v.Nulls == 0 {
		return nil
	}
	indexes, next := make([]int32, v.Len), int32(0)
	for slot, valid := range v.Valid {
		if indexes[slot] = -1; valid {
			indexes[slot], next = next, next+1
		}
	}
	return indexes
}

// Run returns whether slot lo is valid, and how many consecutive slots of [lo, hi) are the same.
func (v *Vector) Run(lo, hi int) (valid bool, n int) {
	if v.Nulls == 0 {
		return true, hi - lo
	}
	valid = v.Valid[lo]
	if n = slices.Index(v.Valid[lo:hi], !valid); n < 0 {
		n = hi - lo
	}
	return valid, n
}

// Slot returns the slot of the i-th non-null value. It is slow, and meant for error messages.
func (v *Vector) Slot(i int) int {
	return sort.Search(v.Len, func(slot int) bool { return v.PresentIn(0, slot+1) > i })
}

// Elements returns the vector that lies rank lists below v.
func (v *Vector) Elements(rank int) *Vector {
	for range rank {
		v = v.Children[0]
	}
	return v
}

// Paths returns, for each leaf under v in order, the vectors from v down to that leaf.
func (v *Vector) Paths() [][]*Vector {
	if len(v.Children) == 0 {
		return [][]*Vector{{v}}
	}
	var paths [][]*Vector
	for _, child := range v.Children {
		for _, path := range child.Paths() {
			paths = append(paths, append([]*Vector{v}, path...))
		}
	}
	return paths
}

// HasLengths reports whether slots of this kind vary in size.
func (k Kind) HasLengths() bool { return k == Bytes || k == List }

// Lengths is a sequence of lengths.
type Lengths struct {
	N       int
	Total   int
	Stride  int     // the common length, while all are equal
	Offsets []int32 // otherwise, the N+1 running totals
}

// Uniform reports whether all lengths are equal.
func (l *Lengths) Uniform() bool { return len(l.Offsets) == 0 }

// Append adds the same length n times.
func (l *Lengths) Append(length, n int) {
	if n == 0 {
		return
	}
	if l.Uniform() {
		if l.N == 0 || length == l.Stride {
			l.Stride, l.N, l.Total = length, l.N+n, l.Total+length*n
			return
		}
		for i := range l.N + 1 {
			l.Offsets = append(l.Offsets, int32(i*l.Stride))
		}
	}
	for range n {
		l.Total += length
		l.Offsets = append(l.Offsets, int32(l.Total))
	}
	l.N += n
}

// Start returns the sum of the first i lengths.
func (l *Lengths) Start(i int) int {
	if l.Uniform() {
		return i * l.Stride
	}
	return int(l.Offsets[i])
}

// At returns the i-th length.
func (l *Lengths) At(i int) int { return l.Start(i+1) - l.Start(i) }

// Range returns the least and the greatest of the lengths in [lo, hi), which must not be empty.
func (l *Lengths) Range(lo, hi int) (least, most int) {
	least, most = l.At(lo), l.At(lo)
	for i := lo + 1; i < hi && !l.Uniform(); i++ {
		n := l.At(i)
		least, most = min(least, n), max(most, n)
	}
	return least, most
}
