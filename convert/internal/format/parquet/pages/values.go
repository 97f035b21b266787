package pages

import (
	"errors"
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/parquet"
	pqschema "github.com/apache/arrow-go/v18/parquet/schema"
)

// maxBatchBytes is the limit of Arrow's offsets. It also stops a tiny page that repeats a value endlessly.
const maxBatchBytes = math.MaxInt32

var (
	errLargeBatch = errors.New("a few rows hold over 2 GiB")
	errIndex      = errors.New("a page points outside its dictionary")
)

// values collects a leaf's values, without the nulls.
type values struct {
	width, stored int // bytes in a value, in Arrow and in Parquet; 0 for text and binary
	data          []byte
	offsets       []int32 // of text and binary
}

// valuesFor keeps only the lowest bytes of an integer that Parquet has widened. A bool takes a byte.
func valuesFor(t arrow.DataType, leaf *pqschema.Column) values {
	v := values{stored: leaf.PhysicalType().ByteSize()}
	switch leaf.PhysicalType() {
	case parquet.Types.ByteArray:
		v.stored = 0
	case parquet.Types.FixedLenByteArray:
		v.stored = leaf.TypeLength()
	}
	if v.width = v.stored; arrow.IsInteger(t.ID()) {
		v.width = t.(arrow.FixedWidthDataType).Bytes()
	}
	return v
}

func (v *values) reset() {
	if v.data = v.data[:0]; v.width == 0 {
		v.offsets = append(v.offsets[:0], 0)
	}
}

// extend returns s with n more elements, not cleared. It doubles the capacity, where append adds a quarter.
func extend[T any](s []T, n int) []T {
	if len(s)+n > cap(s) {
		s = append(make([]T, 0, max(len(s)+n, 2*len(s))), s...)
	}
	return s[:len(s)+n]
}

// grow adds bytes, and returns them.
func (v *values) grow(bytes int) ([]byte, error) {
	if bytes > maxBatchBytes-len(v.data) {
		return nil, errLargeBatch
	}
	v.data = extend(v.data, bytes)
	return v.data[len(v.data)-bytes:], nil
}

func (v *values) addBytes(value []byte) error {
	dst, err := v.grow(len(value))
	copy(dst, value)
	v.offsets = append(v.offsets, int32(len(v.data)))
	return err
}

// addOne adds a decoded value of any length.
func (v *values) addOne(value []byte) error {
	if v.width == 0 {
		return v.addBytes(value)
	} else if len(value) != v.stored {
		return fmt.Errorf("a value has %d bytes, where the column's have %d", len(value), v.stored)
	}
	_, err := v.addPlain(value, 1)
	return err
}

// setConverted replaces the values with n converted ones.
func (v *values) setConverted(from *values, n int, convert converter) error {
	v.reset()
	dst, err := v.grow(n * v.width)
	for i := 0; i < n && err == nil; i++ {
		lo, hi := i*from.width, (i+1)*from.width
		if from.width == 0 {
			lo, hi = int(from.offsets[i]), int(from.offsets[i+1])
		}
		err = convert(dst[i*v.width:][:v.width], from.data[lo:hi])
	}
	return err
}

// cutBytes splits off a value that follows its length.
func cutBytes(data []byte) (value, rest []byte, _ error) {
	if len(data) >= 4 {
		if end := 4 + int(le.Uint32(data)); end <= len(data) {
			return data[4:end], data[end:], nil
		}
	}
	return nil, nil, errShortPage
}

// addPlain takes n values from the start of a page, and returns the rest.
func (v *values) addPlain(page []byte, n int) (_ []byte, err error) {
	if v.width == 0 {
		for ; n > 0 && err == nil; n-- {
			var value []byte
			if value, page, err = cutBytes(page); err == nil {
				err = v.addBytes(value)
			}
		}
		return page, err
	}
	if n > len(page)/v.stored {
		return nil, errShortPage
	}
	dst, err := v.grow(n * v.width)
	switch v.width {
	case v.stored:
		copy(dst, page)
	case 1:
		for i := range dst {
			dst[i] = page[4*i]
		}
	case 2:
		for i := 0; i < len(dst); i += 2 {
			le.PutUint16(dst[i:], le.Uint16(page[2*i:]))
		}
	}
	return page[n*v.stored:], err
}

// dictionaryOf reads n entries. It shares the page's memory, unless the values are narrower in Arrow.
func (v *values) dictionaryOf(page []byte, n int) (_ *values, err error) {
	d := &values{width: v.width, stored: v.stored}
	if v.width > 0 && v.width == v.stored && n <= len(page)/v.width {
		d.data = page[:n*v.width]
		return d, nil
	} else if v.width > 0 {
		_, err = d.addPlain(page, n)
		return d, err
	}
	d.data, d.offsets = page, []int32{0}
	for rest := page; len(d.offsets) <= n && err == nil; {
		_, rest, err = cutBytes(rest)
		d.offsets = append(d.offsets, int32(len(page)-len(rest)))
	}
	return d, err
}

// addIndexed adds entries of a dictionary.
func (v *values) addIndexed(d *values, indexes []uint32) error {
	if v.width == 0 {
		for _, i := range indexes {
			if int(i) >= len(d.offsets)-1 {
				return errIndex
			} else if err := v.addBytes(d.data[d.offsets[i]+4 : d.offsets[i+1]]); err != nil {
				return err
			}
		}
		return nil
	}
	dst, err := v.grow(len(indexes) * v.width)
	switch {
	case err != nil:
		return err
	case v.width == 1:
		return lookUp[uint8](dst, d.data, indexes)
	case v.width == 2:
		return lookUp[uint16](dst, d.data, indexes)
	case v.width == 4:
		return lookUp[uint32](dst, d.data, indexes)
	case v.width == 8:
		return lookUp[uint64](dst, d.data, indexes)
	}
	for n, i := range indexes {
		if int(i) >= len(d.data)/v.width {
			return errIndex
		}
		copy(dst[n*v.width:][:v.width], d.data[int(i)*v.width:])
	}
	return nil
}

func lookUp[T uint8 | uint16 | uint32 | uint64](dst, dictionary []byte, indexes []uint32) error {
	out, entries := arrow.GetData[T](dst)[:len(indexes)], arrow.GetData[T](dictionary)
	for n, i := range indexes {
		if int(i) >= len(entries) {
			return errIndex
		}
		out[n] = entries[i]
	}
	return nil
}

// spread moves the values to their slots, since in Arrow a null takes space too.
func (v *values) spread(s *slots) error {
	if v.width == 0 {
		v.offsets = extend(v.offsets, s.nulls)
		for slot, end := s.count, s.count-s.nulls; slot > end; slot-- {
			if v.offsets[slot] = v.offsets[end]; bitutil.BitIsSet(s.valid, slot-1) {
				end--
			}
		}
		return nil
	}
	if _, err := v.grow(s.nulls * v.width); err != nil {
		return err
	}
	for slot, from := s.count-1, s.count-s.nulls-1; slot > from && from >= 0; slot-- {
		if bitutil.BitIsSet(s.valid, slot) {
			copy(v.data[slot*v.width:][:v.width], v.data[from*v.width:])
			from--
		}
	}
	return nil
}
