// Package tensor views a served Arrow column as an array of any rank, without copying it.
// Package client has the same names, so most programs need not import this one.
package tensor

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/suggest"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// Test for these with errors.Is.
var (
	ErrType  = errors.New("wrong element type")
	ErrNull  = errors.New("null value")
	ErrIndex = errors.New("index out of range")
)

// errorf formats an error that matches sentinel, and leaves the sentinel's own words out.
func errorf(sentinel error, format string, args ...any) error {
	return fmt.Errorf("%w%.0w", fmt.Errorf(format, args...), sentinel)
}

// Tensor views a column, or a part of one, as an array of any rank. It copies nothing, and is
// valid as long as the column is. Its rows may be ragged, and any of them may be null.
//
// Values, Copy, Filled and Item read its elements. The zero Tensor is a null scalar.
type Tensor struct {
	levels  []level // one for each dimension; a scalar keeps its parent's level
	lo, hi  int     // the slots of levels[0] that it covers
	isArray bool    // false for a scalar
	valid   bool
}

// New views a column, such as one from a stock Flight client. Lists and fixed-shape tensors
// become dimensions. Encodings that the server never sends, such as dictionaries, fail with
// ErrType. The caller keeps the column from being released.
func New(field arrow.Field, column arrow.Array) (Tensor, error) {
	if column == nil || !arrow.TypeEqual(field.Type, column.DataType()) {
		return Tensor{}, errorf(ErrType, "column %q does not hold its field's type, %v", field.Name, field.Type)
	}
	levels, err := levelsOf(field, column, nil)
	if err != nil {
		return Tensor{}, fmt.Errorf("column %q: %w", field.Name, err)
	}
	t := Tensor{levels: levels, hi: column.Len(), isArray: true, valid: true}
	if _, padded := field.Metadata.GetValue(protocol.PaddedKey); padded {
		t, _ = t.Rectangular()
	}
	return t, nil
}

// OfBatch views the column of a batch that has this name.
func OfBatch(batch arrow.RecordBatch, column string) (Tensor, error) {
	fields := batch.Schema().FieldIndices(column)
	if len(fields) == 0 {
		return Tensor{}, notFound("column", column, batch.Schema().Fields())
	}
	return New(batch.Schema().Field(fields[0]), batch.Column(fields[0]))
}

func notFound(kind, name string, fields []arrow.Field) error {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	return fault.NotFound.Errorf("unknown %s %q; %s", kind, name, suggest.Among(name, kind+"s", names))
}

func (t Tensor) elements() arrow.Array {
	if t.levels == nil {
		return array.NewNull(0)
	}
	return t.levels[len(t.levels)-1].elements
}

func (t Tensor) isJSON() bool { return t.levels != nil && t.levels[len(t.levels)-1].isJSON }

// DType names the type of the elements as a Description does, such as "float32" or "string".
func (t Tensor) DType() string {
	if t.isJSON() {
		return string(schema.JSON)
	}
	kind := t.elements().DataType()
	fields, err := schema.FromArrow(arrow.NewSchema([]arrow.Field{{Type: kind}}, nil))
	if err != nil {
		return kind.String()
	}
	return string(fields[0].DType)
}

// Rank returns the number of dimensions.
func (t Tensor) Rank() int {
	if !t.isArray {
		return 0
	}
	return len(t.levels)
}

// Shape returns the size of each dimension. It is Dynamic where the column's type lets rows
// differ, even if this tensor's rows agree: see Rectangular. A padded column has the sizes of its batch.
func (t Tensor) Shape() schema.Shape {
	if !t.isArray {
		return schema.Shape{}
	}
	shape := schema.Shape{t.Len()}
	for _, l := range t.levels[:len(t.levels)-1] {
		shape = append(shape, l.size)
	}
	return shape
}

// Rectangular returns a view in which each dynamic dimension has a size, if all rows agree on one. It
// reports whether they agree on all of them. A dimension inside only empty rows has the size 0.
func (t Tensor) Rectangular() (Tensor, bool) {
	t.levels = slices.Clone(t.levels)
	for i, lo, hi := 0, t.lo, t.hi; i < t.Rank()-1; i++ {
		l := &t.levels[i]
		start, end := l.inside(lo, hi)
		if l.size == schema.Dynamic {
			l.size = (end - start) / max(hi-lo, 1)
			for slot := lo; slot < hi && l.size != schema.Dynamic; slot++ {
				if from, to := l.inside(slot, slot+1); to-from != l.size || l.isNull(slot) {
					l.size = schema.Dynamic
				}
			}
		}
		lo, hi = start, end
	}
	return t, t.Shape().Static()
}

// Len returns the size of the first dimension. For a scalar it is 0.
func (t Tensor) Len() int {
	if !t.isArray {
		return 0
	}
	return t.hi - t.lo
}

// Size returns the number of elements, null or not. A null row has none, unless its size is static.
func (t Tensor) Size() (size int) {
	exact, nulls := true, !t.valid
	for _, l := range t.levels {
		nulls = nulls || l.nulls != nil
		exact = exact && (!nulls || l.ragged == nil)
	}
	if exact {
		lo, hi := t.span()
		return hi - lo
	}
	for i := range t.Len() { // Arrow lets a null list cover elements
		size += t.row(i).Size()
	}
	return size
}

// span returns the slots of the last level that t covers.
func (t Tensor) span() (lo, hi int) {
	if t.levels == nil {
		return 0, 1
	}
	lo, hi = t.lo, t.hi
	for i := range len(t.levels) - 1 {
		lo, hi = t.levels[i].inside(lo, hi)
	}
	return lo, hi
}

// IsNull reports whether the tensor is null as a whole.
func (t Tensor) IsNull() bool { return !t.valid }

func (t Tensor) row(i int) Tensor {
	l, slot := &t.levels[0], t.lo+i
	row := Tensor{levels: t.levels, lo: slot, hi: slot + 1, valid: t.valid && !l.isNull(slot)}
	if len(t.levels) > 1 {
		row.levels, row.isArray = t.levels[1:], true
		if row.lo, row.hi = l.inside(slot, slot+1); !row.valid && l.ragged != nil {
			row.hi = row.lo
		}
	}
	return row
}

// At indexes the first dimensions, as t[i, j] does in NumPy. A negative index counts from the end.
// All that lies inside a null is null.
func (t Tensor) At(index ...int) (Tensor, error) {
	if len(index) > t.Rank() {
		return Tensor{}, errorf(ErrIndex, "the index %v is too long for the shape %s", index, t.Shape())
	}
	for axis, i := range index {
		if i < -t.Len() || i >= t.Len() {
			return Tensor{}, errorf(ErrIndex, "index %d is out of range for axis %d, of size %d", i, axis, t.Len())
		}
		t = t.row((i + t.Len()) % t.Len())
	}
	return t, nil
}

// Slice returns the rows from lo up to hi.
func (t Tensor) Slice(lo, hi int) (Tensor, error) {
	if !t.isArray || lo < 0 || hi < lo || hi > t.Len() {
		return Tensor{}, errorf(ErrIndex, "the rows from %d up to %d are out of range for the shape %s", lo, hi, t.Shape())
	}
	t.lo, t.hi = t.lo+lo, t.lo+hi
	return t, nil
}

// Rows ranges over the first dimension. Each row of a ragged tensor has its own length.
func (t Tensor) Rows() iter.Seq2[int, Tensor] {
	return func(yield func(int, Tensor) bool) {
		for i := range t.Len() {
			if !yield(i, t.row(i)) {
				return
			}
		}
	}
}

// Field views one field of a tensor of structs, with the field's dimensions after t's own. A map
// has the fields "key" and "value", each with a dynamic dimension for the entries.
func (t Tensor) Field(name string) (Tensor, error) {
	structs, fields := t.members()
	if structs == nil {
		return Tensor{}, errorf(ErrType, "a tensor of %s has no field %q", t.DType(), name)
	}
	i := slices.IndexFunc(fields, func(f arrow.Field) bool { return f.Name == name })
	if i < 0 {
		return Tensor{}, notFound("field", name, fields)
	}

	last := t.levels[len(t.levels)-1]
	levels, around := slices.Clone(t.levels[:len(t.levels)-1]), last.nulls
	if entries, isMap := last.elements.(*array.Map); isMap {
		levels, around = append(levels, level{nulls: around, size: schema.Dynamic, ragged: entries}), nil
	}
	inner, err := levelsOf(fields[i], structs.Field(i), around)
	if err != nil {
		return Tensor{}, fmt.Errorf("field %q: %w", name, err)
	}
	if t.levels = slices.Concat(levels, inner); !t.isArray {
		return t.row(0), nil // t was one slot of what is now its first level
	}
	return t, nil
}

// members returns the array of t's structs or map entries, and their fields. For other elements it returns nil.
func (t Tensor) members() (*array.Struct, []arrow.Field) {
	switch elements := t.elements().(type) {
	case *array.Struct:
		return elements, elements.DataType().(*arrow.StructType).Fields()
	case *array.Map:
		entries := elements.ListValues().(*array.Struct)
		fields := entries.DataType().(*arrow.StructType).Fields()
		fields[0].Name, fields[1].Name = "key", "value"
		return entries, fields
	}
	return nil, nil
}
