package source

import (
	"math/bits"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// kinds is the set of things that a column of text has been seen to hold.
type kinds uint16

const (
	kindBool kinds = 1 << iota
	kindInteger
	kindNegative // an integer below zero
	kindUnsigned // an integer that only uint64 holds
	kindInexact  // an integer that float64 would round
	kindFloat
	kindDate
	kindLocalTime
	kindZonedTime
	kindNanos // a time with digits beyond microseconds
	kindNullWord
	kindText
	kindList
	kindObject

	numberKinds = kindInteger | kindNegative | kindUnsigned | kindInexact | kindFloat
)

// guess is what the values of a column have shown of its type. A row is a guess too: an object.
type guess struct {
	Kinds   kinds             `json:",omitzero"`
	Element *guess            `json:",omitzero"` // of a list
	Names   []string          `json:",omitzero"`
	Members map[string]*guess `json:",omitzero"` // of an object
}

func (g *guess) elements() *guess {
	if g.Element == nil {
		g.Element = &guess{}
	}
	return g.Element
}

func (g *guess) member(name string) *guess {
	if g.Members[name] == nil {
		if g.Members == nil {
			g.Members = make(map[string]*guess)
		}
		g.Names, g.Members[name] = append(g.Names, name), &guess{}
	}
	return g.Members[name]
}

func (g *guess) merge(other *guess) {
	g.Kinds |= other.Kinds
	if other.Element != nil {
		g.elements().merge(other.Element)
	}
	for _, name := range other.Names {
		g.member(name).merge(other.Members[name])
	}
}

func (g *guess) fields(names []string) []arrow.Field {
	fields := make([]arrow.Field, len(names))
	for i, name := range names {
		fields[i] = arrow.Field{Name: name, Type: g.member(name).dataType(), Nullable: true}
	}
	return fields
}

// dataType returns the type that holds every value exactly. Text is the last resort.
func (g *guess) dataType() arrow.DataType {
	k := g.Kinds &^ kindNullWord
	only := func(allowed kinds) bool { return k != 0 && k&^allowed == 0 }
	unit := arrow.Microsecond
	if k&kindNanos != 0 {
		unit = arrow.Nanosecond
	}
	switch {
	case g.Kinds == 0:
		return arrow.Null
	case only(kindList):
		return arrow.ListOf(g.elements().dataType())
	case only(kindObject):
		return arrow.StructOf(g.fields(g.Names)...)
	case only(kindBool):
		return arrow.FixedWidthTypes.Boolean
	case only(kindInteger | kindNegative | kindInexact):
		return arrow.PrimitiveTypes.Int64
	case only(kindInteger | kindUnsigned | kindInexact):
		return arrow.PrimitiveTypes.Uint64
	case only(numberKinds &^ kindInexact):
		return arrow.PrimitiveTypes.Float64
	case only(kindDate):
		return arrow.FixedWidthTypes.Date32
	case only(kindDate | kindLocalTime | kindNanos):
		return &arrow.TimestampType{Unit: unit}
	case only(kindZonedTime | kindNanos):
		return &arrow.TimestampType{Unit: unit, TimeZone: "UTC"}
	}
	return arrow.BinaryTypes.String
}

// numberKind returns 0 if s is not a number. Codes such as 007 and +4420 are not.
func numberKind(s string) kinds {
	digits, negative := strings.CutPrefix(s, "-")
	if digits == "" || (len(digits) > 1 && digits[0] == '0' && isDigit(digits[1])) {
		return 0
	}
	integer := true
	for i := range len(digits) {
		switch c := digits[i]; {
		case c == 'x' || c == 'X' || c == '_': // Go's own spellings
			return 0
		case !isDigit(c) && (i > 0 || c != '+'):
			integer = false
		}
	}
	if !integer {
		if _, err := strconv.ParseFloat(s, 64); err != nil {
			return 0
		}
		return kindFloat
	}
	if digits[0] == '+' {
		return 0
	}
	k := kindInteger
	n, err := strconv.ParseUint(digits, 10, 64)
	switch {
	case err != nil, negative && n > 1<<63:
		return kindFloat | kindInexact
	case negative:
		k |= kindNegative
	case n >= 1<<63:
		k |= kindUnsigned
	}
	if bits.Len64(n)-bits.TrailingZeros64(n) > 53 {
		k |= kindInexact
	}
	return k
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// appendNumber reports whether b is a builder of numbers, and s one of its values.
func appendNumber(b array.Builder, s string) bool {
	switch b := b.(type) {
	case *array.Int64Builder:
		n, err := strconv.ParseInt(s, 10, 64)
		b.Append(n)
		return err == nil
	case *array.Uint64Builder:
		n, err := strconv.ParseUint(s, 10, 64)
		b.Append(n)
		return err == nil
	case *array.Float64Builder:
		n, err := strconv.ParseFloat(s, 64)
		b.Append(n)
		return err == nil
	}
	return false
}
