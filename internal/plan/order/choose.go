package order

import (
	"iter"
	"math/bits"
	"sort"
)

// MaxRows is the most rows that a plan can list. It numbers them in four bytes.
const MaxRows = 1<<32 - 1

// Bitset holds a bit for each stored row.
type Bitset []uint64

// NewBitset returns Marks with no row marked.
func NewBitset(rows int64) Bitset { return make(Bitset, (rows+63)/64) }

// Set marks a row.
func (m Bitset) Set(row int64) { m[row/64] |= 1 << (row % 64) }

// has reports whether a row is marked.
func (m Bitset) has(row int64) bool { return m[row/64]>>(row%64)&1 == 1 }

// And unmarks the rows that other does not mark, unless that is nil.
func (m Bitset) And(other Bitset) Bitset {
	for i := range min(len(m), len(other)) {
		m[i] &= other[i]
	}
	return m
}

// next returns the first marked row in [from, to), or else to.
func (m Bitset) next(from, to int64) int64 {
	for ; from < to; from += 64 - from%64 {
		if word := m[from/64] >> (from % 64); word != 0 {
			return min(from+int64(bits.TrailingZeros64(word)), to)
		}
	}
	return to
}

// count returns the number of marked rows.
func (m Bitset) count() (n int64) {
	for _, word := range m {
		n += int64(bits.OnesCount64(word))
	}
	return n
}

// Choice says which windows of consecutive rows an epoch is drawn from. A plain row is a window of one.
// Any of its Marks may be nil.
type Choice struct {
	Rows, Length, Stride int64
	Breaks               Bitset // a window has such a row only as its first, and the stride starts anew there
	Filter               Bitset // a window has only such rows
	Split                Bitset
}

// Windows yields the first row of each window that has any row of the split, and whether all of its rows are.
func (c Choice) Windows() iter.Seq2[int64, bool] {
	return func(yield func(int64, bool) bool) {
		var first, filtered, split int64 // the latter count the marks of the window that ends at last
		for last := range c.Rows {
			filtered, split = filtered+c.countChange(c.Filter, last), split+c.countChange(c.Split, last)
			if c.Breaks != nil && c.Breaks.has(last) {
				first = last
			}
			if last != first+c.Length-1 {
				continue
			}
			if split > 0 && filtered == c.Length && !yield(first, split == c.Length) {
				return
			}
			first += c.Stride
		}
	}
}

// countChange returns how the marks in a window change as it moves on to end at a row.
func (c *Choice) countChange(m Bitset, last int64) (n int64) {
	if m == nil || m.has(last) {
		n++
	}
	if left := last - c.Length; left >= 0 && (m == nil || m.has(left)) {
		n--
	}
	return n
}

// Rows are some of a dataset's rows, in stored order, perhaps with repeats. With only its Len
// set, it stands for the first so many.
type Rows struct {
	Len int64

	list   []uint32 // all of them; or, with marks, every 64th
	bitset Bitset
}

// rowList returns the rows of a list.
func rowList(list []uint32) Rows { return Rows{Len: int64(len(list)), list: list} }

// RowsIn returns the marked rows among so many, in whichever form is smaller.
func RowsIn(marks Bitset, among int64) Rows {
	r, every := Rows{Len: marks.count()}, int64(1)
	if r.Len == among {
		return r
	} else if 32*r.Len > among {
		r.bitset, every = marks, 64
	}
	r.list = make([]uint32, 0, ceilDiv(r.Len, every))
	var seen int64
	for i, word := range marks {
		for ; word != 0; word, seen = word&(word-1), seen+1 {
			if seen&(every-1) == 0 {
				r.list = append(r.list, uint32(64*i+bits.TrailingZeros64(word)))
			}
		}
	}
	return r
}

// Footprint returns the bytes that the rows take.
func (r *Rows) Footprint() int64 { return int64(4*len(r.list) + 8*len(r.bitset)) }

// countBelow returns how many of the rows lie before a stored row.
func (r *Rows) countBelow(row int64) int64 {
	return int64(sort.Search(int(r.Len), func(i int) bool { return r.At(int64(i)) >= row }))
}

// At returns the i-th row.
func (r *Rows) At(i int64) int64 {
	if r.list == nil {
		return i
	} else if r.bitset == nil {
		return int64(r.list[i])
	}
	near, skip := r.list[i/64], int(i%64)
	at := near / 64
	word := r.bitset[at] >> (near % 64) << (near % 64)
	for n := bits.OnesCount64(word); n <= skip; n = bits.OnesCount64(word) {
		at, skip = at+1, skip-n
		word = r.bitset[at]
	}
	for range skip {
		word &= word - 1
	}
	return 64*int64(at) + int64(bits.TrailingZeros64(word))
}
