package epoch

import (
	"iter"
	"math/bits"
)

// MaxRows is the most rows that a plan can list. It numbers them in four bytes.
const MaxRows = 1<<32 - 1

// Marks holds a bit for each stored row.
type Marks []uint64

// NewMarks returns Marks with no row marked.
func NewMarks(rows int64) Marks { return make(Marks, (rows+63)/64) }

// Set marks a row.
func (m Marks) Set(row int64) { m[row/64] |= 1 << (row % 64) }

// Has reports whether a row is marked.
func (m Marks) Has(row int64) bool { return m[row/64]>>(row%64)&1 == 1 }

// And unmarks the rows that other does not mark, unless that is nil.
func (m Marks) And(other Marks) Marks {
	for i := range min(len(m), len(other)) {
		m[i] &= other[i]
	}
	return m
}

// Count returns the number of marked rows in [from, to).
func (m Marks) Count(from, to int64) (n int64) {
	for from < to {
		word, width := m[from/64]>>(from%64), min(64-from%64, to-from)
		n, from = n+int64(bits.OnesCount64(word<<(64-width))), from+width
	}
	return n
}

// Choice says which windows of consecutive rows an epoch is drawn from. A plain row is a window of one.
// Any of its Marks may be nil.
type Choice struct {
	Rows, Length, Stride int64
	Breaks               Marks // a window has such a row only as its first, and the stride starts anew there
	Filter               Marks // a window has only such rows
	Split                Marks
}

// Windows yields the first row of each window that has any row of the split, and whether all of its rows are.
func (c Choice) Windows() iter.Seq2[int64, bool] {
	return func(yield func(int64, bool) bool) {
		marked := func(m Marks, first int64) int64 {
			if m == nil {
				return c.Length
			}
			return m.Count(first, first+c.Length)
		}
		var first int64
		for last := range c.Rows {
			if c.Breaks != nil && c.Breaks.Has(last) {
				first = last
			}
			if last != first+c.Length-1 {
				continue
			}
			if n := marked(c.Split, first); n > 0 && marked(c.Filter, first) == c.Length && !yield(first, n == c.Length) {
				return
			}
			first += c.Stride
		}
	}
}

// Rows are some of a dataset's rows, in stored order, perhaps with repeats.
type Rows struct {
	Len  int64
	List []uint32 // nil stands for the first Len rows
}

// Listed returns the rows of a list.
func Listed(list []uint32) Rows { return Rows{int64(len(list)), list} }

// At returns the i-th row.
func (r Rows) At(i int64) int64 {
	if r.List == nil {
		return i
	}
	return int64(r.List[i])
}
