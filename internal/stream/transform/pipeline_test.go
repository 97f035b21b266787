package transform_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/flightsrv/flightsrv/internal/column/columntest"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/stream/transform"
	"github.com/flightsrv/flightsrv/schema"
)

func sample() columntest.Table {
	label := columntest.Field("label", "int8", 0)
	label.Classes = []string{"cat", "dog"}
	return join(
		column(columntest.Field("n", "int16", 0), `[1, 300, -2, null]`),
		column(columntest.Field("text", "string", 0), `["a", "b", null, "zz"]`),
		column(columntest.Field("list", "int8", 1), `[[1, 2], [], [3, 4, 5, 6], null]`),
		column(columntest.Field("pair", "int8", 1), `[[1, 2], [3, 4], [5, 6], [7, 8]]`),
		column(label, `[0, 1, -1, 1]`),
		column(columntest.Field("s", "struct", 0, columntest.Field("x", "int8", 0)), `[[1], [null], null, [4]]`),
		column(columntest.Field("none", "null", 0), `[null, null, null, null]`),
	)
}

func TestStages(t *testing.T) {
	for _, c := range []struct {
		name, keys string
		want       []string // each column's name and rows
	}{
		{"select", `"columns":["text","n"]`, []string{`text ["a","b",null,"zz"]`, `n [1,300,-2,null]`}},
		{"drop", `"transforms":[{"drop":["text","list","pair","label","s","none"]}]`, []string{`n [1,300,-2,null]`}},
		{"swap names", `"columns":["text"],"transforms":[{"rename":{"n":"text","text":"n"}}]`, []string{`text [1,300,-2,null]`}},
		{"cast", `"columns":["n","none"],"transforms":[{"cast":{"n":"int64","none":"int8"}}]`, []string{`n [1,300,-2,null]`, `none [null,null,null,null]`}},
		{"cast a member", `"columns":["s"],"transforms":[{"cast":{"s.x":"int32"}}]`, []string{`s [[1],[null],null,[4]]`}},
		{"reshape", `"columns":["list","pair","n"],"transforms":[{"reshape":{"list":[null,2],"pair":[null,1],"n":[1]}}]`,
			[]string{`list [[[1,2]],[],[[3,4],[5,6]],null]`, `pair [[[1],[2]],[[3],[4]],[[5],[6]],[[7],[8]]]`, `n [[1],[300],[-2],[null]]`}},
		{"reshape to a scalar", `"columns":["label"],"transforms":[{"reshape":{"label":[1]}},{"reshape":{"label":[]}}]`, []string{`label [0,1,-1,1]`}},
		{"fill", `"columns":["n","text","s"],"transforms":[{"fill_nulls":{"n":-7,"text":"?!","s.x":9}}]`, []string{`n [1,300,-2,-7]`, `text ["a","b","?!","zz"]`, `s [[1],[9],null,[4]]`}},
		{"fill with a long text", `"columns":["text"],"transforms":[{"fill_nulls":{"text":"not known"}}]`, []string{`text ["a","b","not known","zz"]`}},
		{"bytes", `"columns":["text"],"transforms":[{"as_bytes":["text"]}]`, []string{`text [[97],[98],null,[122,122]]`}},
		{"encode", `"columns":["text"],"transforms":[{"encode":{"text":{"unseen":"next"}}}]`, []string{`text [0,1,null,2]`}},
		{"encode a filler", `"columns":["text"],"transforms":[{"fill_nulls":{"text":"?"},"encode":{"text":{"unseen":-1}}}]`, []string{`text [0,1,2,-1]`}},
		{"encode labels by name", `"columns":["label"],"transforms":[{"encode":{"label":["dog","emu","cat"]}}]`, []string{`label [2,0,-1,0]`}},
		{"encode integers", `"columns":["n"],"transforms":[{"encode":{"n":["-2","300","1"]}}]`, []string{`n [2,1,0,null]`}},
		{"encode nulls", `"columns":["none"],"transforms":[{"encode":{"none":["a"]}}]`, []string{`none [null,null,null,null]`}},
		{"pad", `"columns":["list"],"pad":{"list":{"length":3,"truncate":true,"value":-1}}`, []string{`list [[1,2,-1],[-1,-1,-1],[3,4,5],[-1,-1,-1]]`, `list_length [2,0,3,0]`}},
		{"row index and mask", `"columns":["n"],"row_index":true,"remainder":"mask"`, []string{`n [1,300,-2,null]`, `_row [9,8,7,6]`, `_valid [1,1,1,0]`}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := mustSetup(t, c.keys, sample())
			var want [][]any
			for i, text := range c.want {
				name, rows, _ := strings.Cut(text, " ")
				if s.Fields[i].Name != name {
					t.Fatalf("column %d is %q", i, s.Fields[i].Name)
				}
				want = append(want, parse(s.Fields[i], rows))
			}
			s.check(t, func() *transform.Batch {
				b := newBatch(4, sample())
				b.Genuine, b.Indexes = 3, []int64{9, 8, 7, 6}
				return b
			}, want...)
		})
	}
}

func TestBadRequestsAreRefusedBeforeAnyRowIsRead(t *testing.T) {
	for keys, cause := range map[string]string{
		`"columns":["txet"]`:  "unknown column",
		`"columns":["s.x"]`:   "only whole columns",
		`"columns":["n","n"]`: "twice",
		`"transforms":[{"drop":["n","text","list","pair","label","s","none"]}]`: "drops every column",
		`"transforms":[{"drop":["nope"]}]`:                                      "transforms.drop",
		`"transforms":[{"rename":{"n":"text"}}]`:                                "cannot rename",
		`"transforms":[{"rename":{"n":"_valid"}}],"remainder":"mask"`:           "adds the column",
		`"transforms":[{"rename":{"n":"list_length"}}],"pad":{"list":{}}`:       "two columns",
		`"transforms":[{"cast":{"nope":"int8"}}]`:                               "transforms.cast",
		`"transforms":[{"cast":{"n":"integer"}}]`:                               "not a dtype",
		`"transforms":[{"cast":{"text":"int8"}}]`:                               "cannot become",
		`"transforms":[{"reshape":{"pair":[3]}}]`:                               "do not make the shape",
		`"transforms":[{"reshape":{"list":[null,null]}}]`:                       "at most one",
		`"transforms":[{"reshape":{"list":[]}}]`:                                "becomes a scalar",
		`"transforms":[{"fill_nulls":{"none":0}}]`:                              "cast it first",
		`"transforms":[{"fill_nulls":{"list":1000}}]`:                           "does not suit",
		`"transforms":[{"as_bytes":["n"]}]`:                                     "only string and binary",
		`"transforms":[{"encode":{"s":["a"]}}]`:                                 "only text and integers",
		`"transforms":[{"encode":{"text":["a","a"]}}]`:                          "listed twice",
		`"transforms":[{"encode":{"n":["one"]}}]`:                               "not an integer",
		`"transforms":[{"encode":{"n":{}}}]`:                                    "not of that type",
		`"transforms":[{"encode":{"text":{"unseen":1}}}]`:                       "one of its classes",
		`"transforms":[{"encode":{"text":["a"]}},{"encode":{"text":["0"]}}]`:    "encoded already",
		`"pad":{"n":{}}`:                                                            "single int16 values",
		`"pad":{"list":{"length":[4,4]}}`:                                           "a list of 1",
		`"pad":{"list":{"length":6,"multiple":4}}`:                                  "no \"multiple\"",
		`"pack":{"column":"n","length":4}`:                                          "column of sequences",
		`"pack":{"column":"list","length":4,"with":["list"]}`:                       "twice",
		`"pack":{"column":"list","length":4},"pad":{"list":{}}`:                     "already",
		`"max_tokens":{"column":"list","budget":9},"pad":{"list":{"length":4}}`:     "cannot go together",
		`"max_tokens":{"column":"list","multiple":6},"pad":{"list":{"multiple":4}}`: "pass the budget",
	} {
		if _, err := newSetup(t, keys, sample()); !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s gave %v", keys, err)
		}
	}
	if _, err := newSetup(t, `"transforms":[{"encode":{"text":{"datasets":["damaged"]}}}]`, sample()); !errors.Is(err, fault.Damaged) || errors.Is(err, fault.Invalid) {
		t.Errorf("a failed scan gave %v", err)
	}
}

func TestBadRowsFailTheirBatch(t *testing.T) {
	for keys, kind := range map[string]error{
		`"transforms":[{"cast":{"n":"int8"}}]`:         fault.Invalid,
		`"transforms":[{"reshape":{"list":[null,3]}}]`: fault.Invalid,
		`"transforms":[{"encode":{"text":["a","b"]}}]`: fault.Invalid,
		`"pad":{"list":{"length":3}}`:                  fault.Invalid,
		`"pad":{"list":{"multiple":1000000000}}`:       transform.ErrTooLarge,
	} {
		if _, err := mustSetup(t, keys, sample()).apply(newBatch(4, sample())); !errors.Is(err, kind) {
			t.Errorf("%s gave %v", keys, err)
		}
	}
}

func TestAReusedBatchForgetsItsOldRows(t *testing.T) {
	f := columntest.Field("c", "int8", 1)
	table := column(f, `[[1], [2, 3]]`)
	s, b := mustSetup(t, `"pad":{"c":{}}`, table), newBatch(1)
	for row := range 2 {
		b.Stored = newBatch(1, table.Slice(row, row+1)).Stored
		got, err := s.apply(b)
		columntest.Check(t, err)
		columntest.Equal(t, f, got[0], table.Columns[0][row:row+1])
	}
}

func TestTheOutputThatAPlanNeeds(t *testing.T) {
	s := mustSetup(t, `"columns":["tokens","n"],"transforms":[{"rename":{"list":"tokens"}}],"ngram":{"length":2},"pad":{"tokens":{"length":3}}`, sample())
	if l := s.Limits; len(l) != 1 || l[0].Column != "list" || l[0].Dim != 0 || l[0].Max != 3 || !reflect.DeepEqual(s.Reads, [][]int{{0, 2}}) {
		t.Errorf("the limits are %v, and it reads %v", l, s.Reads)
	}
	if bytes := s.MinRowBytes(); bytes != 2*3+2*2+2*4 {
		t.Errorf("a row takes at least %d bytes", bytes)
	}
	if s := mustSetup(t, `"max_tokens":{"column":"list","budget":64},"pad":{"list":{"multiple":8}}`, sample()); s.Multiple != 8 {
		t.Errorf("the budget rounds to %d", s.Multiple)
	}
}

func TestNumberingsFollowTheirColumns(t *testing.T) {
	s := mustSetup(t, `"transforms":[{"fill_nulls":{"label":1,"text":"b"},"encode":{"text":{}}},{"rename":{"text":"word"}}]`, sample())
	var got []string
	for _, n := range s.Numberings {
		got = append(got, fmt.Sprint(n.Field, " ", n.Count, " ", *n.Null))
	}
	if want := []string{"label 2 1", "word 2 1"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAMixWidensTypesAndFillsMissingColumns(t *testing.T) {
	x, y := columntest.Field("x", "int8", 0), columntest.Field("y", "string", 0)
	a := join(column(columntest.Field("n", "int8", 1), `[[-1], [2, 3]]`), column(columntest.Field("s", "struct", 0, x), `[[1], null]`), column(y, `["p", "q"]`))
	b := join(column(columntest.Field("n", "int64", 1), `[[1000]]`), column(columntest.Field("s", "struct", 0, x, y), `[[2, "z"]]`))
	s := mustSetup(t, `"columns":["n","s","y"],"row_index":true`, a, b)
	var want [][]any
	for i, rows := range []string{`[[-1],[1000],[2,3]]`, `[[1,null],[2,"z"],null]`, `["p",null,"q"]`, `[0,0,1]`, `[0,1,0]`} {
		want = append(want, parse(s.Fields[i], rows))
	}
	s.check(t, func() *transform.Batch {
		batch := newBatch(3, a, b)
		batch.Sources, batch.Indexes = []int32{0, 1, 0}, []int64{0, 0, 1}
		return batch
	}, want...)

	if _, err := newSetup(t, ``, a, b); !errors.Is(err, fault.Invalid) {
		t.Errorf("a missing column that is not named gave %v", err)
	}
	if _, err := newSetup(t, ``, column(y, `["p"]`), column(columntest.Field("y", "int8", 1), `[[1]]`)); !errors.Is(err, fault.Invalid) {
		t.Errorf("types that conflict gave %v", err)
	}
}

// benchmark applies a pipeline to 256 sequences, and loads the values.
func benchmark(b *testing.B, keys string, dtype schema.DType, element func(*rand.Rand) any) {
	const rows, perPackedRow = 256, 4
	r := rand.New(rand.NewPCG(1, 2))
	var table columntest.Table
	table.Add(columntest.Field("c", dtype, 1), rows, func(int) any { return columntest.List(1+r.IntN(512), func() any { return element(r) }) })
	s, batch, body := mustSetup(b, keys, table), newBatch(rows, table), make([]byte, 8*512*rows)
	if strings.Contains(keys, "pack") {
		batch.Rows, batch.Packed = rows/perPackedRow, slices.Repeat([]order.PackedRow{{Rows: perPackedRow}}, rows/perPackedRow)
	}
	for b.Loop() {
		vectors, err := s.Apply(batch)
		columntest.Check(b, err)
		var bytes int
		for i, v := range vectors {
			values := v.Elements(len(s.Fields[i].Shape))
			values.LoadAt(body[:values.Len*values.Width], 0)
			bytes += values.Len * values.Width
		}
		b.SetBytes(int64(bytes))
	}
	columntest.Check(b, batch.Err())
}

func token(r *rand.Rand) any { return integer(r.IntN(50_000), 4) }

func BenchmarkPad(b *testing.B) { benchmark(b, `"pad":{"c":{"value":-100}}`, "int32", token) }

func BenchmarkPack(b *testing.B) { benchmark(b, `"pack":{"column":"c","length":2048}`, "int32", token) }

func BenchmarkCast(b *testing.B) {
	benchmark(b, `"transforms":[{"cast":{"c":"int64"}}]`, "int32", token)
}

func BenchmarkEncode(b *testing.B) {
	benchmark(b, `"transforms":[{"encode":{"c":{}}}]`, "string", func(r *rand.Rand) any { return []byte{'a' + byte(r.IntN(2))} })
}
