package columntest

import (
	"bytes"
	"context"
	"io"
	"reflect"
	"testing"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/part/scan"
	"github.com/flightsrv/flightsrv/schema"
	"github.com/flightsrv/flightsrv/shapeinfer"
)

// Part is a table, written as one part in memory.
type Part struct {
	Fields []schema.Field // as in a manifest: with shapes, counts of nulls and storage
	Layout *part.Layout
	Info   part.Info
	Data   []byte
}

// Group returns the part as a column group to scan.
func (p Part) Group() scan.Group {
	find := func(_ context.Context, rows []int64) (all []scan.Found, _ error) {
		for _, row := range rows {
			var f scan.Found
			for f.Part = &p.Info; f.FirstRow+f.Block().Rows <= row; f.Index++ {
				f.FirstRow += f.Block().Rows
			}
			all = append(all, f)
		}
		return all, nil
	}
	return scan.Group{Fields: p.Fields, Layout: p.Layout, Find: find}
}

// Infer returns the fields that a manifest would have for the table.
func (t Table) Infer(tb testing.TB) []schema.Field {
	tb.Helper()
	rules, err := shapeinfer.NewRules(t.Fields, nil)
	Check(tb, err)
	var summary shapeinfer.Summary
	_, err = rules.Fold(&summary, t.Vectors())
	Check(tb, err)
	return rules.Fields(&summary)
}

// Write writes the table in blocks of blockRows rows.
func (t Table) Write(tb testing.TB, blockRows int, c part.Compression) Part {
	tb.Helper()
	var blocks [][]*vector.Vector
	for lo := 0; lo < t.Rows(); lo += blockRows {
		blocks = append(blocks, t.Slice(lo, min(lo+blockRows, t.Rows())).Vectors())
	}
	return WriteBlocks(tb, t.Infer(tb), c, blocks...)
}

// WriteBlocks writes vectors that fit the fields.
func WriteBlocks(tb testing.TB, fields []schema.Field, c part.Compression, blocks ...[]*vector.Vector) Part {
	tb.Helper()
	var out bytes.Buffer
	layout := part.NewLayout(fields)
	w := part.NewWriter(&out, layout, c)
	for _, block := range blocks {
		Check(tb, w.WriteBlock(block))
	}
	info, err := w.Close()
	Check(tb, err)
	return Part{fields, layout, info, out.Bytes()}
}

// ReadRange reads the part's bytes, as a store would.
func (p Part) ReadRange(offset, length int64) (io.ReadCloser, error) {
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(p.Data), offset, length)), nil
}

// Check ends the test if err is not nil.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Equal ends the test at the first row in which two columns differ.
func Equal(tb testing.TB, f schema.Field, got, want []any) {
	tb.Helper()
	if len(got) != len(want) {
		tb.Fatalf("column %s has %d rows, want %d", f.Name, len(got), len(want))
	}
	for row := range want {
		if !reflect.DeepEqual(got[row], want[row]) {
			tb.Fatalf("column %s (%s, storage %q), row %d:\n got %.500v\nwant %.500v", f.Name, f.TypeName(), f.Storage, row, got[row], want[row])
		}
	}
}
