package npyfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/schema"
)

// Type is a NumPy dtype.
type Type struct {
	DType schema.DType
	Size  int

	kind      byte
	bigEndian bool
	seconds   int64 // in its unit of time, if Arrow lacks that unit; else 1
}

var typeCode = regexp.MustCompile(`^([<>|=]?)([a-zA-Z])(\d{0,8})(?:\[(\w+)\])?$`)

// DTypeOf returns the dtype for a code such as <f4, or "".
func DTypeOf(code string) schema.DType {
	t, _ := typeOf(code)
	return t.DType
}

func typeOf(code string) (Type, error) {
	parts := typeCode.FindStringSubmatch(code)
	if parts == nil {
		return Type{}, errHeader
	}
	t, unit := Type{kind: parts[2][0], bigEndian: parts[1] == ">", seconds: 1}, parts[4]
	t.Size, _ = strconv.Atoi(parts[3]) // only an object has none
	if seconds := map[string]int64{"m": 60, "h": 3600, "D": 86400, "W": 7 * 86400}[unit]; seconds > 0 {
		t.seconds, unit = seconds, "s"
	}
	switch t.kind {
	case 'O':
		return t, errors.New("it holds pickled Python objects, which are never loaded; save it with a dtype of numbers or strings")
	case 'b':
		t.DType = schema.Bool
	case 'i', 'u', 'f':
		t.DType = schema.DType(map[byte]string{'i': "int", 'u': "uint", 'f': "float"}[t.kind] + strconv.Itoa(8*t.Size))
	case 'S':
		t.DType = schema.Binary
	case 'U':
		t.DType, t.Size = schema.String, 4*t.Size
	case 'M':
		t.DType = schema.DType("timestamp[" + unit + "]")
	case 'm':
		t.DType = schema.DType("duration[" + unit + "]")
	}
	if t.DType.Arrow() == nil || t.Size == 0 || (!t.DType.IsBytes() && t.Size != t.DType.Width()) {
		return Type{}, fmt.Errorf("its dtype %s has no counterpart in Parquet; cast it", code)
	}
	if t.kind == 'M' && t.seconds >= 86400 {
		t.DType = "date32"
	}
	return t, nil
}

// values returns a flat array of the values in raw, which it may share.
func (t Type) values(raw []byte) (arrow.Array, error) {
	if t.bigEndian {
		raw = bytes.Clone(raw)
		width := t.Size
		if t.kind == 'U' {
			width = 4
		}
		for value := range slices.Chunk(raw, width) {
			slices.Reverse(value)
		}
	}
	if t.DType.IsNumber() {
		return array.MakeFromData(array.NewData(t.DType.Arrow(), len(raw)/t.Size, []*memory.Buffer{nil, memory.NewBufferBytes(raw)}, nil, 0, 0)), nil
	}
	b := array.NewBuilder(memory.DefaultAllocator, t.DType.Arrow())
	defer b.Release()
	for value := range slices.Chunk(raw, t.Size) {
		if err := t.add(b, value); err != nil {
			return nil, err
		}
	}
	return b.NewArray(), nil
}

func (t Type) add(b array.Builder, value []byte) error {
	switch b := b.(type) {
	case *array.BooleanBuilder:
		b.Append(value[0] != 0)
		return nil
	case *array.BinaryBuilder:
		b.Append(bytes.TrimRight(value, "\x00"))
		return nil
	case *array.StringBuilder:
		text := make([]byte, 0, len(value)/4)
		for unit := range slices.Chunk(value, 4) {
			r := rune(binary.LittleEndian.Uint32(unit))
			if !utf8.ValidRune(r) {
				return fmt.Errorf("a string holds %#x, which is no character; mend it", uint32(r))
			}
			text = utf8.AppendRune(text, r)
		}
		b.BinaryBuilder.Append(bytes.TrimRight(text, "\x00"))
		return nil
	}
	n := int64(binary.LittleEndian.Uint64(value))
	if n == math.MinInt64 { // NaT
		b.AppendNull()
		return nil
	}
	scaled, fits := n*t.seconds, n*t.seconds/t.seconds == n
	switch b := b.(type) {
	case *array.Date32Builder:
		days := scaled / 86400
		b.Append(arrow.Date32(days))
		fits = fits && days == int64(int32(days))
	case *array.TimestampBuilder:
		b.Append(arrow.Timestamp(scaled))
	case *array.DurationBuilder:
		b.Append(arrow.Duration(scaled))
	}
	if !fits {
		return fmt.Errorf("the time %d does not fit %s; mend it", n, t.DType)
	}
	return nil
}

// Column returns the values of one field of some items, as a flat array.
func (h *Header) Column(f Field, items []byte) (arrow.Array, error) {
	size := f.Type.Size * schema.Size(f.Shape)
	if size == h.ItemSize {
		return f.Type.values(items)
	}
	raw := make([]byte, 0, len(items)/h.ItemSize*size)
	for item := range slices.Chunk(items, h.ItemSize) {
		raw = append(raw, item[f.Offset:f.Offset+size]...)
	}
	return f.Type.values(raw)
}

// Transpose returns rows [lo, hi) in row-major order, given all the values in Fortran order.
func (h *Header) Transpose(values []byte, lo, hi int) []byte {
	inner, size := h.Shape[1:], h.ItemSize
	count := schema.Size(inner)
	rows, index := make([]byte, (hi-lo)*count*size), make([]int, len(inner))
	for stored := range count {
		at := 0
		for d, i := range index {
			at = at*inner[d] + i
		}
		run := values[(stored*h.Shape[0]+lo)*size:]
		for row := range hi - lo {
			copy(rows[(row*count+at)*size:], run[row*size:(row+1)*size])
		}
		for d := range index { // the first index changes fastest
			if index[d] = (index[d] + 1) % inner[d]; index[d] > 0 {
				break
			}
		}
	}
	return rows
}
