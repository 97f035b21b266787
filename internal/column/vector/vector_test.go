package vector_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/flightsrv/flightsrv/internal/column/columntest"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	_ "github.com/flightsrv/flightsrv/internal/seeded"
	"github.com/flightsrv/flightsrv/schema"
)

// parse reads rows from JSON. Each number is one byte, and a struct is written as a list.
func parse(t *testing.T, rows string) []any {
	t.Helper()
	var convert func(any) any
	convert = func(value any) any {
		switch value := value.(type) {
		case float64:
			return []byte{byte(value)}
		case []any:
			for i := range value {
				value[i] = convert(value[i])
			}
		}
		return value
	}
	var values []any
	columntest.Check(t, json.Unmarshal([]byte(rows), &values))
	return convert(values).([]any)
}

func build(t *testing.T, f schema.Field, rows string) *vector.Vector {
	t.Helper()
	return columntest.Table{Fields: []schema.Field{f}, Columns: [][]any{parse(t, rows)}}.Vectors()[0]
}

func arrays(rank int) schema.Field { return columntest.Field("x", "uint8", rank) }

func TestLengthsAreLikeASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var got vector.Lengths
		var want []int
		for range rapid.IntRange(1, 6).Draw(t, "appends") {
			length, n := rapid.IntRange(0, 2).Draw(t, "length"), rapid.IntRange(0, 3).Draw(t, "n")
			got.Append(length, n)
			want = append(want, slices.Repeat([]int{length}, n)...)
		}
		total := 0
		for i, length := range want {
			least, most := got.Range(i, len(want))
			if got.Start(i) != total || got.At(i) != length || least != slices.Min(want[i:]) || most != slices.Max(want[i:]) {
				t.Fatalf("%+v differs from %v at %d", got, want, i)
			}
			total += length
		}
		if got.N != len(want) || got.Total != total || got.Uniform() != (len(slices.Compact(want)) <= 1) {
			t.Fatalf("%+v has the wrong totals", got)
		}
	})
}

func TestSlotsAreLikeASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var v vector.Vector
		v.AppendSlots(false, 2)
		v.Reset()
		var want []bool
		for _, valid := range rapid.SliceOf(rapid.Bool()).Draw(t, "runs") {
			n := rapid.IntRange(0, 3).Draw(t, "n")
			v.AppendSlots(valid, n)
			want = append(want, slices.Repeat([]bool{valid}, n)...)
		}
		present, indexes := 0, v.Indexes()
		for slot, valid := range want {
			index, end := -1, slot
			for end < len(want) && want[end] == valid {
				end++
			}
			if gotValid, n := v.Run(slot, len(want)); gotValid != valid || n != end-slot || v.PresentIn(0, slot) != present {
				t.Fatalf("slot %d of %v begins a run of %d", slot, want, n)
			}
			if valid {
				index, present = present, present+1
			}
			if (valid && v.Slot(index) != slot) || (indexes != nil && int(indexes[slot]) != index) {
				t.Fatalf("slot %d of %v does not have the index %d", slot, want, index)
			}
		}
		if v.Len != len(want) || v.Present() != present || (indexes == nil) != (present == len(want)) {
			t.Fatalf("%+v differs from %v", v, want)
		}
	})
}

func TestGrowKeepsTheValuesAndDoubles(t *testing.T) {
	v := vector.Vector{Values: slices.Clip([]byte("12345678"))}
	if v.Grow(1); string(v.Values) != "12345678" || cap(v.Values) != 16 {
		t.Errorf("got %q, with room for %d", v.Values, cap(v.Values))
	}
}

func TestArrays(t *testing.T) {
	var got []string
	for a := range build(t, arrays(2), `[[[1,2],[3,4]], null, [], [[1],[2,3]], [null], [[],[]]]`).Arrays(2) {
		got = append(got, fmt.Sprint(a.Slot, a.Shape, a.Depth, a.Size))
	}
	if want := []string{"0 (2, 2) 2 4", "2 (0, 0) 1 0", "3 (2, None) 2 3", "4 (1, 0) 1 0", "5 (2, 0) 2 0"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestReshape(t *testing.T) {
	for _, c := range []struct {
		rank       int
		to         schema.Shape
		rows, want string // want is empty if the last row does not fit
	}{
		{1, schema.Shape{2, 2}, `[[1,2,3,4],null]`, `[[[1,2],[3,4]],null]`},
		{1, schema.Shape{schema.Dynamic, 2}, `[[],[1,2],[1,null,3,4]]`, `[[],[[1,2]],[[1,null],[3,4]]]`},
		{2, schema.Shape{schema.Dynamic}, `[[[1],[2]],[[3,4,5]]]`, `[[1,2],[3,4,5]]`},
		{1, schema.Shape{schema.Dynamic, 2}, `[null,[1,2],[1,2,3]]`, ""},
		{2, schema.Shape{3}, `[[[1],[2,3]]]`, ""},
		{2, schema.Shape{1}, `[[[1]],[[1],null]]`, ""},
	} {
		v := build(t, arrays(c.rank), c.rows)
		got, mismatch := v.Reshape(c.rank, c.to)
		if c.want != "" {
			columntest.Equal(t, arrays(len(c.to)), columntest.FromVector(got), parse(t, c.want))
		} else if got != nil || mismatch.Slot != v.Len-1 {
			t.Errorf("%s as %s: got %v, and %+v", c.rows, c.to, got, mismatch)
		}
	}
}

func TestStoredForms(t *testing.T) {
	f := arrays(2)
	for storage, want := range map[schema.Storage][]any{
		schema.Bytes:       {[]byte{1, 2, 3, 4}, nil},
		schema.ShapedBytes: {[]any{[]any{[]byte{2, 0, 0, 0}, []byte{2, 0, 0, 0}}, []byte{1, 2, 3, 4}}, nil},
	} {
		f.Storage = storage
		columntest.Equal(t, f, columntest.FromVector(vector.ToStored(&f, build(t, f, `[[[1,2],[3,4]],null]`))), want)
	}
}

func TestFromStoredUndoesToStored(t *testing.T) {
	seen := map[schema.Storage]bool{}
	columntest.Seeds(t, 100, func(t *testing.T, r *rand.Rand) {
		table := columntest.Random(r, 3, 1+r.IntN(20))
		fields := table.Infer(t)
		vectors, err := vector.Rewrite(fields, table.Vectors(), func(_ schema.Path, f *schema.Field, v *vector.Vector) (*vector.Vector, error) {
			seen[f.Storage] = true
			stored := vector.ToStored(f, v)
			for _, path := range stored.Paths() {
				if leaf := path[len(path)-1]; leaf.LoadAt == nil {
					leaf.LoadAt = func(dst []byte, from int) { copy(dst, leaf.Values[from:]) }
				}
			}
			return vector.FromStored(f, stored), nil
		})
		columntest.Check(t, err)
		for i, f := range fields {
			columntest.Equal(t, f, columntest.FromVector(vectors[i]), table.Columns[i])
		}
	})
	if len(seen) != 3 {
		t.Errorf("only %v were tried", seen)
	}
}

func TestARowErrorNamesItsColumnAndRowAndKeepsItsOption(t *testing.T) {
	f := columntest.Field("objects", schema.Struct, 1, arrays(1))
	column := build(t, f, `[null, [], [null, [[1]]], [[null], [[2,null,9]]], [[[3]]]]`)
	option := fault.Option("types")
	_, err := vector.Rewrite([]schema.Field{f}, []*vector.Vector{column}, func(_ schema.Path, _ *schema.Field, v *vector.Vector) (*vector.Vector, error) {
		elements := v.Elements(1)
		return nil, v.Errorf(1, elements.Slot(slices.Index(elements.Values, 9)), "see %s", option)
	})
	if got, ok := errors.AsType[*vector.RowError](err); !ok || got.Row != 3 || got.Column.String() != "objects.x" {
		t.Fatalf("got %v", err)
	}
	if text := fault.TextOf(fmt.Errorf("a.csv: %w", err)); !reflect.DeepEqual(text[len(text)-1:], option) {
		t.Errorf("its text is %#v", text)
	}
}
