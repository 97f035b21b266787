package tensor

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
)

// reader returns a function that copies one element of t.
func reader[T any](t Tensor) (func(slot int) T, error) {
	elements, ok := t.elements().(interface{ Value(int) T })
	if !ok {
		remedy := "it has no values"
		if method, ok := reflect.TypeOf(t.elements()).MethodByName("Value"); ok {
			remedy = "ask for " + method.Type.Out(0).String()
		} else if structs, _ := t.members(); structs != nil {
			remedy = "take one of its fields with Field"
		}
		return nil, errorf(ErrType, "a tensor of %s cannot be read as %s; %s", t.DType(), reflect.TypeFor[T](), remedy)
	}
	switch read := any(elements.Value).(type) {
	case func(int) string:
		return any(func(slot int) string { return strings.Clone(read(slot)) }).(func(int) T), nil
	case func(int) []byte:
		return any(func(slot int) []byte { return bytes.Clone(read(slot)) }).(func(int) T), nil
	}
	return elements.Value, nil
}

// Values returns all elements in row-major order, with ragged rows end to end. For numbers and
// times that is the column's own memory; bools, text and bytes are copied.
//
// T is the type that Arrow reads the elements as: float32 for "float32", float16.Num, bool, string,
// []byte, arrow.Timestamp and so on. Any other fails with ErrType. A null fails with ErrNull: see Filled.
func Values[T any](t Tensor) ([]T, error) {
	read, err := reader[T](t)
	if err != nil {
		return nil, err
	}
	if t.hasNull() {
		return nil, errorf(ErrNull, "the tensor holds a null; test its Rows with IsNull, or give null elements a value with Filled")
	}
	lo, hi := t.span()
	if flat, ok := t.elements().(interface{ Values() []T }); ok {
		return flat.Values()[lo:hi:hi], nil
	}
	values := make([]T, hi-lo)
	for i := range values {
		values[i] = read(lo + i)
	}
	return values, nil
}

// Copy is Values, but its result never shares memory with the column.
func Copy[T any](t Tensor) ([]T, error) {
	values, err := Values[T](t)
	if _, shared := t.elements().(interface{ Values() []T }); shared {
		values = slices.Clone(values)
	}
	return values, err
}

// Filled is Copy, but puts fill in the place of each null element. It returns Size elements.
// A null ragged row has none, as an empty one does, so take the rows' lengths from Rows.
func Filled[T any](t Tensor, fill T) ([]T, error) {
	read, err := reader[T](t)
	if err != nil {
		return nil, err
	}
	if !t.hasNull() {
		return Copy[T](t)
	}
	values := make([]T, 0, t.Size())
	var add func(Tensor)
	add = func(t Tensor) {
		switch {
		case t.isArray:
			for i := range t.Len() {
				add(t.row(i))
			}
		case t.valid:
			values = append(values, read(t.lo))
		default:
			values = append(values, fill)
		}
	}
	add(t)
	return values, nil
}

// Item returns one element, given an index for each dimension. Its errors are those of At and Values.
func Item[T any](t Tensor, index ...int) (value T, _ error) {
	read, err := reader[T](t)
	if err != nil {
		return value, err
	}
	if len(index) < t.Rank() {
		return value, errorf(ErrIndex, "the index %v is too short for an element of the shape %s", index, t.Shape())
	}
	if t, err = t.At(index...); err != nil {
		return value, err
	}
	if !t.valid {
		return value, errorf(ErrNull, "the element at %v is null; test it with IsNull", index)
	}
	return read(t.lo), nil
}

func (t Tensor) hasNull() bool {
	if !t.valid {
		return true
	}
	for i, lo, hi := 0, t.lo, t.hi; i < t.Rank(); i++ {
		l := &t.levels[i]
		for slot := lo; slot < hi && l.nulls != nil; slot++ {
			if l.isNull(slot) {
				return true
			}
		}
		if l.elements == nil {
			lo, hi = l.inside(lo, hi)
		}
	}
	return false
}
