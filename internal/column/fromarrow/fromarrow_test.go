package fromarrow_test

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/internal/column/columntest"
	"github.com/flightsrv/flightsrv/internal/column/fromarrow"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/schema"
)

func columnsOf(fields []schema.Field, record arrow.RecordBatch) []fromarrow.Reader {
	return fromarrow.Readers(fields, record.Schema().Fields(), record.Columns(), nil)
}

// weigh applies the rule in docs/cache-format.md to one value.
func weigh(v *vector.Vector, value any) (weight int64) {
	if value == nil {
		return 1
	} else if v.Kind.HasLengths() {
		weight = 4
	}
	if element, ok := value.([]byte); ok {
		return weight + int64(len(element))
	}
	for i, inner := range value.([]any) {
		weight += weigh(v.Children[min(i, len(v.Children)-1)], inner)
	}
	return weight
}

func TestBatchesAndEncodingsChangeNoValueWeightOrStoredByte(t *testing.T) {
	columntest.Seeds(t, 150, func(t *testing.T, r *rand.Rand) {
		table := columntest.Random(r, 4, 1+r.IntN(80))
		vectors := table.Slice(0, 0).Vectors()
		for start := 0; start < table.Rows(); {
			batch := table.Slice(start, start+1+r.IntN(table.Rows()-start))
			start += batch.Rows()
			for i, column := range columnsOf(table.Fields, batch.EncodedRecord(r)) {
				cut := r.IntN(batch.Rows() + 1)
				columntest.Check(t, errors.Join(column.AppendTo(vectors[i], 0, cut), column.AppendTo(vectors[i], cut, batch.Rows())))
				var want int64
				for _, value := range batch.Columns[i][cut:] {
					want += weigh(vectors[i], value)
				}
				if got := column.Weight(cut, batch.Rows()); got != want {
					t.Fatalf("column %d weighs %d, want %d", i, got, want)
				}
			}
		}
		for i, f := range table.Fields {
			columntest.Equal(t, f, columntest.FromVector(vectors[i]), table.Columns[i])
		}
		want := table.Write(t, table.Rows(), part.None)
		if got := columntest.WriteBlocks(t, want.Fields, part.None, vectors); got.Info.SHA256 != want.Info.SHA256 {
			t.Error("the parts differ")
		}
	})
}

func fromJSON(t *testing.T, kind arrow.DataType, rows string) arrow.Array {
	t.Helper()
	a, _, err := array.FromJSON(memory.DefaultAllocator, kind, strings.NewReader(rows))
	columntest.Check(t, err)
	return a
}

// read reads a column that is declared as source into a vector of the type want.
func read(t *testing.T, source arrow.Field, a arrow.Array, want arrow.DataType) ([]any, error) {
	t.Helper()
	source.Name = "x"
	fields, err := schema.FromArrow(arrow.NewSchema([]arrow.Field{{Name: "x", Type: want}}, nil))
	columntest.Check(t, err)
	v := vector.New(fields[0])
	err = fault.Invalid.Guard(func() error {
		return fromarrow.Readers(fields, []arrow.Field{source}, []arrow.Array{a}, nil)[0].AppendTo(v, 0, a.Len())
	})
	if err != nil {
		return nil, err
	}
	return columntest.FromVector(v), nil
}

func plain(t *testing.T, kind arrow.DataType, rows string) []any {
	t.Helper()
	return columntest.FromArrow(schema.Field{Fields: make([]schema.Field, 2)}, fromJSON(t, kind, rows))
}

func tensor(storage arrow.DataType, name, metadata string) arrow.Field {
	keys := []string{ipc.ExtensionTypeKeyName, ipc.ExtensionMetadataKeyName}
	return arrow.Field{Type: storage, Metadata: arrow.NewMetadata(keys, []string{name, metadata})}
}

func TestConversionsAndTensors(t *testing.T) {
	int8s, int32s, int64s := arrow.PrimitiveTypes.Int8, arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int64
	a, b := arrow.Field{Name: "a", Type: int8s, Nullable: true}, arrow.Field{Name: "b", Type: int8s, Nullable: true}
	matrix := arrow.ListOf(arrow.ListOf(int8s))
	fixed := func(metadata string) arrow.Field {
		return tensor(arrow.FixedSizeListOf(6, int8s), "arrow.fixed_shape_tensor", metadata)
	}
	variable := tensor(arrow.StructOf(arrow.Field{Name: "data", Type: arrow.ListOf(int8s)},
		arrow.Field{Name: "shape", Type: arrow.FixedSizeListOf(2, int32s)}), "arrow.variable_shape_tensor", "")
	for _, c := range []struct {
		name          string
		source        arrow.Field
		rows          string
		to            arrow.DataType
		want, wantErr string
	}{
		{"wider", arrow.Field{Type: int8s}, `[-1,null,2]`, int64s, `[-1,null,2]`, ""},
		{"narrower", arrow.Field{Type: int64s}, `[127,128]`, int8s, "", "128 does not fit int8"},
		{"bools as numbers", arrow.Field{Type: arrow.FixedWidthTypes.Boolean}, `[true,null,false]`, int32s, `[1,null,0]`, ""},
		{"nulls as lists", arrow.Field{Type: arrow.Null}, `[null,null]`, matrix, `[null,null]`, ""},
		{"fields by name", arrow.Field{Type: arrow.StructOf(b, a)}, `[{"a":1,"b":2}]`, arrow.StructOf(a, b), `[{"a":1,"b":2}]`, ""},
		{"a missing field", arrow.Field{Type: arrow.StructOf(b)}, `[{"b":2}]`, arrow.StructOf(a, b), `[{"b":2}]`, ""},
		{"a bad field", arrow.Field{Type: arrow.StructOf(arrow.Field{Name: "a", Type: int32s})}, `[{"a":300}]`, arrow.StructOf(a), "", `column "a"`},
		{"a tensor", fixed(`{"shape":[2,3]}`), `[[1,2,3,4,5,6],null]`, matrix, `[[[1,2,3],[4,5,6]],null]`, ""},
		{"a permuted tensor", fixed(`{"shape":[2,3],"permutation":[1,0]}`), `[[1,2,3,4,5,6]]`, matrix, `[[[1,4],[2,5],[3,6]]]`, ""},
		{"variable tensors", variable, `[{"data":[1,2],"shape":[2,1]},{"data":[],"shape":[1,0]}]`, matrix, `[[[1],[2]],[[]]]`, ""},
		{"too few values", variable, `[{"data":[1,2],"shape":[2,2]}]`, matrix, "", "holds 2 values"},
		{"a negative size", variable, `[{"data":[1,2],"shape":[-1,2]}]`, matrix, "", "holds 2 values"},
		{"too many empty lists", variable, `[{"data":[],"shape":[1000000,0]}]`, matrix, "", "empty lists"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := read(t, c.source, fromJSON(t, c.source.Type, c.rows), c.to)
			if c.wantErr != "" {
				if err == nil || !strings.Contains(err.Error(), c.wantErr) {
					t.Errorf("got %v, want %s", err, c.wantErr)
				}
			} else if want := plain(t, c.to, c.want); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("got %v, %v; want %v", got, err, want)
			}
		})
	}
}

func TestAnOffsetIntoPaddingIsRefused(t *testing.T) {
	kind := arrow.ListOf(arrow.PrimitiveTypes.Int8)
	lists := fromJSON(t, kind, `[[1,2],[3],[4]]`).(*array.List)
	lists.Offsets()[1] = 5
	if got, err := read(t, arrow.Field{Type: kind}, array.NewSlice(lists, 0, 1), kind); !errors.Is(err, fault.Invalid) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestStackMakesAListOfEachRow(t *testing.T) {
	columntest.Seeds(t, 60, func(t *testing.T, r *rand.Rand) {
		const rows, width = 20, 3
		all := columntest.Random(r, 1, rows*width)
		f, want, weight := all.Fields[0], make([]any, rows), int64(0)
		var stack fromarrow.Stack
		for j := range width {
			stack = append(stack, columnsOf(all.Fields, all.Slice(j*rows, (j+1)*rows).EncodedRecord(r))[0])
		}
		f.Shape = append(schema.Shape{width}, f.Shape...)
		v := vector.New(f)
		for row := range want {
			want[row] = []any{all.Columns[0][row], all.Columns[0][rows+row], all.Columns[0][2*rows+row]}
			weight += weigh(v, want[row])
		}
		columntest.Check(t, errors.Join(stack.AppendTo(v, 0, 7), stack.AppendTo(v, 7, rows)))
		columntest.Equal(t, f, columntest.FromVector(v), want)
		if got := stack.Weight(0, rows); got != weight {
			t.Errorf("it weighs %d, want %d", got, weight)
		}
	})
}

func BenchmarkAppendTo(b *testing.B) {
	const rows = 20_000
	r := rand.New(rand.NewPCG(1, 0))
	element := func(dtype schema.DType) func() any { return func() any { return columntest.Element(r, dtype) } }
	var table columntest.Table
	table.Add(columntest.Field("scalars", "int64", 0), rows, func(int) any { return element("int64")() })
	table.Add(columntest.Field("nullable", "int64", 0), rows, func(int) any { return []any{nil, element("int64")()}[min(r.IntN(10), 1)] })
	table.Add(columntest.Field("text", "string", 0), rows, func(int) any { return element("string")() })
	table.Add(columntest.Field("ragged", "int32", 1), rows, func(int) any { return columntest.List(r.IntN(64), element("int32")) })
	for i, column := range columnsOf(table.Fields, table.Record()) {
		b.Run(table.Fields[i].Name, func(b *testing.B) {
			b.SetBytes(column.Weight(0, rows))
			v := vector.New(table.Fields[i])
			for b.Loop() {
				v.Reset()
				if err := column.AppendTo(v, 0, rows); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
