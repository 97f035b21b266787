package part

import (
	"cmp"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/schema"
)

// Parquet's physical types.
const (
	typeBoolean int32 = iota
	typeInt32
	typeInt64
	_
	typeFloat
	typeDouble
	typeByteArray
	typeFixedBytes
)

// leafType says how a dtype is held in Parquet.
type leafType struct {
	physical  int32
	logical   any            // a LogicalType, or nil
	converted any            // the same for older readers, or nil
	readsAs   arrow.DataType // what Arrow readers should make of it, if not the dtype itself
	codec     Codec
}

func leafTypeOf(d schema.DType) leafType {
	t, width := d.Arrow(), d.Width()
	leaf := leafType{physical: typeFixedBytes, codec: Codec{width: max(width, 1)}}
	switch width {
	case 4:
		leaf.physical = typeInt32
	case 8:
		leaf.physical = typeInt64
	}

	switch t := t.(type) {
	case *arrow.NullType:
		leaf.physical, leaf.logical = typeInt32, object{11: object{}}
	case *arrow.BooleanType:
		leaf.physical, leaf.codec.change = typeBoolean, packBits
	case *arrow.Float16Type:
		leaf.logical = object{15: object{}}
	case *arrow.Float32Type:
		leaf.physical = typeFloat
	case *arrow.Float64Type:
		leaf.physical = typeDouble
	case arrow.BinaryDataType:
		leaf.physical = typeByteArray
		if d.IsText() {
			leaf.logical, leaf.converted = object{1: object{}}, int32(0)
		}
	case arrow.DecimalType:
		leaf.logical, leaf.converted = object{5: object{1: t.GetScale(), 2: t.GetPrecision()}}, int32(5)
		if width > 8 {
			leaf.codec.change = reverseBytes
		} else {
			leaf.readsAs = &arrow.Decimal128Type{Precision: t.GetPrecision(), Scale: t.GetScale()}
		}
	case *arrow.Date32Type:
		leaf.logical, leaf.converted = object{6: object{}}, int32(6)
	case *arrow.Date64Type:
		leaf.readsAs = &arrow.TimestampType{Unit: arrow.Millisecond}
		leaf.setClock(timestamp, arrow.Millisecond, false)
	case *arrow.Time32Type:
		leaf.readsAs = arrow.FixedWidthTypes.Time32ms
		leaf.setClock(timeOfDay, t.Unit, false)
	case *arrow.Time64Type:
		leaf.setClock(timeOfDay, t.Unit, false)
	case *arrow.TimestampType:
		leaf.readsAs = &arrow.TimestampType{Unit: max(t.Unit, arrow.Millisecond), TimeZone: t.TimeZone}
		leaf.setClock(timestamp, t.Unit, t.TimeZone != "")
	case *arrow.DurationType: // a bare integer, as pyarrow writes it
	default:
		if d.IsInteger() {
			leaf.setInteger(width, arrow.IsSignedInteger(t.ID()))
		} else {
			leaf.physical, leaf.readsAs = typeFixedBytes, &arrow.FixedSizeBinaryType{ByteWidth: width}
		}
	}
	leaf.readsAs = cmp.Or(leaf.readsAs, t)
	return leaf
}

// The ids of two of LogicalType's fields.
const (
	timeOfDay = 7
	timestamp = 8
)

func (leaf *leafType) setClock(id int, unit arrow.TimeUnit, utc bool) {
	if unit == arrow.Second {
		unit, leaf.codec.change = arrow.Millisecond, secondsToMillis
	}
	units := map[arrow.TimeUnit]object{
		arrow.Millisecond: {1: object{}}, arrow.Microsecond: {2: object{}}, arrow.Nanosecond: {3: object{}},
	}
	logical := make(object, id+1)
	logical[id] = object{1: utc, 2: units[unit]}
	leaf.logical = logical
	if utc {
		leaf.converted = map[arrow.TimeUnit]any{arrow.Millisecond: int32(9), arrow.Microsecond: int32(10)}[unit]
	}
}

func (leaf *leafType) setInteger(width int, signed bool) {
	if signed && width >= 4 {
		return
	}
	converted, widen := map[int]int32{1: 11, 2: 12, 4: 13, 8: 14}[width], zeroExtend
	if signed {
		converted, widen = converted+4, signExtend
	}
	leaf.logical, leaf.converted = object{10: object{1: int8(8 * width), 2: signed}}, converted
	if width < 4 {
		leaf.physical, leaf.codec.change = typeInt32, widen
	}
}
