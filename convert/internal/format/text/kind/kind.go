// Package kind names the kinds of value that text can hold, and finds the type for a set of them.
package kind

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// Set is the kinds of one value, or of all the values of a column.
type Set uint32

// The kinds. Saved surveys hold these bits, so their order is fixed.
const (
	Bool Set = 1 << iota

	Integer
	Negative // an integer below zero
	Unsigned // an integer that only uint64 holds
	Inexact  // an integer that float64 would round
	Float
	NaN
	Point      // a number only if the decimal mark is a point: 1.5 or 1,234,567
	Comma      // a number only if it is a comma: 1,5 or 1.234,5
	MaybePoint // 1.234
	MaybeComma // 1,234
	Dotted     // 1.234.567, which may be a version or an address
	Spaced     // 1 234, which may be two numbers

	Date
	LocalTime
	ZonedTime
	Nanos       // a time with digits beyond microseconds
	Far         // a date outside the range of timestamp[ns]
	DayFirst    // 31/01/2024
	MonthFirst  // 01/31/2024
	EitherFirst // 01/02/2024

	Empty
	NullWord
	Code // 007 or +44
	Text
	List
	Elided // an array that NumPy has shortened with ...
	Object
	JSON // objects that no one struct holds

	Marks   = Point | Comma | MaybePoint | MaybeComma | Dotted | Spaced
	Numbers = Integer | Negative | Unsigned | Inexact | Float | NaN | Marks
	Orders  = DayFirst | MonthFirst | EitherFirst
	Times   = Date | LocalTime | ZonedTime | Nanos | Far | Orders
	Typed   = Bool | Numbers&^NaN | Times | List
	Nulls   = Empty | NullWord
)

// Has reports whether k has any of the kinds.
func (k Set) Has(kinds Set) bool { return k&kinds != 0 }

// Only reports whether k has no other kinds.
func (k Set) Only(kinds Set) bool { return k&^kinds == 0 }

// WithPoint returns a number's kind, given that the decimal mark is a point.
func (k Set) WithPoint() Set {
	if k.Has(Point | MaybePoint) {
		return Float
	}
	return k
}

// Type returns the first type that holds every value exactly, or else string.
func (k Set) Type() arrow.DataType {
	if k.Only(Empty) {
		return arrow.Null
	}
	if k &^= Nulls; !k.Only(Numbers) || k.Has(Inexact) { // pandas writes a null as NaN in any column
		k &^= NaN
	}
	unit, extra := arrow.Microsecond, Far
	if k.Has(Nanos) {
		unit, extra = arrow.Nanosecond, Nanos
	}
	switch {
	case k == 0:
	case k == Bool:
		return arrow.FixedWidthTypes.Boolean
	case k.Only(Integer | Negative | Inexact):
		return arrow.PrimitiveTypes.Int64
	case k.Only(Integer | Unsigned | Inexact):
		return arrow.PrimitiveTypes.Uint64
	case k.Only(Integer | Negative | Unsigned | Float | NaN):
		return arrow.PrimitiveTypes.Float64
	case k.Only(Date | Far):
		return arrow.FixedWidthTypes.Date32
	case k.Only(Date | LocalTime | extra):
		return &arrow.TimestampType{Unit: unit}
	case k.Only(ZonedTime | extra):
		return &arrow.TimestampType{Unit: unit, TimeZone: "UTC"}
	}
	return arrow.BinaryTypes.String
}

// Declare returns the option that gives a column a type, for use in an error.
func Declare(column string, t schema.DType) fault.Text {
	return fault.Option("types", map[string]schema.DType{column: t})
}
