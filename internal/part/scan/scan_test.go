package scan_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/flightsrv/flightsrv/internal/column/columntest"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/part/scan"
	"github.com/flightsrv/flightsrv/schema"
)

// newTable fails the test if a scan leaves memory reserved.
func newTable(t *testing.T, p columntest.Part) *scan.Table {
	var reserved atomic.Int64
	t.Cleanup(func() {
		if reserved.Load() != 0 {
			t.Errorf("%d bytes are still reserved", reserved.Load())
		}
	})
	return &scan.Table{
		Rows: p.Info.Rows, Fields: p.Fields, Groups: []scan.Group{p.Group()}, AtOnce: 3,
		Read: func(_ context.Context, _ part.Info, offset, length int64) (io.ReadCloser, error) {
			return p.ReadRange(offset, length)
		},
		Reserve: func(_ context.Context, bytes int64) (func(), error) {
			reserved.Add(bytes)
			return func() { reserved.Add(-bytes) }, nil
		},
	}
}

// collect joins what read returns for each block.
func collect(t *testing.T, table *scan.Table, ref scan.Ref, read func(c *scan.Cells, rows int) []any) (all []any) {
	t.Helper()
	var next int64
	columntest.Check(t, table.Scan(t.Context(), []scan.Ref{ref}, func(b scan.Block) func() error {
		values := read(b.Cells[0], b.Rows)
		return func() error {
			if b.First != next {
				return fmt.Errorf("a block begins at row %d, want %d", b.First, next)
			}
			all, next = append(all, values...), next+int64(b.Rows)
			return nil
		}
	}))
	return all
}

// flatten returns the non-null values that are depth lists below values.
func flatten(values []any, depth int) (flat []any) {
	for _, value := range values {
		if value != nil && depth == 0 {
			flat = append(flat, value)
		} else if value != nil {
			flat = append(flat, flatten(value.([]any), depth-1)...)
		}
	}
	return flat
}

// checkField scans a field in every way that it allows, and then the fields inside it.
// values has one entry for each row, unless the field is inside a list.
func checkField(t *testing.T, table *scan.Table, name string, f schema.Field, values []any, inList bool) {
	ref, err := scan.Find(table.Fields, name)
	if (err != nil) != inList {
		t.Fatalf("%s: %v", name, err)
	}
	if !inList {
		ref.Values = ref.IsScalar()
		var want []any
		for _, value := range values {
			if !ref.Values && value != nil {
				value = true
			}
			want = append(want, value)
		}
		columntest.Equal(t, f, collect(t, table, ref, func(c *scan.Cells, rows int) []any {
			got := make([]any, rows)
			for row := range got {
				if !c.Null(row) && ref.Values {
					got[row] = append([]byte{}, c.Bytes(row)...)
				} else if !c.Null(row) {
					got[row] = true
				}
			}
			return got
		}), want)
	}
	for dim := 0; dim < len(f.Shape) && !inList; dim++ {
		checkLongest(t, table, ref, dim, values)
	}
	if f.Fields == nil {
		columntest.Equal(t, f, collect(t, table, scan.Elements(table.Fields, name), func(c *scan.Cells, _ int) (got []any) {
			for i := range c.Count() {
				got = append(got, append([]byte{}, c.Bytes(i)...))
			}
			return got
		}), flatten(values, len(f.Shape)))
	}
	if f.ListDepth() > 0 {
		values, inList = flatten(values, f.ListDepth()), true
	}
	for i, member := range f.Fields {
		inner := make([]any, len(values))
		for j, value := range values {
			if value != nil {
				inner[j] = value.([]any)[i]
			}
		}
		checkField(t, table, name+"."+member.Name, member, inner, inList)
	}
}

func checkLongest(t *testing.T, table *scan.Table, ref scan.Ref, dim int, values []any) {
	var want []any
	for _, value := range values {
		longest := 0
		for _, list := range flatten([]any{value}, dim) {
			longest = max(longest, len(list.([]any)))
		}
		want = append(want, uint32(longest))
	}
	columntest.Equal(t, ref.Field, collect(t, table, ref, func(c *scan.Cells, rows int) (got []any) {
		for _, n := range c.Longest(rows, dim) {
			got = append(got, n)
		}
		return got
	}), want)
}

func TestAScanSeesTheRowsThatWereWritten(t *testing.T) {
	columntest.Seeds(t, 100, func(t *testing.T, r *rand.Rand) {
		rows := columntest.Random(r, 4, 1+r.IntN(80))
		p := rows.Write(t, 10+r.IntN(40), []part.Compression{part.None, part.Zstd}[r.IntN(2)])
		if r.IntN(4) == 0 { // as in manifests of older releases
			p.Info.Blocks[0].DirectoriesCRC = 0
		}
		for i, f := range p.Fields {
			checkField(t, newTable(t, p), f.Name, f, rows.Columns[i], false)
		}
	})
}

func TestCellsReadNumbers(t *testing.T) {
	ones := slices.Repeat([]byte{0xff}, 8)
	for _, c := range []struct {
		dtype schema.DType
		value []byte
		want  float64
	}{
		{"int8", ones[:1], -1}, {"uint8", ones[:1], 255}, {"bool", []byte{1}, 1}, {"timestamp[us]", ones, -1},
		{"decimal64(9, 2)", ones, -0.01}, {"float32", binary.LittleEndian.AppendUint32(nil, math.Float32bits(1.5)), 1.5},
	} {
		rows := columntest.Table{Fields: []schema.Field{columntest.Field("x", c.dtype, 0)}, Columns: [][]any{{c.value}}}
		table := newTable(t, rows.Write(t, 1, part.None))
		got := collect(t, table, scan.Elements(table.Fields, "x"), func(cells *scan.Cells, _ int) []any { return []any{cells.Float(0)} })
		if got[0] != c.want {
			t.Errorf("%s: got %v, want %v", c.dtype, got, c.want)
		}
	}
}

func texts(t *testing.T) (columntest.Part, []scan.Ref) {
	var rows columntest.Table
	rows.Add(columntest.Field("text", "string", 0), 30, func(row int) any { return make([]byte, 1000+row) })
	p := rows.Write(t, 10, part.None)
	ref, err := scan.Find(p.Fields, "text")
	columntest.Check(t, err)
	return p, []scan.Ref{ref}
}

func ignore(scan.Block) func() error { return func() error { return nil } }

func TestAScanOfLengthsReadsNoValues(t *testing.T) {
	p, refs := texts(t)
	table := newTable(t, p)
	var fetched atomic.Int64
	table.Read = func(_ context.Context, _ part.Info, offset, length int64) (io.ReadCloser, error) {
		fetched.Add(length)
		return p.ReadRange(offset, length)
	}
	lengths := collect(t, table, refs[0], func(c *scan.Cells, _ int) []any { return []any{c.Len(9)} })
	if !slices.Equal(lengths, []any{1009, 1019, 1029}) || fetched.Load() > 1000 {
		t.Errorf("got %v, from %d bytes", lengths, fetched.Load())
	}
}

func TestTheErrorOfTheEarliestBlockWins(t *testing.T) {
	p, refs := texts(t)
	lastVisited := make(chan struct{})
	err := newTable(t, p).Scan(t.Context(), refs, func(b scan.Block) func() error {
		if b.First == 20 {
			close(lastVisited)
		}
		if b.First == 0 {
			<-lastVisited
		}
		return func() error { return fmt.Errorf("row %d", b.First) }
	})
	if err == nil || err.Error() != "row 0" {
		t.Errorf("got %v", err)
	}
}

func TestFailures(t *testing.T) {
	p, refs := texts(t)
	table := newTable(t, p)
	table.Reserve = func(context.Context, int64) (func(), error) { return nil, fault.TooLarge }
	if err := table.Scan(t.Context(), refs, ignore); !errors.Is(err, fault.TooLarge) {
		t.Errorf("without memory: %v", err)
	}
	block := p.Info.Blocks[0]
	p.Data[block.Size-block.TableSize] ^= 1 // in the last offset of the row directory
	if err := newTable(t, p).Scan(t.Context(), refs, ignore); !errors.Is(err, fault.Damaged) {
		t.Errorf("with a damaged directory: %v", err)
	}
	if _, err := scan.Find(p.Fields, "test"); err == nil || !strings.Contains(err.Error(), `did you mean "text"?`) {
		t.Errorf("with an unknown column: %v", err)
	}
}
