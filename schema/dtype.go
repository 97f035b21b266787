package schema

import (
	"fmt"
	"math"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// DType names the type of a column's elements, such as "float32" or "timestamp[us, tz=UTC]".
// Manifests store these names, so they must not change with the Arrow library.
type DType string

// Some dtypes. [DTypeOf] names the others.
const (
	Null    DType = "null"
	Bool    DType = "bool"
	Int32   DType = "int32"
	Int64   DType = "int64"
	Float64 DType = "float64"
	String  DType = "string"
	Binary  DType = "binary"
	JSON    DType = "json" // the text of any JSON value, served as arrow.json
	Struct  DType = "struct"
	Map     DType = "map"
)

var plainTypes = map[DType]arrow.DataType{
	Null:                      arrow.Null,
	Bool:                      arrow.FixedWidthTypes.Boolean,
	"int8":                    arrow.PrimitiveTypes.Int8,
	"int16":                   arrow.PrimitiveTypes.Int16,
	Int32:                     arrow.PrimitiveTypes.Int32,
	Int64:                     arrow.PrimitiveTypes.Int64,
	"uint8":                   arrow.PrimitiveTypes.Uint8,
	"uint16":                  arrow.PrimitiveTypes.Uint16,
	"uint32":                  arrow.PrimitiveTypes.Uint32,
	"uint64":                  arrow.PrimitiveTypes.Uint64,
	"float16":                 arrow.FixedWidthTypes.Float16,
	"float32":                 arrow.PrimitiveTypes.Float32,
	Float64:                   arrow.PrimitiveTypes.Float64,
	String:                    arrow.BinaryTypes.String,
	"large_string":            arrow.BinaryTypes.LargeString,
	Binary:                    arrow.BinaryTypes.Binary,
	"large_binary":            arrow.BinaryTypes.LargeBinary,
	"date32":                  arrow.FixedWidthTypes.Date32,
	"date64":                  arrow.FixedWidthTypes.Date64,
	"time32[s]":               arrow.FixedWidthTypes.Time32s,
	"time32[ms]":              arrow.FixedWidthTypes.Time32ms,
	"time64[us]":              arrow.FixedWidthTypes.Time64us,
	"time64[ns]":              arrow.FixedWidthTypes.Time64ns,
	"duration[s]":             arrow.FixedWidthTypes.Duration_s,
	"duration[ms]":            arrow.FixedWidthTypes.Duration_ms,
	"duration[us]":            arrow.FixedWidthTypes.Duration_us,
	"duration[ns]":            arrow.FixedWidthTypes.Duration_ns,
	"month_interval":          arrow.FixedWidthTypes.MonthInterval,
	"day_time_interval":       arrow.FixedWidthTypes.DayTimeInterval,
	"month_day_nano_interval": arrow.FixedWidthTypes.MonthDayNanoInterval,
}

var (
	timeUnits    = map[arrow.TimeUnit]string{arrow.Second: "s", arrow.Millisecond: "ms", arrow.Microsecond: "us", arrow.Nanosecond: "ns"}
	decimalTypes = map[int]arrow.Type{32: arrow.DECIMAL32, 64: arrow.DECIMAL64, 128: arrow.DECIMAL128, 256: arrow.DECIMAL256}
)

const (
	decimalFormat     = "decimal%d(%d, %d)"
	fixedBinaryFormat = "fixed_size_binary[%d]"
)

// DTypeOf returns the dtype of a type without children, and whether Parquet can store it.
func DTypeOf(t arrow.DataType) (DType, bool) {
	switch t := t.(type) {
	case *arrow.StringViewType:
		return String, true
	case *arrow.BinaryViewType:
		return Binary, true
	case *arrow.FixedSizeBinaryType:
		return DType(fmt.Sprintf(fixedBinaryFormat, t.ByteWidth)), t.ByteWidth > 0
	case *arrow.TimestampType:
		if t.TimeZone == "" {
			return DType("timestamp[" + timeUnits[t.Unit] + "]"), true
		}
		return DType("timestamp[" + timeUnits[t.Unit] + ", tz=" + t.TimeZone + "]"), true
	case arrow.DecimalType:
		d := DType(fmt.Sprintf(decimalFormat, t.BitWidth(), t.GetPrecision(), t.GetScale()))
		return d, d.Arrow() != nil
	}
	for name, plain := range plainTypes {
		if arrow.TypeEqual(t, plain) {
			return name, true
		}
	}
	return "", false
}

// Arrow returns the Arrow type of one element. It is nil for Struct, Map and unknown names.
func (d DType) Arrow() arrow.DataType {
	if t, ok := plainTypes[d]; ok {
		return t
	} else if d == JSON {
		return arrow.BinaryTypes.String
	}
	if rest, ok := strings.CutPrefix(string(d), "timestamp["); ok {
		unitName, zone, _ := strings.Cut(strings.TrimSuffix(rest, "]"), ", tz=")
		for unit, name := range timeUnits {
			if name == unitName {
				return &arrow.TimestampType{Unit: unit, TimeZone: zone}
			}
		}
	}
	var size int
	if _, err := fmt.Sscanf(string(d), fixedBinaryFormat, &size); err == nil && size > 0 && size <= math.MaxInt32 {
		return &arrow.FixedSizeBinaryType{ByteWidth: size}
	}
	var precision, scale int32
	if _, err := fmt.Sscanf(string(d), decimalFormat, &size, &precision, &scale); err == nil {
		return decimalType(size, precision, scale)
	}
	return nil
}

// Valid reports whether d is the exact name of an element type. Arrow is more lenient: it ignores trailing text.
func (d DType) Valid() bool {
	name, ok := DTypeOf(d.Arrow())
	return d == JSON || (ok && name == d)
}

func decimalType(bits int, precision, scale int32) arrow.DataType {
	maxPrecision := map[int]int32{32: 9, 64: 18, 128: 38, 256: 76}[bits]
	if precision < 1 || precision > maxPrecision || scale < 0 || scale > precision {
		return nil
	}
	t, _ := arrow.NewDecimalType(decimalTypes[bits], precision, scale) // fails only outside the bounds above
	return t
}

// Width returns the bytes in one element, counting a bool as one. It is 0 if that varies.
func (d DType) Width() int {
	if t, ok := d.Arrow().(arrow.FixedWidthDataType); ok {
		return (t.BitWidth() + 7) / 8
	}
	return 0
}

// IsInteger reports whether d is a signed or unsigned integer.
func (d DType) IsInteger() bool {
	t, ok := plainTypes[d]
	return ok && arrow.IsInteger(t.ID())
}

// IsSigned reports whether d is a signed integer.
func (d DType) IsSigned() bool { return d.IsInteger() && d[0] != 'u' }

// IsFloat reports whether d is a float of any width.
func (d DType) IsFloat() bool { return d == "float16" || d == "float32" || d == "float64" }

// IsNumber reports whether d is an integer or a float.
func (d DType) IsNumber() bool { return d.IsInteger() || d.IsFloat() }

// IsText reports whether d holds UTF-8.
func (d DType) IsText() bool { return d == String || d == "large_string" || d == JSON }

// IsBytes reports whether d is text or binary of any length.
func (d DType) IsBytes() bool { return d.IsText() || d == Binary || d == "large_binary" }

// OffsetWidth returns the bytes in each offset of an Arrow array of text or binary.
func (d DType) OffsetWidth() int {
	if strings.HasPrefix(string(d), "large_") {
		return 8
	}
	return 4
}
