package flight_test

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"pgregory.net/rapid"

	_ "github.com/flightsrv/flightsrv/internal/seeded"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// column is a type, and a way to draw its values in the form that array.FromJSON takes.
type column struct {
	kind arrow.DataType
	draw func(*rapid.T) any
}

func leaf[T any](kind arrow.DataType, g *rapid.Generator[T]) column {
	return column{kind, func(t *rapid.T) any { return g.Draw(t, "value") }}
}

var leaves = []column{
	leaf(arrow.PrimitiveTypes.Uint8, rapid.Uint8()),
	leaf(arrow.PrimitiveTypes.Int16, rapid.Int16()),
	leaf(arrow.PrimitiveTypes.Int32, rapid.Int32()),
	leaf(arrow.PrimitiveTypes.Uint64, rapid.Uint64Max(1<<53)),
	leaf(arrow.PrimitiveTypes.Float64, rapid.Float64Range(-math.MaxFloat32, math.MaxFloat32)),
	leaf(arrow.FixedWidthTypes.Boolean, rapid.Bool()),
	leaf(arrow.FixedWidthTypes.Timestamp_s, rapid.Int32()),
	leaf(arrow.BinaryTypes.String, rapid.StringN(0, 5, -1)),
	leaf(arrow.BinaryTypes.LargeBinary, rapid.SliceOfN(rapid.Byte(), 0, 5)),
	leaf(&arrow.Decimal128Type{Precision: 20, Scale: 2}, rapid.StringMatching(`-?[1-9][0-9]{0,8}\.[0-9]{2}`)),
}

func drawColumn(t *rapid.T, depth int) column {
	c := drawValidColumn(t, depth)
	if draw := c.draw; rapid.IntRange(0, 2).Draw(t, "nullable") == 2 {
		c.draw = func(t *rapid.T) any {
			if rapid.Bool().Draw(t, "null") {
				return nil
			}
			return draw(t)
		}
	}
	return c
}

func drawValidColumn(t *rapid.T, depth int) column {
	if depth == 0 {
		return rapid.SampledFrom(leaves).Draw(t, "leaf")
	}
	inner, size := drawColumn(t, depth-1), rapid.IntRange(1, 3).Draw(t, "size")
	list := func(least int, element func(*rapid.T) any) func(*rapid.T) any {
		return func(t *rapid.T) any {
			values := make([]any, rapid.IntRange(least, size).Draw(t, "length"))
			for i := range values {
				values[i] = element(t)
			}
			return values
		}
	}
	switch rapid.SampledFrom([]string{"ragged", "even", "fixed", "struct", "map"}).Draw(t, "form") {
	case "ragged":
		return column{arrow.ListOf(inner.kind), list(0, inner.draw)}
	case "even":
		return column{arrow.LargeListOf(inner.kind), list(size, inner.draw)}
	case "fixed":
		return column{arrow.FixedSizeListOf(int32(size), inner.kind), list(size, inner.draw)}
	case "map":
		entry := func(t *rapid.T) any { return map[string]any{"key": "k", "value": inner.draw(t)} }
		return column{arrow.MapOf(arrow.BinaryTypes.String, inner.kind), list(0, entry)}
	}
	other := drawColumn(t, depth-1)
	kind := arrow.StructOf(arrow.Field{Name: "a", Type: inner.kind, Nullable: true}, arrow.Field{Name: "b", Type: other.kind, Nullable: true})
	return column{kind, func(t *rapid.T) any { return map[string]any{"a": inner.draw(t), "b": other.draw(t)} }}
}

// text prints a value in the same way whatever kind of list or tensor holds it.
func text(f arrow.Field, a arrow.Array, i int) string {
	var parts []string
	if a.IsNull(i) {
		return "null"
	}
	switch a := a.(type) {
	case *array.Struct:
		for j, member := range a.DataType().(*arrow.StructType).Fields() {
			parts = append(parts, text(member, a.Field(j), i))
		}
	case array.ListLike:
		for j, end := a.ValueOffsets(i); j < end; j++ {
			parts = append(parts, text(a.DataType().(arrow.ListLikeType).ElemField(), a.ListValues(), int(j)))
		}
	default:
		return fmt.Sprintf("%q", a.ValueStr(i))
	}
	if tensor := must(schema.TensorOf(f)); tensor != nil {
		for d := len(tensor.Shape) - 1; d > 0; d-- {
			var folded []string
			for n := tensor.Shape[d]; len(parts) > 0; parts = parts[n:] {
				folded = append(folded, "["+strings.Join(parts[:n], " ")+"]")
			}
			parts = folded
		}
	}
	return "[" + strings.Join(parts, " ") + "]"
}

func TestRandomSchemasRoundTrip(t *testing.T) {
	client, _ := start(t, 1<<30)
	rapid.Check(t, func(t *rapid.T) {
		c := drawColumn(t, rapid.IntRange(0, 3).Draw(t, "depth"))
		rows := make([]map[string]any, rapid.IntRange(0, 70).Draw(t, "rows"))
		for i := range rows {
			rows[i] = map[string]any{"id": i, "x": c.draw(t)}
		}
		s := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "x", Type: c.kind, Nullable: true}}, nil)
		source, _, err := array.RecordFromJSON(memory.DefaultAllocator, s, strings.NewReader(string(must(json.Marshal(rows)))))
		if err != nil {
			t.Fatal(err)
		}
		id := upload(t.Context(), client, source, len(rows)+1)
		if again := upload(t.Context(), client, source, rapid.IntRange(1, 9).Draw(t, "chunk")); again != id {
			t.Fatal("the id depends on the chunking")
		}

		request := protocol.Request{
			Dataset: id, Remainder: protocol.Exact, Shards: rapid.IntRange(1, 3).Draw(t, "shards"),
			BatchSize: rapid.IntRange(1, 80).Draw(t, "batch"), Shuffle: new(rapid.Bool().Draw(t, "shuffle")),
		}
		seen := make([]int, len(rows))
		for request.Shard = range request.Shards {
			reader := get(t.Context(), client, request)
			for reader.Next() {
				batch := reader.RecordBatch()
				for i, row := range batch.Column(0).(*array.Int64).Int64Values() {
					seen[row]++
					if got, want := text(batch.Schema().Field(1), batch.Column(1), i), text(s.Field(1), source.Column(1), int(row)); got != want {
						t.Fatalf("row %d of %s is %s, want %s", row, c.kind, got, want)
					}
				}
			}
			if reader.Err() != nil {
				t.Fatal(reader.Err())
			}
			reader.Release()
		}
		for row, n := range seen {
			if n != 1 {
				t.Fatalf("row %d came %d times", row, n)
			}
		}
	})
}
