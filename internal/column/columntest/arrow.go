package columntest

import (
	"math/rand/v2"
	"reflect"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/schema"
)

// Record returns the rows as plain Arrow arrays, whose types depend only on the fields.
func (t Table) Record() arrow.RecordBatch { return t.EncodedRecord(nil) }

// EncodedRecord returns the rows in random encodings: dictionaries, runs, views, every kind of
// list, slices of longer arrays, and leftover values under nulls.
func (t Table) EncodedRecord(r *rand.Rand) arrow.RecordBatch {
	fields, arrays := encoder{r}.members(t.Fields, t.Columns)
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(t.Rows()))
}

// encoder builds arrays. If r is nil, it always chooses the plain encoding.
type encoder struct{ r *rand.Rand }

func (e encoder) sometimes() bool { return e.r != nil && e.r.IntN(4) == 0 }

func (e encoder) members(fields []schema.Field, columns [][]any) (declared []arrow.Field, arrays []arrow.Array) {
	for i, f := range fields {
		a := e.array(f, columns[i])
		declared, arrays = append(declared, arrow.Field{Name: f.Name, Type: a.DataType(), Nullable: f.Nullable}), append(arrays, a)
	}
	return declared, arrays
}

func (e encoder) array(f schema.Field, values []any) arrow.Array {
	switch {
	case len(values) > 0 && e.sometimes():
		skipped := 1 + e.r.IntN(min(len(values), 9))
		longer := e.array(f, slices.Concat(values[len(values)-skipped:], values))
		return array.NewSlice(longer, int64(skipped), int64(longer.Len()))
	case len(f.Shape) > 0:
		f.Shape = f.Shape[1:]
		return e.lists(f, values)
	case f.DType == schema.Map:
		offsets, entries := flatten[int32](values)
		structs := e.structs(f.Fields, entries)
		members := structs.DataType().(*arrow.StructType).Fields()
		return newArray(arrow.MapOfFields(members[0], members[1]), values, [][]byte{offsets}, structs)
	case f.DType == schema.Struct:
		return e.structs(f.Fields, values)
	case f.DType == schema.Null:
		return array.NewNull(len(values))
	case e.sometimes():
		return e.dictionary(f.DType, values)
	}
	if e.sometimes() {
		return e.runs(f.DType, values)
	}
	return e.elements(f.DType, values)
}

// withLeftovers sometimes replaces a null by the value before it. The caller still marks it as null.
func (e encoder) withLeftovers(values []any) []any {
	values = slices.Clone(values)
	for i := 1; i < len(values); i++ {
		if values[i] == nil && e.sometimes() {
			values[i] = values[i-1]
		}
	}
	return values
}

func (e encoder) lists(element schema.Field, values []any) arrow.Array {
	stored := e.withLeftovers(values)
	switch length, large := commonLength(values), e.sometimes(); {
	case length > 0 && e.sometimes():
		var flat []any
		for _, value := range stored {
			list, _ := value.([]any)
			flat = append(append(flat, list...), make([]any, length-len(list))...)
		}
		elements := e.array(element, flat)
		return newArray(arrow.FixedSizeListOf(int32(length), elements.DataType()), values, nil, elements)
	case e.sometimes():
		var flat []any
		offsets, sizes := make([]int32, len(stored)), make([]int32, len(stored))
		for _, i := range e.r.Perm(len(stored)) {
			list, _ := stored[i].([]any)
			offsets[i], sizes[i], flat = int32(len(flat)), int32(len(list)), append(flat, list...)
		}
		elements := e.array(element, flat)
		return newArray(arrow.ListViewOf(elements.DataType()), values, [][]byte{arrow.GetBytes(offsets), arrow.GetBytes(sizes)}, elements)
	case large:
		offsets, flat := flatten[int64](stored)
		elements := e.array(element, flat)
		return newArray(arrow.LargeListOf(elements.DataType()), values, [][]byte{offsets}, elements)
	}
	offsets, flat := flatten[int32](stored)
	elements := e.array(element, flat)
	return newArray(arrow.ListOf(elements.DataType()), values, [][]byte{offsets}, elements)
}

// commonLength returns the length that all the lists have, or 0.
func commonLength(values []any) int {
	var lengths []int
	for _, value := range values {
		if list, ok := value.([]any); ok {
			lengths = append(lengths, len(list))
		}
	}
	if len(slices.Compact(lengths)) != 1 {
		return 0
	}
	return lengths[0]
}

func flatten[Offset int32 | int64](lists []any) (offsets []byte, flat []any) {
	ends := []Offset{0}
	for _, value := range lists {
		list, _ := value.([]any)
		flat = append(flat, list...)
		ends = append(ends, Offset(len(flat)))
	}
	return arrow.GetBytes(ends), flat
}

func (e encoder) structs(fields []schema.Field, values []any) arrow.Array {
	columns := make([][]any, len(fields))
	for _, value := range e.withLeftovers(values) {
		members, ok := value.([]any)
		if !ok {
			members = make([]any, len(fields))
		}
		for i, member := range members {
			columns[i] = append(columns[i], member)
		}
	}
	declared, arrays := e.members(fields, columns)
	return newArray(arrow.StructOf(declared...), values, nil, arrays...)
}

// dictionary puts some nulls among the indexes, and the others among the values.
func (e encoder) dictionary(dtype schema.DType, values []any) arrow.Array {
	shuffled, indexes := make([]any, len(values)), make([]any, len(values))
	for i, j := range e.r.Perm(len(values)) {
		if shuffled[j] = values[i]; values[i] != nil || e.sometimes() {
			indexes[i] = arrow.GetBytes([]int32{int32(j)})
		}
	}
	dictionary := e.elements(dtype, shuffled)
	t := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: dictionary.DataType()}
	return array.NewDictionaryArray(t, e.elements(schema.Int32, indexes), dictionary)
}

func (e encoder) runs(dtype schema.DType, values []any) arrow.Array {
	var ends, distinct []any
	for i, value := range values {
		if i+1 == len(values) || !reflect.DeepEqual(value, values[i+1]) {
			ends, distinct = append(ends, arrow.GetBytes([]int32{int32(i + 1)})), append(distinct, value)
		}
	}
	return array.NewRunEndEncodedArray(e.elements(schema.Int32, ends), e.elements(dtype, distinct), len(values), 0)
}

func (e encoder) elements(dtype schema.DType, values []any) arrow.Array {
	t := dtype.Arrow()
	if dtype == schema.String && e.sometimes() {
		t = arrow.BinaryTypes.StringView
	}
	if dtype.IsBytes() || dtype == schema.Bool {
		b := array.NewBuilder(memory.DefaultAllocator, t)
		for _, value := range values {
			switch value, ok := value.([]byte); {
			case !ok:
				b.AppendNull()
			case dtype == schema.Bool:
				b.(*array.BooleanBuilder).Append(value[0] == 1)
			default:
				b.(interface{ AppendString(string) }).AppendString(string(value))
			}
		}
		return b.NewArray()
	}
	width := dtype.Width()
	data := make([]byte, width*len(values))
	for i, value := range e.withLeftovers(values) {
		element, _ := value.([]byte)
		copy(data[i*width:], element)
	}
	return newArray(t, values, [][]byte{data})
}

// newArray makes the validity bitmap from values, and puts it before the other buffers.
func newArray(t arrow.DataType, values []any, data [][]byte, children ...arrow.Array) arrow.Array {
	validity, nulls := make([]byte, (len(values)+7)/8), 0
	for i, value := range values {
		if bitutil.SetBitTo(validity, i, value != nil); value == nil {
			nulls++
		}
	}
	buffers := []*memory.Buffer{memory.NewBufferBytes(validity)}
	for _, bytes := range data {
		buffers = append(buffers, memory.NewBufferBytes(bytes))
	}
	var childData []arrow.ArrayData
	for _, child := range children {
		childData = append(childData, child.Data())
	}
	return array.MakeFromData(array.NewData(t, len(values), buffers, childData, nulls, 0))
}

// FromArrow returns the values of a served array, as the Arrow library reads them.
// A tensor becomes nested lists of the field's shape.
func FromArrow(f schema.Field, a arrow.Array) []any {
	values := make([]any, a.Len())
	for i := range values {
		values[i] = arrowValue(f, a, i)
	}
	return values
}

func arrowValue(f schema.Field, a arrow.Array, i int) any {
	if a.IsNull(i) || a.DataType().ID() == arrow.NULL {
		return nil
	}
	switch a := a.(type) {
	case array.ExtensionArray:
		return arrowValue(f, a.Storage(), i)
	case array.ListLike:
		lo, hi := a.ValueOffsets(i)
		list := []any{}
		for j := lo; j < hi; j++ {
			list = append(list, arrowValue(f, a.ListValues(), int(j)))
		}
		if f.Tensor {
			return nest(list, f.Shape)
		}
		return list
	case *array.Struct:
		members := make([]any, a.NumField())
		for j := range members {
			members[j] = arrowValue(f.Fields[j], a.Field(j), i)
		}
		return members
	case *array.Boolean:
		if a.Value(i) {
			return []byte{1}
		}
		return []byte{0}
	case interface{ Value(int) string }:
		return []byte(a.Value(i))
	case interface{ Value(int) []byte }:
		return append([]byte{}, a.Value(i)...)
	}
	width := a.DataType().(arrow.FixedWidthDataType).BitWidth() / 8
	return slices.Clone(a.Data().Buffers()[1].Bytes()[(a.Data().Offset()+i)*width:][:width])
}

func nest(flat []any, shape schema.Shape) []any {
	if len(shape) == 1 {
		return flat
	}
	list, step := make([]any, shape[0]), schema.Size(shape[1:])
	for i := range list {
		list[i] = nest(flat[i*step:][:step], shape[1:])
	}
	return list
}
