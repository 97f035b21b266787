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

// leafType says how a dtype is stored in Parquet.
type leafType struct {
	physical int32
	annotation
	precision, scale int32          // of a decimal
	readsAs          arrow.DataType // the type in the footer's Arrow schema
	codec            Codec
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
		leaf.physical, leaf.annotation = typeInt32, asNull
	case *arrow.BooleanType:
		leaf.physical, leaf.codec.conversion = typeBoolean, packBits
	case *arrow.Float16Type:
		leaf.annotation = asFloat16
	case *arrow.Float32Type:
		leaf.physical = typeFloat
	case *arrow.Float64Type:
		leaf.physical = typeDouble
	case arrow.BinaryDataType:
		leaf.physical = typeByteArray
		if d.IsText() {
			leaf.annotation = asString
		}
	case arrow.DecimalType:
		leaf.precision, leaf.scale = t.GetPrecision(), t.GetScale()
		leaf.annotation = asDecimal(leaf.precision, leaf.scale)
		if width > 8 {
			leaf.codec.conversion = reverseBytes
		} else {
			leaf.readsAs = &arrow.Decimal128Type{Precision: leaf.precision, Scale: leaf.scale}
		}
	case *arrow.Date32Type:
		leaf.annotation = asDate
	case *arrow.Date64Type:
		leaf.readsAs = &arrow.TimestampType{Unit: arrow.Millisecond}
		leaf.annotation = asTimestamp(arrow.Millisecond, false)
	case *arrow.Time32Type:
		leaf.readsAs = arrow.FixedWidthTypes.Time32ms
		leaf.annotation = asTime(leaf.timeUnit(t.Unit))
	case *arrow.Time64Type:
		leaf.annotation = asTime(t.Unit)
	case *arrow.TimestampType:
		leaf.readsAs = &arrow.TimestampType{Unit: max(t.Unit, arrow.Millisecond), TimeZone: t.TimeZone}
		leaf.annotation = asTimestamp(leaf.timeUnit(t.Unit), t.TimeZone != "")
	case *arrow.DurationType: // a bare integer, as pyarrow writes it
	default:
		if d.IsInteger() {
			leaf.setInteger(width, d.IsSigned())
		} else {
			leaf.physical, leaf.readsAs = typeFixedBytes, &arrow.FixedSizeBinaryType{ByteWidth: width}
		}
	}
	leaf.readsAs = cmp.Or(leaf.readsAs, t)
	return leaf
}

// timeUnit returns the unit in which times are stored. For seconds, it sets the codec to convert them.
func (leaf *leafType) timeUnit(unit arrow.TimeUnit) arrow.TimeUnit {
	if unit == arrow.Second {
		leaf.codec.conversion = secondsToMillis
	}
	return max(unit, arrow.Millisecond)
}

func (leaf *leafType) setInteger(width int, signed bool) {
	if !signed || width < 4 {
		leaf.annotation = asInteger(width, signed)
	}
	if width < 4 {
		if leaf.physical, leaf.codec.conversion = typeInt32, zeroExtend; signed {
			leaf.codec.conversion = signExtend
		}
	}
}
