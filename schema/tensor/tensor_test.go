package tensor_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"pgregory.net/rapid"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	_ "github.com/flightsrv/flightsrv/internal/seeded"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema/tensor"
)

var (
	i32, f32, f64 = arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Float32, arrow.PrimitiveTypes.Float64
	text          = arrow.BinaryTypes.String
)

func column(kind arrow.DataType, rows string) arrow.Array {
	a, _, err := array.FromJSON(memory.DefaultAllocator, kind, strings.NewReader(rows))
	return must.Get(a, err)
}

func view(kind arrow.DataType, rows string) tensor.Tensor {
	return must.Get(tensor.New(arrow.Field{Type: kind}, column(kind, rows)))
}

func tensorField(kind arrow.DataType, metadata string) arrow.Field {
	return arrow.Field{Type: kind, Metadata: arrow.MetadataFrom(map[string]string{
		ipc.ExtensionTypeKeyName: "arrow.fixed_shape_tensor", ipc.ExtensionMetadataKeyName: metadata,
	})}
}

// counting returns a fixed-shape tensor of 0, 1, 2 and so on.
func counting(rows int, shape ...int) tensor.Tensor {
	size := 1
	for _, n := range shape {
		size *= n
	}
	values := make([]int32, rows*size)
	for i := range values {
		values[i] = int32(i)
	}
	flat := array.NewData(i32, len(values), []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(values))}, nil, 0, 0)
	kind := arrow.FixedSizeListOf(int32(size), i32)
	lists := array.MakeFromData(array.NewData(kind, rows, []*memory.Buffer{nil}, []arrow.ArrayData{flat}, 0, 0))
	return must.Get(tensor.New(tensorField(kind, `{"shape":`+protocol.Shape(shape).JSON()+`}`), lists))
}

// draw returns a row as nested slices, and what Filled should make of it with -1.
func draw(t *rapid.T, shape protocol.Shape, nulls, inNull bool) (row any, filled []int32, hasNull bool) {
	null := inNull || nulls && rapid.IntRange(0, 4).Draw(t, "null") == 4
	if len(shape) == 0 {
		if null {
			return nil, []int32{-1}, true
		}
		n := rapid.Int32Range(0, 99).Draw(t, "value")
		return n, []int32{n}, false
	}
	length := shape[0]
	if length == protocol.Dynamic && !null {
		length = rapid.IntRange(0, 3).Draw(t, "length")
	}
	rows := []any{}
	for range length {
		inner, values, innerNull := draw(t, shape[1:], nulls, null)
		rows, filled, hasNull = append(rows, inner), append(filled, values...), hasNull || innerNull
	}
	if null {
		return nil, filled, true
	}
	return rows, filled, hasNull
}

func TestATensorIsItsRows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shape := rapid.SliceOfN(rapid.SampledFrom([]int{protocol.Dynamic, 1, 2, 3}), 0, 3).Draw(t, "shape")
		kind := i32
		for _, n := range slices.Backward(shape) {
			switch {
			case n != protocol.Dynamic:
				kind = arrow.FixedSizeListOf(int32(n), kind)
			case rapid.Bool().Draw(t, "large"):
				kind = arrow.LargeListOf(kind)
			default:
				kind = arrow.ListOf(kind)
			}
		}
		nulls, skipped := rapid.Bool().Draw(t, "nulls"), rapid.IntRange(0, 2).Draw(t, "skipped")
		rows, want, wantNull := []any{}, []int32{}, false
		for i := range skipped + rapid.IntRange(0, 4).Draw(t, "rows") {
			row, filled, hasNull := draw(t, shape, nulls, false)
			if rows = append(rows, row); i >= skipped {
				want, wantNull = append(want, filled...), wantNull || hasNull
			}
		}
		whole := column(kind, string(must.Get(json.Marshal(rows))))
		sliced := must.Get(tensor.New(arrow.Field{Type: kind}, array.NewSlice(whole, int64(skipped), int64(len(rows)))))
		for _, got := range []tensor.Tensor{sliced, must.Get(must.Get(tensor.New(arrow.Field{Type: kind}, whole)).Slice(skipped, len(rows)))} {
			values, err := tensor.Values[int32](got)
			switch {
			case string(must.Get(json.Marshal(got))) != string(must.Get(json.Marshal(rows[skipped:]))):
				t.Fatalf("its rows are %s", must.Get(json.Marshal(got)))
			case !slices.Equal(got.Shape(), append([]int{len(rows) - skipped}, shape...)), got.Size() != len(want):
				t.Fatalf("%s has the size %d", got, got.Size())
			case !slices.Equal(must.Get(tensor.Filled[int32](got, -1)), want):
				t.Fatalf("%s is not filled as %v", got, want)
			case errors.Is(err, tensor.ErrNull) != wantNull, !wantNull && !slices.Equal(values, want):
				t.Fatalf("%s has the values %v, %v", got, values, err)
			}
		}
	})
}

func TestIndexing(t *testing.T) {
	x := counting(4, 2, 3)
	if got := must.Get(tensor.Item[int32](x, 2, 1, -1)); got != 17 {
		t.Errorf("x[2, 1, -1] is %d", got)
	}
	kind := arrow.FixedSizeListOf(4, i32)
	sliced := must.Get(tensor.New(tensorField(kind, `{"shape":[2,2]}`), array.NewSlice(column(kind, `[[0,1,2,3],null,[4,5,6,7]]`), 1, 3)))
	if got := string(must.Get(json.Marshal(sliced))); got != `[null,[[4,5],[6,7]]]` || !must.Get(sliced.At(0, 1, 1)).IsNull() {
		t.Errorf("a slice of a column is %s", got)
	}
	ragged := view(arrow.ListOf(arrow.ListOf(i32)), `[[[1,2],[3,4]],[[5],[6,7]]]`)
	for _, c := range []struct {
		view tensor.Tensor
		want string
	}{{ragged, "(2, 2, None) false"}, {must.Get(ragged.At(0)), "(2, 2) true"}, {must.Get(ragged.At(1)), "(2, None) false"},
		{must.Get(ragged.Slice(0, 0)), "(0, 0, 0) true"}} {
		if measured, ok := c.view.Rectangular(); fmt.Sprint(measured.Shape(), ok) != c.want {
			t.Errorf("%s measures %s, %t", c.view, measured.Shape(), ok)
		}
	}
}

func TestValuesShareMemoryAndCopiesDoNot(t *testing.T) {
	x := counting(3, 1<<20) // a copy has no limit
	view, copied := must.Get(tensor.Values[int32](must.Get(x.At(1)))), must.Get(tensor.Copy[int32](x))
	view[0] = -1
	if must.Get(tensor.Item[int32](x, 1, 0)) != -1 || copied[1<<20] != 1<<20 || len(copied) != 3<<20 || cap(view) != 1<<20 {
		t.Errorf("after a write through the view, the tensor is %s", x)
	}
	words := column(text, `["ab"]`)
	got := must.Get(tensor.Values[string](must.Get(tensor.New(arrow.Field{Type: text}, words))))
	if clear(words.Data().Buffers()[2].Bytes()); got[0] != "ab" {
		t.Errorf("text changed with its column, to %q", got)
	}
}

func TestFields(t *testing.T) {
	objects := view(arrow.ListOf(arrow.StructOf(
		arrow.Field{Name: "box", Type: arrow.FixedSizeListOf(2, i32), Nullable: true},
		arrow.Field{Name: "tags", Type: arrow.MapOf(text, i32), Nullable: true},
	)), `[[{"box":[1,2],"tags":[{"key":"a","value":7}]},null],[{"box":[3,4],"tags":[]}]]`)
	boxes, keys := must.Get(objects.Field("box")), must.Get(must.Get(objects.Field("tags")).Field("key"))
	got := []any{boxes.Shape(), keys.Shape(), must.Get(tensor.Filled[int32](boxes, 0)), must.Get(tensor.Filled(keys, "")),
		must.Get(tensor.Values[int32](must.Get(must.Get(objects.At(1, 0)).Field("box")))), string(must.Get(json.Marshal(must.Get(objects.At(0)))))}
	want := []any{protocol.Shape{2, protocol.Dynamic, 2}, protocol.Shape{2, protocol.Dynamic, protocol.Dynamic}, []int32{1, 2, 0, 0, 3, 4}, []string{"a"},
		[]int32{3, 4}, `[{"box":[1,2],"tags":[["a",7]]},null]`}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestMisuseIsAnError(t *testing.T) {
	x, pair := counting(2, 3), arrow.FixedSizeListOf(2, i32)
	dictionary := &arrow.DictionaryType{IndexType: i32, ValueType: text}
	for _, c := range []struct {
		err, kind error
		text      string
	}{
		{second(tensor.Values[float32](x)), tensor.ErrType, "a tensor of int32 cannot be read as float32; ask for int32"},
		{second(tensor.Copy[uint32](x)), tensor.ErrType, "as uint32"},
		{second(tensor.Filled(x, 0)), tensor.ErrType, "as int;"},
		{second(tensor.Item[int64](view(arrow.FixedWidthTypes.Timestamp_s, `[1]`), 0)), tensor.ErrType, "ask for arrow.Timestamp"},
		{second(tensor.Values[byte](view(text, `["a"]`))), tensor.ErrType, "ask for string"},
		{second(tensor.Values[int32](tensor.Tensor{})), tensor.ErrType, "a tensor of null"},
		{second(tensor.Item[int32](view(i32, `[null]`), 0)), tensor.ErrNull, "at [0] is null"},
		{second(tensor.Item[int32](x, 0)), tensor.ErrIndex, "too short"},
		{second(x.At(0, 0, 0)), tensor.ErrIndex, "too long for the shape (2, 3)"},
		{second(x.At(1, 3)), tensor.ErrIndex, "index 3 is out of range for axis 1, of size 3"},
		{second(x.At(-3)), tensor.ErrIndex, "index -3"},
		{second(x.Slice(1, 3)), tensor.ErrIndex, "from 1 up to 3"},
		{second(x.Field("a")), tensor.ErrType, "has no field"},
		{second(view(arrow.MapOf(text, i32), `[]`).Field("keys")), fault.NotFound, `did you mean "key"?`},
		{second(tensor.New(arrow.Field{Type: f32}, column(i32, `[]`))), tensor.ErrType, "its field's type"},
		{second(tensor.New(arrow.Field{Type: dictionary}, column(dictionary, `["a"]`))), tensor.ErrType, "without a copy"},
		{second(tensor.New(tensorField(pair, `{"shape":[1,2],"permutation":[1,0]}`), column(pair, `[]`))), tensor.ErrType, "without a copy"},
		{second(tensor.New(tensorField(pair, `{"shape":[3]}`), column(pair, `[]`))), tensor.ErrType, "without a copy"},
	} {
		if !errors.Is(c.err, c.kind) || !strings.Contains(c.err.Error(), c.text) {
			t.Errorf("got %v, want %s", c.err, c.text)
		}
	}
}

func second[T any](_ T, err error) error { return err }
