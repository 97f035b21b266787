package order

import (
	"encoding/base64"
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
	"sort"
)

// MaxRows is the most rows that a plan can list, since it lists them as uint32.
const MaxRows = 1<<32 - 1

// Bitset holds a bit for each row.
type Bitset []uint64

// NewBitset returns an empty Bitset.
func NewBitset(rows int64) Bitset { return make(Bitset, (rows+63)/64) }

// FullBitset returns a Bitset that has every row.
func FullBitset(rows int64) Bitset {
	m := Bitset(slices.Repeat([]uint64{1<<64 - 1}, int(rows/64)))
	if rows%64 > 0 {
		m = append(m, 1<<(rows%64)-1)
	}
	return m
}

// Clear removes a row.
func (m Bitset) Clear(row int64) { m[row/64] &^= 1 << (row % 64) }

// Set adds a row.
func (m Bitset) Set(row int64) { m[row/64] |= 1 << (row % 64) }

func (m Bitset) has(row int64) bool { return m[row/64]>>(row%64)&1 == 1 }

// And intersects m with other, in place. A nil other changes nothing.
func (m Bitset) And(other Bitset) Bitset {
	for i := range min(len(m), len(other)) {
		m[i] &= other[i]
	}
	return m
}

// MarshalText returns the words in base64, little-endian.
func (m Bitset) MarshalText() ([]byte, error) {
	data, err := binary.Append(nil, binary.LittleEndian, []uint64(m))
	return base64.StdEncoding.AppendEncode(nil, data), err
}

// UnmarshalText undoes MarshalText.
func (m *Bitset) UnmarshalText(text []byte) error {
	data, err := base64.StdEncoding.AppendDecode(nil, text)
	if err == nil {
		*m = make(Bitset, len(data)/8)
		_, err = binary.Decode(data, binary.LittleEndian, []uint64(*m))
	}
	return err
}

// next returns the first row of m in [from, to), or else to.
func (m Bitset) next(from, to int64) int64 {
	for ; from < to; from += 64 - from%64 {
		if word := m[from/64] >> (from % 64); word != 0 {
			return min(from+int64(bits.TrailingZeros64(word)), to)
		}
	}
	return to
}

func (m Bitset) count() (n int64) {
	for _, word := range m {
		n += int64(bits.OnesCount64(word))
	}
	return n
}

// Choice selects windows of consecutive rows, as ngram does. A plain row is a window of length 1.
// Any of its bitsets may be nil.
type Choice struct {
	Rows, Length, Stride int64
	Breaks               Bitset // these rows can only start a window, and the stride restarts there
	Filter               Bitset // all rows of a window must be in it
	Split                Bitset
}

// Windows yields the first row of each window that touches the split, and whether it is wholly inside.
func (c Choice) Windows() iter.Seq2[int64, bool] {
	return func(yield func(int64, bool) bool) {
		var first, filtered, split int64 // the counts are for the window that ends at last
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

// countChange returns the change in a window's count of set bits when its end moves to last.
func (c *Choice) countChange(m Bitset, last int64) (n int64) {
	if m == nil || m.has(last) {
		n++
	}
	if left := last - c.Length; left >= 0 && (m == nil || m.has(left)) {
		n--
	}
	return n
}

// Rows lists rows of a dataset in stored order, perhaps with repeats. If only Len is set, it is the first Len rows.
type Rows struct {
	Len int64

	list   []uint32 // every row, or every 64th if there is a bitset
	bitset Bitset
}

func rowList(list []uint32) Rows { return Rows{Len: int64(len(list)), list: list} }

// RowsIn returns the rows of a bitset over total rows. It uses a list or the bitset, whichever is smaller.
func RowsIn(set Bitset, total int64) Rows {
	r, every := Rows{Len: set.count()}, int64(1)
	if r.Len == total {
		return r
	} else if 32*r.Len > total {
		r.bitset, every = set, 64
	}
	r.list = make([]uint32, 0, ceilDiv(r.Len, every))
	var seen int64
	for i, word := range set {
		for ; word != 0; word, seen = word&(word-1), seen+1 {
			if seen&(every-1) == 0 {
				r.list = append(r.list, uint32(64*i+bits.TrailingZeros64(word)))
			}
		}
	}
	return r
}

// Footprint returns the bytes that the rows take.
func (r Rows) Footprint() int64 { return int64(4*len(r.list) + 8*len(r.bitset)) }

// CountBelow returns how many of the rows come before a row.
func (r *Rows) CountBelow(row int64) int64 {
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
