package text

import (
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// buffers holds what a Value has been given. Arrow's builders take several times as long for each
// value, and new memory for each batch.
type buffers struct {
	length  int
	nulls   []int
	values  []byte  // a bool takes a byte
	offsets []int32 // of bytes or lists
}

// Len returns how many values have been appended since the last Emit.
func (v *Value) Len() int { return v.length }

// Size returns the bytes that they take.
func (v *Value) Size() int {
	size := len(v.values) + 8*len(v.nulls) + 4*len(v.offsets)
	if v.element != nil {
		return size + v.element.Size()
	}
	for _, member := range v.members {
		size += member.Size()
	}
	return size
}

// AppendNull adds a null.
func (v *Value) AppendNull() {
	v.nulls, v.values = append(v.nulls, v.length), append(v.values, make([]byte, v.width)...)
	for _, member := range v.members {
		member.AppendNull()
	}
	v.endValue()
}

// AppendBytes adds a value to a column of text or binary, as it is.
func (v *Value) AppendBytes(data []byte) {
	v.values = append(v.values, data...)
	v.endValue()
}

func (v *Value) appendText(s string) {
	v.values = append(v.values, s...)
	v.endValue()
}

// appendPlain reports whether the column is one of int64 or float64 that takes p as it stands.
func (v *Value) appendPlain(p plain) bool {
	var value uint64
	switch {
	case v.quick == arrow.INT64 && p.fraction == 0:
		value = p.integer()
	case v.quick == arrow.FLOAT64:
		value = p.float()
	default:
		return false
	}
	at := len(v.values)
	if at+8 > cap(v.values) {
		v.values = slices.Grow(v.values, at+8)
	}
	v.values = v.values[:at+8]
	binary.LittleEndian.PutUint64(v.values[at:], value)
	v.length++
	return true
}

func (v *Value) endValue() {
	if v.length++; v.element != nil {
		v.offsets = append(v.offsets, int32(v.element.length))
	} else if v.offsets != nil {
		v.offsets = append(v.offsets, int32(len(v.values)))
	}
}

// array returns the values. It is valid until the next reset.
func (v *Value) array() arrow.Array { return array.MakeFromData(v.data()) }

func (v *Value) data() arrow.ArrayData {
	bitmap := func(isSet func(i int) bool) *memory.Buffer {
		packed := make([]byte, (v.length+7)/8)
		for i := range v.length {
			bitutil.SetBitTo(packed, i, isSet(i))
		}
		return memory.NewBufferBytes(packed)
	}
	parts := []*memory.Buffer{nil}
	if len(v.nulls) > 0 && v.dataType.ID() != arrow.NULL {
		parts[0] = bitmap(func(int) bool { return true })
		for _, i := range v.nulls {
			bitutil.ClearBit(parts[0].Bytes(), i)
		}
	}
	if v.offsets != nil {
		parts = append(parts, memory.NewBufferBytes(arrow.GetBytes(v.offsets)))
	}
	var children []arrow.ArrayData
	switch {
	case v.element != nil:
		children = append(children, v.element.data())
	case v.members != nil:
		for _, member := range v.members {
			children = append(children, member.data())
		}
	case v.dataType.ID() == arrow.BOOL:
		parts = append(parts, bitmap(func(i int) bool { return v.values[i] != 0 }))
	case v.dataType.ID() != arrow.NULL:
		parts = append(parts, memory.NewBufferBytes(v.values))
	}
	return array.NewData(v.dataType, v.length, parts, children, len(v.nulls), 0)
}

// reset drops the values, and keeps their memory.
func (v *Value) reset() {
	v.buffers = buffers{nulls: v.nulls[:0], values: v.values[:0], offsets: v.offsets[:min(len(v.offsets), 1)]}
	for _, member := range v.members {
		member.reset()
	}
	if v.element != nil {
		v.element.reset()
	}
}

// Emit passes the values of some columns to take, and resets them.
func Emit(columns []*Value, take func([]arrow.Array) error) error {
	arrays := make([]arrow.Array, len(columns))
	for i, v := range columns {
		arrays[i] = v.array()
		defer v.reset()
	}
	return take(arrays)
}
