package transform_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/flightsrv/flightsrv/internal/column/columntest"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/stream/transform"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// These tests compare each stage with a plain implementation, on random nested columns.

const seeds = 150

// filler returns the default filler for a slot that is dim lists deep in a field.
func filler(f schema.Field, dim int) any {
	switch {
	case dim < len(f.Shape):
		return columntest.List(max(f.Shape[dim], 0), func() any { return filler(f, dim+1) })
	case f.DType == schema.Null:
		return nil
	case f.DType == schema.Map:
		return []any{}
	case f.DType == schema.Struct:
		var members []any
		for _, member := range f.Fields {
			members = append(members, filler(member, 0))
		}
		return members
	}
	return make([]byte, f.DType.Width())
}

func mapped(values []any, fn func(i int, value any) any) []any {
	out := make([]any, len(values))
	for i, value := range values {
		out[i] = fn(i, value)
	}
	return out
}

// randomColumn returns a table of one column, c0, that passes a test.
func randomColumn(r *rand.Rand, suits func(schema.Field) bool) columntest.Table {
	for {
		if t := columntest.Random(r, 1, 1+r.IntN(12)); suits(t.Fields[0]) {
			return t
		}
	}
}

func isArray(f schema.Field) bool { return len(f.Shape) > 0 }

func listOf(value any) []any {
	list, _ := value.([]any)
	return list
}

func TestPadding(t *testing.T) {
	columntest.Seeds(t, seeds, func(t *testing.T, r *rand.Rand) {
		table := randomColumn(r, isArray)
		f, rows := table.Infer(t)[0], table.Columns[0]
		var dims []int
		for d, n := range f.Shape {
			if n == schema.Dynamic {
				dims = append(dims, d)
			}
		}
		if dims == nil {
			dims = []int{0}
		}
		sizes := slices.Clone(f.Shape[:slices.Max(dims)+1])
		// longest looks only at the lists that truncation keeps.
		var longest func(value any, from, d int) int
		longest = func(value any, from, d int) (n int) {
			list := listOf(value)
			if sizes[from] != schema.Dynamic {
				list = list[:min(len(list), sizes[from])]
			}
			if from == d {
				return len(list)
			}
			for _, inner := range list {
				n = max(n, longest(inner, from+1, d))
			}
			return n
		}
		pad := protocol.Pad{Truncate: true}
		for _, d := range dims {
			length, multiple := schema.Dynamic, 1+r.IntN(3)
			if r.IntN(2) == 0 {
				length = multiple * (1 + r.IntN(2))
				sizes[d] = length
			}
			if sizes[d] == schema.Dynamic {
				size := 0
				for _, row := range rows {
					size = max(size, longest(row, 0, d))
				}
				sizes[d] = size
			}
			for sizes[d]%multiple != 0 {
				sizes[d]++
			}
			pad.Length, pad.Multiple = append(pad.Length, length), append(pad.Multiple, multiple)
		}

		var padded, lengths func(value any, d int) any
		padded = func(value any, d int) any {
			list := listOf(value)
			return mapped(make([]any, sizes[d]), func(i int, inner any) any {
				if i < len(list) {
					inner = list[i]
				}
				if d+1 < len(sizes) {
					return padded(inner, d+1)
				} else if i >= len(list) {
					return filler(f, d+1)
				}
				return inner
			})
		}
		lengths = func(value any, d int) any {
			if d < dims[0] {
				inner := append(slices.Clone(listOf(value)), make([]any, sizes[d])...)[:sizes[d]]
				return mapped(inner, func(_ int, inner any) any { return lengths(inner, d+1) })
			}
			each := mapped(make([]any, len(dims)), func(i int, _ any) any { return integer(longest(value, d, dims[i]), 4) })
			if len(each) == 1 {
				return each[0]
			}
			return each
		}
		keys, _ := json.Marshal(pad)
		mustSetup(t, `"pad":{"c0":`+string(keys)+`}`, table).check(t, func() *transform.Batch { return newBatch(len(rows), table) },
			mapped(rows, func(_ int, row any) any { return padded(row, 0) }),
			mapped(rows, func(_ int, row any) any { return lengths(row, 0) }))
	})
}

func TestPacking(t *testing.T) {
	type slot struct{ row, token int }
	columntest.Seeds(t, seeds, func(t *testing.T, r *rand.Rand) {
		table := randomColumn(r, isArray)
		table.Add(columntest.Field("id", "int8", 0), table.Rows(), func(row int) any { return integer(row, 1) })
		f, length, cut := table.Infer(t)[0], 1+r.IntN(7), r.IntN(2) == 0

		packedRows := [][]slot{nil}
		for row, value := range table.Columns[0] {
			n := max(len(listOf(value)), 1) // an empty sequence takes a slot too
			if !cut {
				n = min(n, length)
			}
			for token := range n {
				if used := len(packedRows[len(packedRows)-1]); used == length || (!cut && token == 0 && used+n > length) {
					packedRows = append(packedRows, nil)
				}
				packedRows[len(packedRows)-1] = append(packedRows[len(packedRows)-1], slot{row, token})
			}
		}

		var stored []int
		var packed []order.PackedRow
		want := make([][]any, 4)
		for _, slots := range packedRows {
			var tokens, segments, positions, ids []any
			position := 0
			for i, s := range slots {
				if i == 0 || s.row != slots[i-1].row {
					stored, ids, position = append(stored, s.row), append(ids, integer(s.row, 1)), 0
				}
				if list := listOf(table.Columns[0][s.row]); len(list) > 0 {
					tokens, segments, positions = append(tokens, list[s.token]), append(segments, integer(len(ids), 4)), append(positions, integer(position, 4))
					position++
				}
			}
			for len(tokens) < length {
				tokens, segments, positions = append(tokens, filler(f, 1)), append(segments, integer(0, 4)), append(positions, integer(0, 4))
			}
			packed = append(packed, order.PackedRow{Rows: len(ids), Skip: slots[0].token})
			for i, values := range [][]any{tokens, segments, positions, ids} {
				want[i] = append(want[i], values)
			}
		}
		mustSetup(t, fmt.Sprintf(`"pack":{"column":"c0","length":%d}`, length), table).check(t, func() *transform.Batch {
			b := newBatch(len(packed), table.Take(stored))
			b.Packed = packed
			return b
		}, want...)
	})
}

func filled(f schema.Field, dim int, value any) any {
	switch {
	case value == nil:
		return filler(f, dim)
	case dim < len(f.Shape):
		return mapped(listOf(value), func(_ int, inner any) any { return filled(f, dim+1, inner) })
	case f.DType == schema.Map:
		return mapped(listOf(value), func(_ int, entry any) any {
			return filled(schema.Field{DType: schema.Struct, Fields: f.Fields}, 0, entry)
		})
	case f.DType == schema.Struct:
		return mapped(listOf(value), func(i int, member any) any { return filled(f.Fields[i], 0, member) })
	}
	return value
}

func TestFillingNulls(t *testing.T) {
	columntest.Seeds(t, seeds, func(t *testing.T, r *rand.Rand) {
		table := randomColumn(r, func(f schema.Field) bool { return f.DType != schema.Null })
		s := mustSetup(t, `"transforms":[{"fill_nulls":{"c0":null}}]`, table)
		s.check(t, func() *transform.Batch { return newBatch(table.Rows(), table) },
			mapped(table.Columns[0], func(_ int, row any) any { return filled(s.stored[0][0], 0, row) }))
	})
}

func TestMixing(t *testing.T) {
	columntest.Seeds(t, seeds, func(t *testing.T, r *rand.Rand) {
		table := columntest.Random(r, 3, 20)
		sources, rows := make([]int32, table.Rows()), make([][]int, 3)
		for row := range sources {
			if sources[row] = int32(row); row >= len(rows) {
				sources[row] = r.Int32N(3)
			}
			rows[sources[row]] = append(rows[sources[row]], row)
		}
		tables := []columntest.Table{table.Take(rows[0]), table.Take(rows[1]), table.Take(rows[2])}
		mustSetup(t, ``, tables...).check(t, func() *transform.Batch {
			b := newBatch(table.Rows(), tables...)
			b.Sources = sources
			return b
		}, table.Columns...)
	})
}

func TestNGrams(t *testing.T) {
	columntest.Seeds(t, seeds/3, func(t *testing.T, r *rand.Rand) {
		length, windows := 1+r.IntN(4), 1+r.IntN(4)
		table := columntest.Random(r, 1, length*windows)
		mustSetup(t, fmt.Sprintf(`"ngram":{"length":%d}`, length), table).check(t, func() *transform.Batch { return newBatch(windows, table) },
			mapped(make([]any, windows), func(i int, _ any) any { return table.Columns[0][i*length:][:length] }))
	})
}

// mapElements applies fn to the elements of nested lists, and keeps the nulls.
func mapElements(value any, fn func([]byte) any) any {
	switch value := value.(type) {
	case []byte:
		return fn(value)
	case []any:
		return mapped(value, func(_ int, inner any) any { return mapElements(inner, fn) })
	}
	return nil
}

func TestEncoding(t *testing.T) {
	columntest.Seeds(t, seeds/3, func(t *testing.T, r *rand.Rand) {
		table := randomColumn(r, func(f schema.Field) bool { return f.DType.IsText() })
		classes := []string{"never"}
		mapElements(table.Columns[0], func(text []byte) any {
			if r.IntN(2) == 0 && !slices.Contains(classes, string(text)) {
				classes = slices.Insert(classes, r.IntN(len(classes)), string(text))
			}
			return nil
		})
		listed, _ := json.Marshal(classes)
		s := mustSetup(t, `"transforms":[{"encode":{"c0":{"unseen":-1,"classes":`+string(listed)+`}}}]`, table)
		s.check(t, func() *transform.Batch { return newBatch(table.Rows(), table) },
			listOf(mapElements(table.Columns[0], func(text []byte) any { return integer(slices.Index(classes, string(text)), 8) })))
	})
}

// Its columns are longer than the buffer that a cast works in.
func TestCasting(t *testing.T) {
	columntest.Seeds(t, 3, func(t *testing.T, r *rand.Rand) {
		var table columntest.Table
		table.Add(columntest.Field("c0", "int16", 1), 40, func(int) any {
			return columntest.List(r.IntN(1500), func() any { return columntest.Element(r, "int16") })
		})
		mustSetup(t, `"transforms":[{"cast":{"c0":"float64"}}]`, table).check(t, func() *transform.Batch { return newBatch(table.Rows(), table) },
			listOf(mapElements(table.Columns[0], func(n []byte) any {
				return binary.LittleEndian.AppendUint64(nil, math.Float64bits(float64(int16(binary.LittleEndian.Uint16(n)))))
			})))
	})
}
