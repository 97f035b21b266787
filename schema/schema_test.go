package schema_test

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/flightsrv/flightsrv/internal/column/columntest"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
	"github.com/flightsrv/flightsrv/schema/shape"
)

func TestWider(t *testing.T) {
	for _, c := range [][3]schema.DType{
		{"int8", "int32", "int32"},
		{"uint8", "int16", "int16"},
		{"uint16", "int8", "int32"},
		{"uint64", "int8", "int64"},
		{"float16", "float32", "float32"},
		{"int8", "float16", "float64"},
		{"string", "large_string", "large_string"},
		{"timestamp[s, tz=Asia/Tokyo]", "timestamp[us, tz=Europe/Rome]", "timestamp[us, tz=UTC]"},
		{"timestamp[s]", "timestamp[s, tz=UTC]", ""},
		{"duration[s]", "duration[ns]", "duration[ns]"},
		{"decimal32(9, 0)", "decimal32(9, 9)", "decimal128(18, 9)"},
		{"string", "int8", ""},
		{"bool", "int8", ""},
	} {
		if ab, ba := schema.Wider(c[0], c[1]), schema.Wider(c[1], c[0]); ab != c[2] || ba != c[2] {
			t.Errorf("%q: got %q and %q", c, ab, ba)
		}
	}
}

func TestUnify(t *testing.T) {
	field := func(name string, dtype schema.DType, nullable bool, shape ...int) schema.Field {
		return schema.Field{Name: name, DType: dtype, Nullable: nullable, Shape: append(schema.Shape{}, shape...)}
	}
	a := []schema.Field{field("x", "int8", false, 2, 3), field("only a", "bool", false), field("y", "null", true)}
	b := []schema.Field{field("only b", "bool", false), field("y", "string", false, 4), field("x", "int32", false, 5, 3)}
	want := []schema.Field{field("x", "int32", false, schema.Dynamic, 3), field("only a", "bool", true), field("y", "string", true, 4), field("only b", "bool", true)}
	if got, err := schema.Unify(a, b); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	if got, err := schema.Unify(a, []schema.Field{field("x", "int8", false, 6)}); err == nil {
		t.Errorf("two ranks give %v", got)
	}
}

func TestAServedSchemaReadsBackAsItsFields(t *testing.T) {
	describe := func(fields []schema.Field) (all []string) {
		for path, f := range schema.All(fields) {
			all = append(all, path.String()+" "+f.TypeName())
		}
		return all
	}
	columntest.Seeds(t, 50, func(t *testing.T, r *rand.Rand) {
		fields := columntest.Random(r, 5, 10).Infer(t)
		if got, err := schema.FromArrow(schema.Wire("id", fields)); err != nil || !slices.Equal(describe(got), describe(fields)) {
			t.Errorf("got %q, %v; want %q", describe(got), err, describe(fields))
		}
	})
}

func TestSourcesThatAreRefused(t *testing.T) {
	deep := arrow.Null
	for range schema.MaxDepth + 1 {
		deep = arrow.ListOf(deep)
	}
	for want, fields := range map[string][]arrow.Field{
		"no columns":            nil,
		"two columns are named": {{Name: "x", Type: arrow.Null}, {Name: "x", Type: arrow.Null}},
		"not UTF-8":             {{Name: "\xff", Type: arrow.Null}},
		"nested more than":      {{Type: deep}},
	} {
		if _, err := schema.FromArrow(arrow.NewSchema(fields, nil)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	_, err := schema.FromArrow(arrow.NewSchema([]arrow.Field{{Type: arrow.StructOf()}}, nil))
	if text := fault.TextOf(err); text[len(text)-1].Option != "columns" {
		t.Errorf("an empty struct gives %#v", text)
	}
}

func TestValid(t *testing.T) {
	for _, dtype := range append(columntest.DTypes(), schema.JSON) {
		if !dtype.Valid() {
			t.Errorf("%s is not valid", dtype)
		}
	}
	for _, dtype := range []schema.DType{"", "struct", "timestamp[s", "decimal128(5, 2)junk", "decimal32(10, 0)", "fixed_size_binary[2305843009213693952]"} {
		if dtype.Valid() {
			t.Errorf("%s is valid", dtype)
		}
	}
}

// FuzzDType checks that any name which can be read leads to a valid name of the same type.
func FuzzDType(f *testing.F) {
	for _, dtype := range columntest.DTypes() {
		f.Add(string(dtype))
	}
	f.Fuzz(func(t *testing.T, text string) {
		dtype := schema.DType(text)
		if dtype.Arrow() == nil {
			return
		}
		if name, _ := schema.DTypeOf(dtype.Arrow()); !name.Valid() || !arrow.TypeEqual(name.Arrow(), dtype.Arrow()) || dtype.Width() < 0 {
			t.Errorf("%q is read as %q, of width %d", dtype, name, dtype.Width())
		}
	})
}

// FuzzShape checks that a shape is read back from both forms in which it is written.
func FuzzShape(f *testing.F) {
	for _, text := range []string{"28,28", "(None, 5)", "[null,2147483647]", "(3,)", ""} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, err := shape.Parse(text)
		if err != nil && json.Unmarshal([]byte(text), &want) != nil {
			return
		}
		var fromJSON schema.Shape
		fromText, err := shape.Parse(want.String())
		if errors.Join(err, json.Unmarshal([]byte(want.JSON()), &fromJSON)) != nil || !slices.Equal(fromText, want) || !slices.Equal(fromJSON, want) {
			t.Errorf("%q is %s, and then %s and %s", text, want, fromText, fromJSON)
		}
	})
}

// FuzzTensorMetadata checks that an accepted tensor has a shape, and a permutation that can be applied to it.
func FuzzTensorMetadata(f *testing.F) {
	f.Add(`{"shape":[2,3],"permutation":[1,0]}`, false)
	f.Add(`{"uniform_shape":[null,3],"permutation":[0,1]}`, true)
	f.Fuzz(func(t *testing.T, metadata string, variable bool) {
		name, storage := "arrow.fixed_shape_tensor", arrow.DataType(arrow.FixedSizeListOf(6, arrow.PrimitiveTypes.Int8))
		if variable {
			dims := arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Int32)
			name, storage = "arrow.variable_shape_tensor", arrow.StructOf(arrow.Field{Name: "data", Type: storage}, arrow.Field{Name: "shape", Type: dims})
		}
		keys := []string{ipc.ExtensionTypeKeyName, ipc.ExtensionMetadataKeyName}
		tensor, err := schema.TensorOf(arrow.Field{Type: storage, Metadata: arrow.NewMetadata(keys, []string{name, metadata})})
		if err == nil && (slices.Min(tensor.Permute(tensor.Shape)) < schema.Dynamic || (!variable && !tensor.Shape.Static())) {
			t.Errorf("got %+v", tensor)
		}
	})
}
