// Package columntest makes random nested columns for tests, and converts them to and from Arrow
// arrays, vectors and parts.
//
// Rows are plain Go values, so that a test can compute its expected result with simple code and
// compare with reflect.DeepEqual:
//
//	null     nil
//	element  []byte: its text, or its little-endian bytes; a bool is one byte
//	list     []any of its elements
//	struct   []any of its fields' values
//	map      []any of its entries, each a struct of a key and a value
package columntest

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/schema"
)

// Table is some columns of equal length. Every dimension of its fields is dynamic, as in a source of lists.
type Table struct {
	Fields  []schema.Field
	Columns [][]any
}

// Rows returns the number of rows.
func (t Table) Rows() int { return len(t.Columns[0]) }

// Take returns the rows with the given indexes, in that order.
func (t Table) Take(rows []int) Table {
	taken := Table{Fields: t.Fields}
	for _, column := range t.Columns {
		values := make([]any, len(rows))
		for i, row := range rows {
			values[i] = column[row]
		}
		taken.Columns = append(taken.Columns, values)
	}
	return taken
}

// Slice returns rows [lo, hi).
func (t Table) Slice(lo, hi int) Table {
	sliced := Table{Fields: t.Fields}
	for _, column := range t.Columns {
		sliced.Columns = append(sliced.Columns, column[lo:hi])
	}
	return sliced
}

// Seeds runs a subtest for each of the seeds 0 to n-1. Repeat one with -run 'TestName/seed=7$'.
func Seeds(t *testing.T, n int, test func(t *testing.T, r *rand.Rand)) {
	t.Helper()
	for seed := range uint64(n) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

// Random returns columns of random types, which are named c0, c1 and so on.
func Random(r *rand.Rand, columns, rows int) Table {
	var t Table
	for i := range columns {
		f, next := randomField(r, fmt.Sprint("c", i), 2)
		t.Add(f, rows, func(int) any { return next() })
	}
	return t
}

// Add appends a column with a value for each of the rows.
func (t *Table) Add(f schema.Field, rows int, value func(row int) any) {
	values := make([]any, rows)
	for row := range values {
		values[row] = value(row)
	}
	t.Fields, t.Columns = append(t.Fields, f), append(t.Columns, values)
}

// Field returns a nullable field with rank dynamic dimensions. Only a struct or a map has members.
func Field(name string, dtype schema.DType, rank int, members ...schema.Field) schema.Field {
	f := schema.Field{Name: name, DType: dtype, Shape: schema.Shape{}, Nullable: true, Fields: members}
	for range rank {
		f.Shape = append(f.Shape, schema.Dynamic)
	}
	return f
}

// DTypes returns a dtype for each way in which elements are stored.
func DTypes() []schema.DType {
	return []schema.DType{
		"null", "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "float32", "float64",
		"string", "large_string", "binary", "large_binary", "fixed_size_binary[3]",
		"date32", "time32[s]", "time64[ns]", "timestamp[s]", "timestamp[us, tz=UTC]", "duration[ms]",
		"decimal32(7, 2)", "decimal64(12, 0)", "decimal128(20, 3)", "decimal256(50, 5)",
	}
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// randomField returns a field with at most depth levels of structs and maps, and a generator of its values.
func randomField(r *rand.Rand, name string, depth int) (schema.Field, func() any) {
	f := Field(name, oneOf(r, DTypes()...), oneOf(r, 0, 0, 0, 1, 1, 2, 2, 3))
	element := func() any { return Element(r, f.DType) }
	switch kind := r.IntN(10); {
	case kind < 2 && depth > 0:
		a, nextA := randomField(r, "a", depth-1)
		b, nextB := randomField(r, "b", depth-1)
		f = Field(name, schema.Struct, len(f.Shape)/2, a, b)
		element = func() any { return []any{nextA(), nextB()} }
	case kind == 2 && depth > 0:
		key := Field("key", oneOf(r, schema.String, schema.Int32), 0)
		key.Nullable = false
		value, nextValue := randomField(r, "value", depth-1)
		f = Field(name, schema.Map, len(f.Shape)/2, key, value)
		element = func() any {
			return List(r.IntN(3), func() any { return []any{Element(r, key.DType), nextValue()} })
		}
	case kind < 6: // arrays of these have layouts of their own
		f.DType = oneOf[schema.DType](r, "uint8", "int16")
	}
	return f, randomArrays(r, len(f.Shape), element)
}

// randomArrays returns a generator of nested lists. Each dimension has one length in all rows, one in each row,
// or one in each list. Half of the generators make no nulls, since the fast paths need that.
func randomArrays(r *rand.Rand, rank int, element func() any) func() any {
	const perRow, perList = -1, -2
	nulls, innerNulls := oneOf(r, 0, 0, 0, 0, 0, 0.05, 0.3, 0.3, 0.9), oneOf(r, 0, 0, 0, 0, 0.2)
	lengths := make([]int, rank)
	for d := range lengths {
		lengths[d] = oneOf(r, 1, 2, 2, 4, perRow, perRow, perList)
	}
	var array func(shape []int, nulls float64) any
	array = func(shape []int, nulls float64) any {
		switch {
		case r.Float64() < nulls:
			return nil
		case len(shape) == 0:
			return element()
		}
		n := shape[0]
		if n == perList {
			n = r.IntN(4)
		}
		return List(n, func() any { return array(shape[1:], innerNulls) })
	}
	return func() any {
		shape := make([]int, rank)
		for d, n := range lengths {
			if shape[d] = n; n == perRow {
				shape[d] = r.IntN(4)
			}
		}
		return array(shape, nulls)
	}
}

// List returns a list of n values.
func List(n int, value func() any) []any {
	list := make([]any, n)
	for i := range list {
		list[i] = value()
	}
	return list
}

// Element returns a random value of a dtype. Only the null dtype gives nil.
func Element(r *rand.Rand, dtype schema.DType) any {
	value := make([]byte, dtype.Width())
	switch t := dtype.Arrow(); {
	case dtype == schema.Null:
		return nil
	case dtype == schema.Bool:
		value[0] = byte(r.IntN(2))
	case dtype.IsBytes():
		for range oneOf(r, 0, 1, 3, 20) { // a string view holds up to 12 bytes inline
			value = append(value, 'a'+byte(r.IntN(26)))
		}
	case dtype.IsNumber() || t.ID() == arrow.FIXED_SIZE_BINARY:
		for i := range value {
			value[i] = byte(r.Uint32())
		}
	default: // within the range of every time and decimal
		binary.LittleEndian.PutUint32(value, r.Uint32N(86_400))
	}
	return value
}
