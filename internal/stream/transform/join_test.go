package transform_test

import (
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/flightsrv/flightsrv/internal/column/columntest"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/stream/transform"
	"github.com/flightsrv/flightsrv/schema"
)

// python/tests/test_joins.py holds both joins to plain Python on random tables.

func floats(row ...float32) (values []any) {
	for _, x := range row {
		values = append(values, binary.LittleEndian.AppendUint32(nil, math.Float32bits(x)))
	}
	return values
}

func TestConcat(t *testing.T) {
	s := mustSetup(t, `"columns":["x"],"concat":{"x":{"columns":["pair","s","n"],"fill_nulls":{"n":-7,"s.x":9}}}`, sample())
	s.check(t, func() *transform.Batch { return newBatch(4, sample()) },
		[]any{floats(1, 2, 1, 1), floats(3, 4, 9, 300), floats(5, 6, 9, -2), floats(7, 8, 4, -7)})
	if !reflect.DeepEqual(s.Reads, [][]int{{0, 3, 5}}) || !s.Fields[0].Tensor {
		t.Errorf("it reads %v for %+v", s.Reads, s.Fields[0])
	}
}

func TestJagged(t *testing.T) {
	s := mustSetup(t, `"columns":["ids"],"jagged":{"ids":{"columns":["list","n","s.x"]}}`, sample())
	s.check(t, func() *transform.Batch { return newBatch(4, sample()) },
		parse(s.Fields[0], `[[1,2,3,4,5,6], [1,300], [-2,1], [4]]`), parse(s.Fields[1], `[[2,0,4], [0,1,1], [1,0,1], [0,0,1]]`))
}

func TestJoinedColumnsAreLeftOutByDefault(t *testing.T) {
	const keys = `"pad":{"list":{"length":4}},"concat":{"x":{"columns":["pair","s","list_length"]}},"jagged":{"ids":{"columns":["n","label"]}}`
	s := mustSetup(t, keys, sample())
	if want := []string{"text", "list", "list_length", "s", "none", "x", "ids", "ids_length"}; !slices.Equal(schema.Names(s.Fields), want) {
		t.Errorf("got %v", schema.Names(s.Fields))
	}
	if len(s.Numberings) != 1 {
		t.Errorf("the classes of a joined column are %v", s.Numberings)
	}
}

func TestBadJoinsAreRefused(t *testing.T) {
	for keys, cause := range map[string]string{
		`"concat":{"x":{"columns":["nope"]}}`:                      "unknown column",
		`"concat":{"x":{"columns":["s","s.x"]}}`:                   "twice",
		`"concat":{"x":{"columns":["list"]}}`:                      "static shape",
		`"concat":{"x":{"columns":["text"]}}`:                      "static shape",
		`"concat":{"n":{"columns":["n"]}}`:                         "one already",
		`"concat":{"x":{"columns":["n"],"fill_nulls":{"n":0.5}}}`:  "does not suit",
		`"concat":{"x":{"columns":["n"],"fill_nulls":{"pair":0}}}`: "not among",
		`"concat":{"x":{"columns":["n"]}}`:                         `row 3 of the batch: column "n" has a null`,
		`"jagged":{"x":{"columns":["text"]}}`:                      "takes integers",
		`"jagged":{"x":{"columns":["list"]}},"pad":{"list":{}}`:    "filler",
		`"jagged":{"x":{"columns":["pair"]}},"ngram":{"length":2}`: "takes integers",
		`"concat":{"x":{"columns":["id"]}}`:                        "-16777217 would become -16777216",
	} {
		table := join(sample(), column(columntest.Field("id", "int64", 0), `[16777216, -33554432, -16777217, 0]`))
		s, err := newSetup(t, keys, table)
		if err == nil {
			_, err = s.apply(newBatch(4, table))
		}
		if !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s gave %v", keys, err)
		}
	}
}

func BenchmarkConcat(b *testing.B) {
	const rows, columns = 4096, 40
	const size, segments = 4 * rows * columns, 8 // as in shared memory, the body is not in the nearest caches
	r := rand.New(rand.NewPCG(1, 2))
	var table columntest.Table
	for i := range columns {
		dtype := []schema.DType{"float32", "int64"}[2*i/columns]
		table.Add(columntest.Field(string(rune('0'+i)), dtype, 0), rows, func(int) any { return integer(r.IntN(1<<20), dtype.Width()) })
	}
	s := mustSetup(b, `"concat":{"x":{"columns":["`+strings.Join(schema.Names(table.Fields), `","`)+`"]}}`, table)
	batch, body := newBatch(rows, table), make([]byte, segments*size)
	b.SetBytes(size)
	for i := 0; b.Loop(); i++ {
		vectors, err := s.Apply(batch)
		columntest.Check(b, err)
		vectors[0].Children[0].LoadAt(body[i%segments*size:][:size], 0)
	}
	columntest.Check(b, batch.Err())
}
