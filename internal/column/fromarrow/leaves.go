package fromarrow

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightsrv/flightsrv/internal/column/cast"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

type nulls struct{}

func (nulls) Weight(lo, hi int) int64 { return int64(hi - lo) }

func (nulls) AppendTo(v *vector.Vector, lo, hi int) error {
	v.AppendSlots(false, hi-lo)
	return nil
}

type bools struct{ array *array.Boolean }

func (bools) Weight(lo, hi int) int64 { return int64(hi - lo) }

func (c bools) AppendTo(v *vector.Vector, lo, hi int) error {
	v.AppendSlots(true, hi-lo)
	for i := lo; i < hi; i++ {
		var b byte
		if c.array.Value(i) {
			b = 1
		}
		v.Values = append(v.Values, b)
	}
	return nil
}

type fixed struct {
	values []byte
	width  int
}

func newFixed(a arrow.Array) fixed {
	c := fixed{width: a.DataType().(arrow.FixedWidthDataType).BitWidth() / 8}
	if data := a.Data(); a.Len() > 0 {
		buffer := data.Buffers()[1].Bytes()
		lo, hi := checkRange(int64(data.Offset()*c.width), int64((data.Offset()+a.Len())*c.width), len(buffer))
		c.values = buffer[lo:hi:hi]
	}
	return c
}

func (c fixed) Weight(lo, hi int) int64 { return int64(hi-lo) * int64(c.width) }

func (c fixed) AppendTo(v *vector.Vector, lo, hi int) error {
	if v.Width != c.width {
		return fmt.Errorf("values are %d bytes wide where the schema says %d", c.width, v.Width)
	}
	v.AppendSlots(true, hi-lo)
	v.Values = append(v.Values, c.values[lo*c.width:hi*c.width]...)
	return nil
}

// converted reads values of one dtype as another's.
type converted struct {
	from    fixed
	width   int
	convert cast.Func
}

func (c converted) Weight(lo, hi int) int64 { return int64(hi-lo) * int64(c.width) }

func (c converted) AppendTo(v *vector.Vector, lo, hi int) error {
	v.AppendSlots(true, hi-lo)
	at, size := len(v.Values), (hi-lo)*c.width
	v.Values = slices.Grow(v.Values, size)[:at+size]
	for i := lo; i < hi; i, at = i+1, at+c.width {
		if err := c.convert(v.Values[at:at+c.width], c.from.values[i*c.from.width:(i+1)*c.from.width]); err != nil {
			return err
		}
	}
	return nil
}

func convertTo(dtype schema.DType, from arrow.DataType, values fixed) Reader {
	if arrow.TypeEqual(from, dtype.Arrow()) {
		return values
	}
	remedy := fault.Textf("mend it, or choose a type with %s", fault.Option("types"))
	return converted{values, dtype.Width(), cast.Value(from, dtype, remedy)}
}

// packed reads text or binary whose values follow one another, so that a range is copied in one piece.
type packed[O int32 | int64] struct {
	offsets []O
	data    []byte
}

func bytesReader(a arrow.Array) Reader {
	switch id := a.DataType().ID(); {
	case a.Len() > 0 && arrow.IsBinaryLike(id):
		return newPacked[int32](a.Data())
	case a.Len() > 0 && arrow.IsLargeBinaryLike(id):
		return newPacked[int64](a.Data())
	}
	return Bytes(a)
}

func newPacked[O int32 | int64](a arrow.ArrayData) (c packed[O]) {
	offsets := arrow.GetData[O](a.Buffers()[1].Bytes())
	lo, hi := checkRange(int64(a.Offset()), int64(a.Offset()+a.Len()+1), len(offsets))
	if c.offsets = offsets[lo:hi:hi]; a.Buffers()[2] != nil {
		c.data = a.Buffers()[2].Bytes()
	}
	return c
}

func (c packed[O]) bytes(lo, hi int) []byte {
	start, end := checkRange(int64(c.offsets[lo]), int64(c.offsets[hi]), len(c.data))
	return c.data[start:end]
}

func (c packed[O]) Weight(lo, hi int) int64 { return int64(4*(hi-lo) + len(c.bytes(lo, hi))) }

func (c packed[O]) AppendTo(v *vector.Vector, lo, hi int) error {
	v.AppendSlots(true, hi-lo)
	for i := lo; i < hi; i++ {
		v.Lengths.Append(len(c.bytes(i, i+1)), 1)
	}
	values := c.bytes(lo, hi)
	v.Grow(len(values))
	v.Values = append(v.Values, values...)
	return nil
}

// ByteStrings returns the i-th value of an array of text or binary. The value shares the array's memory.
type ByteStrings func(i int) string

// Bytes reads an array with any kind of offsets or views.
func Bytes(a arrow.Array) ByteStrings {
	if binary, ok := a.(interface{ ValueString(int) string }); ok {
		return binary.ValueString
	}
	return a.(interface{ Value(int) string }).Value
}

// Weight implements Reader.
func (value ByteStrings) Weight(lo, hi int) (weight int64) {
	for i := lo; i < hi; i++ {
		weight += 4 + int64(len(value(i)))
	}
	return weight
}

// AppendTo implements Reader.
func (value ByteStrings) AppendTo(v *vector.Vector, lo, hi int) error {
	v.AppendSlots(true, hi-lo)
	for i := lo; i < hi; i++ {
		s := value(i)
		v.Lengths.Append(len(s), 1)
		v.Grow(len(s))
		v.Values = append(v.Values, s...)
	}
	return nil
}
