package shapeinfer_test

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
	"github.com/apache/arrow-go/v18/arrow/memory"
	"pgregory.net/rapid"

	"github.com/flightsrv/flightsrv/internal/column/fromarrow"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	_ "github.com/flightsrv/flightsrv/internal/seeded"
	"github.com/flightsrv/flightsrv/schema"
	"github.com/flightsrv/flightsrv/shapeinfer"
)

var (
	rank1 = arrow.ListOf(arrow.PrimitiveTypes.Uint8)
	rank2 = arrow.ListOf(rank1)
)

// infer folds each piece, a JSON list of rows of the column x, on its own, and merges them.
func infer(t rapid.TB, kind arrow.DataType, declared map[string]schema.Shape, pieces ...string) (schema.Field, error) {
	t.Helper()
	source := []arrow.Field{{Name: "x", Type: kind, Nullable: true}}
	fields, err := schema.FromArrow(arrow.NewSchema(source, nil))
	if err != nil {
		t.Fatal(err)
	}
	rules, err := shapeinfer.NewRules(fields, declared)
	if err != nil {
		return schema.Field{}, err
	}
	var all shapeinfer.Summary
	for _, piece := range pieces {
		rows, _, err := array.FromJSON(memory.DefaultAllocator, kind, strings.NewReader(piece))
		if err != nil {
			t.Fatal(err)
		}
		v := vector.New(fields[0])
		if err := fromarrow.Readers(fields, source, []arrow.Array{rows}, nil)[0].AppendTo(v, 0, rows.Len()); err != nil {
			t.Fatal(err)
		}
		var s shapeinfer.Summary
		if _, err := rules.Fold(&s, []*vector.Vector{v}); err != nil {
			return schema.Field{}, err
		}
		saved, err := json.Marshal(s) // as the summary of a reused file is
		if s = (shapeinfer.Summary{}); errors.Join(err, json.Unmarshal(saved, &s)) != nil {
			t.Fatalf("%s cannot be read back", saved)
		}
		all.Merge(&s)
	}
	return rules.Fields(&all)[0], nil
}

func TestPiecesMergeInEitherOrder(t *testing.T) {
	for _, c := range []struct {
		kind       arrow.DataType
		a, b, want string
	}{
		{rank1, `[[1,2]]`, `[[3,4]]`, `[2] [2] tensor=true "bytes"`},
		{rank1, `[[1,2]]`, `[[3]]`, `[null] [2] tensor=false "bytes"`},
		{rank1, `[[1,2]]`, `[null]`, `[2] [2] tensor=false "bytes"`},
		{rank1, `[[1,2]]`, `[[1,null]]`, `[2] [2] tensor=false ""`},
		{rank1, `[[1,2]]`, `[]`, `[2] [2] tensor=true "bytes"`},
		{rank2, `[[[1,2]]]`, `[[]]`, `[null,2] [1,2] tensor=false "bytes"`},
		{rank2, `[[[1,2]]]`, `[[[1]]]`, `[1,null] [1,2] tensor=false "shaped_bytes"`},
		{rank2, `[[[]]]`, `[[[],[]]]`, `[null,null] [2,0] tensor=false "shaped_bytes"`},
		{rank2, `[[[1,2]]]`, `[[[1],[2,3]]]`, `[null,null] [2,2] tensor=false ""`},
		{rank2, `[[[1,2]]]`, `[[null]]`, `[1,2] [1,2] tensor=false ""`},
	} {
		for _, pieces := range [][]string{{c.a, c.b}, {c.b, c.a}} {
			f, err := infer(t, c.kind, nil, pieces...)
			if got := fmt.Sprintf("%s %s tensor=%t %q", f.Shape.JSON(), f.Bounds().JSON(), f.Tensor, f.Storage); err != nil || got != c.want {
				t.Errorf("%s: got %s, %v; want %s", pieces, got, err, c.want)
			}
		}
	}
}

func TestMisfitsAreNamed(t *testing.T) {
	const free = schema.Dynamic
	objects := arrow.ListOf(arrow.StructOf(arrow.Field{Name: "box", Type: rank1, Nullable: true}))
	for _, c := range []struct {
		kind       arrow.DataType
		column     string
		shape      schema.Shape
		rows, want string
	}{
		{rank1, "x", schema.Shape{2}, `[null,[1,2],[1]]`, `column "x", row 2: its shape (1,) does not fit the declared shape (2,)`},
		{rank1, "x", schema.Shape{free, 2}, `[[],[1,2,3]]`, `row 1: its shape (3,) does not fit the declared shape (None, 2)`},
		{rank2, "x", schema.Shape{free, 1}, `[[],[[1],null],[[1],[1,2]]]`, `row 2: its shape (2, None)`},
		{rank2, "x", schema.Shape{1, 2}, `[[[1],[2]]]`, `row 0: its shape (2, 1)`},
		{rank2, "x", schema.Shape{3}, `[[[1],[2,3]]]`, `row 0: its shape (2, None)`},
		{objects, "x.box", schema.Shape{1}, `[null,[],[null,{"box":[1]}],[{"box":null},{"box":[]}]]`, `column "x.box", row 3`},
		{rank1, "x", schema.Shape{free, free}, `[]`, "every dimension but at most one"},
		{rank1, "x", schema.Shape{}, `[]`, "never a scalar"},
		{rank1, "x", schema.Shape{1 << 20, 1 << 20}, `[]`, "that large"},
		{rank1, "y", schema.Shape{1}, `[]`, "no such column"},
	} {
		if _, err := infer(t, c.kind, map[string]schema.Shape{c.column: c.shape}, c.rows); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s as %s: got %v, want %s", c.rows, c.shape, err, c.want)
		}
	}
}

func TestAHistogramDoesNotDependOnThePieces(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		least := rapid.IntRange(0, 200).Draw(t, "least")
		lengths := rapid.SliceOfN(rapid.IntRange(least, least+200), 1, 20).Draw(t, "lengths")
		var rows, pieces []string
		for _, n := range lengths {
			rows = append(rows, "["+strings.TrimSuffix(strings.Repeat("0,", n), ",")+"]")
		}
		for piece := range slices.Chunk(rows, rapid.IntRange(1, 5).Draw(t, "piece")) {
			pieces = append(pieces, "["+strings.Join(piece, ",")+",null]")
		}
		declared := map[string]schema.Shape{"x": {schema.Dynamic}}
		got, _ := infer(t, rank1, declared, pieces...)
		whole, _ := infer(t, rank1, declared, "["+strings.Join(rows, ",")+"]")
		h := got.Lengths[0]
		want := schema.Histogram{Min: slices.Min(lengths), Max: slices.Max(lengths), Start: h.Start, Width: h.Width, Counts: make([]int64, len(h.Counts))}
		for _, n := range lengths {
			want.Sum += int64(n)
			want.Counts[(n-h.Start)/h.Width]++
		}
		if !reflect.DeepEqual(h, want) || !reflect.DeepEqual(h, whole.Lengths[0]) || len(h.Counts) > 12 {
			t.Fatalf("got %+v, want %+v; in one piece, %+v", h, want, whole.Lengths)
		}
	})
}

// FuzzSummary checks that a summary which can be read can also be merged, and written again.
func FuzzSummary(f *testing.F) {
	f.Add(`{"x":{"dims":[{"dim":0,"min":1,"max":2,"sum":3,"start":1,"width":1,"counts":[1,1]}],"nulls":1}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var s, merged shapeinfer.Summary
		if json.Unmarshal([]byte(text), &s) != nil {
			return
		}
		merged.Merge(&s)
		merged.Merge(&s)
		if saved, err := json.Marshal(merged); errors.Join(err, json.Unmarshal(saved, &s)) != nil {
			t.Errorf("%s cannot be read back", saved)
		}
	})
}
