package transform_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/column/columntest"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/plan/vocabulary"
	"github.com/flightsrv/flightsrv/internal/stream/transform"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// setup is a pipeline, with the stored rows of its sources.
type setup struct {
	*transform.Pipeline
	stored [][]schema.Field
}

// newSetup takes the JSON keys of a request. It is a mix if there are several tables.
func newSetup(tb testing.TB, keys string, tables ...columntest.Table) (setup, error) {
	var r protocol.Request
	columntest.Check(tb, json.Unmarshal([]byte("{"+keys+"}"), &r))
	var s setup
	var sources []*plan.Source
	for _, table := range tables {
		outline := cache.Outline{Rows: int64(table.Rows()), Fields: table.Infer(tb)}
		sources = append(sources, &plan.Source{Dataset: &plan.Dataset{Dataset: &cache.Dataset{Outline: outline}}})
		s.stored = append(s.stored, outline.Fields)
	}
	if len(tables) > 1 {
		r.Mix = make([]protocol.Source, len(tables))
	}
	var err error
	s.Pipeline, err = transform.New(r, sources, findClasses)
	return s, err
}

func mustSetup(tb testing.TB, keys string, tables ...columntest.Table) setup {
	tb.Helper()
	s, err := newSetup(tb, keys, tables...)
	columntest.Check(tb, err)
	return s
}

// findClasses stands for a scan that finds the classes "a" and "b", except in the dataset "damaged".
func findClasses(source *protocol.ClassSource) (*vocabulary.Vocabulary, error) {
	if slices.Contains(source.Datasets, "damaged") {
		return nil, fault.Damaged
	}
	v := vocabulary.New(false)
	for _, class := range slices.Concat([]string{"a", "b"}, source.With) {
		if _, err := v.AddText(class); err != nil {
			return nil, err
		}
	}
	return v, nil
}

// newBatch returns a batch of rows output rows, which is made of all rows of the tables.
func newBatch(rows int, tables ...columntest.Table) *transform.Batch {
	b := &transform.Batch{BatchRows: order.BatchRows{Rows: rows, Genuine: rows}, MaxBytes: 1 << 30}
	for _, table := range tables {
		vectors := table.Vectors()
		for _, v := range vectors {
			for _, path := range v.Paths() {
				leaf := path[len(path)-1]
				leaf.LoadAt = func(dst []byte, from int) { copy(dst, leaf.Values[from:from+len(dst)]) }
			}
		}
		b.Stored = append(b.Stored, vectors)
	}
	return b
}

// apply returns the output columns. It loads each in concurrent pieces, as a large message does.
func (s setup) apply(b *transform.Batch) (columns [][]any, _ error) {
	vectors, err := s.Apply(b)
	for _, v := range vectors {
		columns = append(columns, columntest.FromVector(loaded(v)))
	}
	return columns, cmp.Or(err, b.Err())
}

func loaded(v *vector.Vector) *vector.Vector {
	out := *v
	out.Children, out.LoadAt = nil, nil
	for _, child := range v.Children {
		out.Children = append(out.Children, loaded(child))
	}
	if v.Children == nil {
		width := max(v.Width, 1)
		out.Values = bytes.Repeat([]byte{0xa5}, v.Lengths.Total+v.Present()*v.Width)
		n := len(out.Values) / width
		var pieces sync.WaitGroup
		for i := range 3 {
			if from, to := i*n/3*width, (i+1)*n/3*width; from < to {
				pieces.Go(func() { v.LoadAt(out.Values[from:to], from) })
			}
		}
		pieces.Wait()
	}
	return &out
}

// check applies the pipeline from several goroutines at once, twice to each batch.
func (s setup) check(t *testing.T, batch func() *transform.Batch, want ...[]any) {
	t.Helper()
	results := make([][][]any, 3)
	var streams errgroup.Group
	for i := range results {
		streams.Go(func() (err error) {
			b := batch()
			if _, err = s.apply(b); err == nil {
				results[i], err = s.apply(b)
			}
			return err
		})
	}
	columntest.Check(t, streams.Wait())
	for _, got := range results {
		if len(got) != len(want) {
			t.Fatalf("got the columns %v, want %d", s.Names, len(want))
		}
		for i, f := range s.Fields {
			columntest.Equal(t, f, got[i], want[i])
			for _, value := range got[i] {
				if !fits(f.Shape, value) || (f.Nulls == 0 && value == nil) {
					t.Fatalf("column %s is declared as %s with %d nulls, but has %v", f.Name, f.TypeName(), f.Nulls, value)
				}
			}
		}
	}
}

func fits(shape schema.Shape, value any) bool {
	if len(shape) == 0 || value == nil {
		return true
	}
	list := value.([]any)
	return (shape[0] == schema.Dynamic || shape[0] == len(list)) && !slices.ContainsFunc(list, func(inner any) bool { return !fits(shape[1:], inner) })
}

// column returns a table of one column, whose rows are given as JSON.
func column(f schema.Field, rows string) columntest.Table {
	return columntest.Table{Fields: []schema.Field{f}, Columns: [][]any{parse(f, rows)}}
}

func join(tables ...columntest.Table) (all columntest.Table) {
	for _, t := range tables {
		all.Fields, all.Columns = append(all.Fields, t.Fields...), append(all.Columns, t.Columns...)
	}
	return all
}

// parse reads rows of integers, bools or text. A struct is a list of its members.
func parse(f schema.Field, rows string) []any {
	var values any
	if err := json.Unmarshal([]byte(rows), &values); err != nil {
		panic(err)
	}
	var convert func(f schema.Field, depth int, value any) any
	convert = func(f schema.Field, depth int, value any) any {
		switch value := value.(type) {
		case string:
			return []byte(value)
		case float64:
			return integer(int(value), f.DType.Width())
		case []any:
			for i := range value {
				if depth > 0 {
					value[i] = convert(f, depth-1, value[i])
				} else {
					value[i] = convert(f.Fields[i], len(f.Fields[i].Shape), value[i])
				}
			}
		}
		return value
	}
	return convert(f, len(f.Shape)+1, values).([]any)
}

func integer(n, width int) any { return binary.LittleEndian.AppendUint64(nil, uint64(n))[:width] }
