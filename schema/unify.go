package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// Unify returns fields that hold the rows of both a and b: a's, and then those that only b has.
func Unify(a, b []Field) ([]Field, error) { return unifyFields(nil, a, b) }

func unifyFields(parent Path, a, b []Field) (_ []Field, err error) {
	rest := make(map[string]Field, len(b))
	for _, f := range b {
		rest[f.Name] = f
	}
	unified := make([]Field, len(a))
	for i, f := range a {
		other, found := rest[f.Name]
		if delete(rest, f.Name); !found {
			other = Field{DType: Null, Nullable: true}
		}
		if unified[i], err = unify(parent.Child(f.Name), f, other); err != nil {
			return nil, err
		}
	}
	for _, f := range b {
		if _, isNew := rest[f.Name]; isNew {
			f.Nullable = true
			unified = append(unified, f)
		}
	}
	return unified, nil
}

func unify(path Path, a, b Field) (f Field, err error) {
	annotation, err := unifyAnnotations(path, a, b)
	if err != nil {
		return f, err
	}
	// A null fits any type, and a list of nulls fits any list.
	fitsIn := func(a, b Field) bool { return a.DType == Null && len(a.Shape) <= len(b.Shape) }
	switch f = a; {
	case fitsIn(b, a):
	case fitsIn(a, b):
		f, b = b, a
	default:
		if f.DType = Wider(a.DType, b.DType); f.DType == "" || len(a.Shape) != len(b.Shape) {
			return f, fmt.Errorf("column %q is %s in the first and %s in the second", path, a.TypeName(), b.TypeName())
		}
		if a.Classes != nil && b.Classes != nil && !slices.Equal(a.Classes, b.Classes) {
			return f, fmt.Errorf("column %q has the classes %.40q in the first and %.40q in the second", path, strings.Join(a.Classes, ", "), strings.Join(b.Classes, ", "))
		} else if b.Classes == nil {
			f.Classes = nil
		}
		if f.DType != a.DType {
			f.Extension = nil
		}
		f.unifyTokenKeys(a, b)
		if a.Fields != nil {
			f.Fields, err = unifyFields(path, a.Fields, b.Fields)
		}
	}
	f.Nullable, f.Annotation = f.Nullable || b.Nullable, annotation
	f.Shape = slices.Clone(f.Shape)
	for i, n := range b.Shape {
		if f.Shape[i] != n {
			f.Shape[i] = Dynamic
		}
	}
	return f, err
}

// Wider returns a dtype for the values of both a and b, or "". The largest 64-bit values may not fit in it.
func Wider(a, b DType) DType {
	if b.Width() > a.Width() || b == "large_"+a {
		a, b = b, a
	}
	switch {
	case a == b, a == "large_"+b, a.IsFloat() && b.IsFloat():
		return a
	case a.IsInteger() && b.IsInteger():
		if a.IsSigned() == b.IsSigned() || (a.IsSigned() && a.Width() > b.Width()) {
			return a
		}
		return DType(fmt.Sprint("int", min(16*a.Width(), 64)))
	case a.IsNumber() && b.IsNumber():
		return Float64
	}
	wider, _ := DTypeOf(widerType(a.Arrow(), b.Arrow()))
	return wider
}

func widerType(a, b arrow.DataType) arrow.DataType {
	switch a := a.(type) {
	case *arrow.TimestampType:
		if b, ok := b.(*arrow.TimestampType); ok && (a.TimeZone == "") == (b.TimeZone == "") {
			wider := &arrow.TimestampType{Unit: max(a.Unit, b.Unit), TimeZone: a.TimeZone}
			if a.TimeZone != b.TimeZone {
				wider.TimeZone = "UTC"
			}
			return wider
		}
	case *arrow.DurationType:
		if b, ok := b.(*arrow.DurationType); ok {
			return &arrow.DurationType{Unit: max(a.Unit, b.Unit)}
		}
	case arrow.DecimalType:
		if b, ok := b.(arrow.DecimalType); ok {
			scale := max(a.GetScale(), b.GetScale())
			precision := scale + max(a.GetPrecision()-a.GetScale(), b.GetPrecision()-b.GetScale())
			return cmp.Or(decimalType(a.BitWidth(), precision, scale), decimalType(128, precision, scale), decimalType(256, precision, scale))
		}
	}
	return nil
}

// Converts reports whether one dtype can be converted to another. Single values may still not fit.
func Converts(from, to DType) bool {
	return from == Null || (from == Bool && to.IsNumber()) || (from.IsBytes() && to.IsBytes() && to != JSON) || Wider(from, to) != ""
}
