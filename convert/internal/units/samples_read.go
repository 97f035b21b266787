package units

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/schema"
)

const labelColumn, pathColumn = "label", "path"

// sampleSchema is the columns of a set of sampleRows: those of the files, then the table's or a label, and then the path.
type sampleSchema struct {
	columns []sampleColumn
	table   *metadataTable
	classes []string // nil if there is no label
	rules   *reading.Rules
}

// label returns -1 for a file without a class.
func (s *sampleSchema) label(f source.File) int {
	if label, found := slices.BinarySearch(s.classes, f.Class); found {
		return label
	}
	return -1
}

func (s *sampleSchema) hasPath() bool { return s.table == nil || !s.table.schema.HasField(pathColumn) }

// ownSchema has the columns that are not the table's.
func (s *sampleSchema) ownSchema() *arrow.Schema {
	var fields []arrow.Field
	for _, c := range s.columns {
		field := arrow.Field{Name: c.name, Type: arrow.BinaryTypes.Binary, Nullable: len(s.columns) > 1}
		if c.reader.Kind == source.Document {
			field.Type = arrow.BinaryTypes.String
		}
		fields = append(fields, field)
	}
	if s.classes != nil {
		fields = append(fields, arrow.Field{Name: labelColumn, Type: arrow.PrimitiveTypes.Int64})
	}
	if s.hasPath() {
		fields = append(fields, arrow.Field{Name: pathColumn, Type: arrow.BinaryTypes.String})
	}
	return arrow.NewSchema(fields, nil)
}

// fields returns the columns that the user wants.
func (s *sampleSchema) fields() ([]schema.Field, error) {
	fields, err := schema.FromArrow(s.ownSchema())
	if err != nil {
		return nil, err
	}
	for _, class := range s.classes {
		label := &fields[len(s.columns)]
		label.Classes = append(label.Classes, display.Name(class))
	}
	if s.table != nil {
		if i := slices.IndexFunc(s.columns, func(c sampleColumn) bool { return s.table.schema.HasField(c.name) }); i >= 0 {
			return nil, fmt.Errorf("it belongs in the column %q, which %q has already; rename that one", s.columns[i].name, s.table.path)
		}
		fields = slices.Insert(fields, len(s.columns), s.table.fields...)
	}
	if fields = slices.DeleteFunc(fields, func(f schema.Field) bool { return !s.rules.Keeps(f.Name) }); len(fields) == 0 {
		return nil, s.rules.NoColumnsError()
	}
	return fields, nil
}

// sampleGroup reads the rows of one unit.
type sampleGroup struct {
	*sampleSchema
	files     []source.File
	size      int64
	rows      [][]int // as in sampleRows, but with indexes into files
	tableRows []int   // the metadata table's row for each of rows
}

func (g *sampleGroup) open(locals []string) ([]format.Segment, error) {
	fields := g.ownSchema().Fields()
	if g.table != nil {
		fields = append(fields, g.table.schema.Fields()...)
	}
	return []format.Segment{{
		Path: g.files[0].Path, Schema: arrow.NewSchema(fields, nil), Size: g.size, Memory: 8 * format.BatchBytes,
		Read: func(ctx context.Context, _ format.Resources, emit format.Emit) error {
			return g.read(ctx, locals, emit)
		},
		FileOf: func(row int64) string { return g.files[firstFile(g.rows[row])].Path },
	}}, nil
}

func (g *sampleGroup) read(ctx context.Context, locals []string, emit format.Emit) error {
	b := array.NewRecordBuilder(memory.DefaultAllocator, g.ownSchema())
	defer b.Release()
	start, pending := 0, 0
	for n, row := range g.rows {
		size, err := g.appendRow(b, row, locals)
		if err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
		// A batch takes one run of the table's rows.
		runEnds := n == len(g.rows)-1 || (g.table != nil && g.tableRows[n+1] != g.tableRows[n]+1)
		if pending += size; pending < format.BatchBytes && !runEnds {
			continue
		}
		columns := slices.Clone(b.NewRecordBatch().Columns())
		if g.table != nil {
			for _, column := range g.table.columns {
				columns = append(columns, array.NewSlice(column, int64(g.tableRows[start]), int64(g.tableRows[n]+1)))
			}
		}
		if err := emit(columns, float64(n+1)/float64(len(g.rows))); err != nil {
			return err
		}
		start, pending = n+1, 0
	}
	return nil
}

func (g *sampleGroup) appendRow(b *array.RecordBuilder, row []int, locals []string) (size int, _ error) {
	for i, c := range g.columns {
		var data []byte
		if file := row[c.slot]; file != noFile && g.rules.Keeps(c.name) {
			var err error
			if data, err = g.readCell(c, g.files[file], locals[file]); err != nil {
				return 0, format.FileError{Err: source.Error(g.files[file].Path, err)}
			}
		}
		if size += len(data); data == nil {
			b.Field(i).AppendNull()
		} else if texts, isText := b.Field(i).(*array.StringBuilder); isText {
			texts.BinaryBuilder.Append(data)
		} else {
			b.Field(i).(*array.BinaryBuilder).Append(data)
		}
	}
	f := g.files[firstFile(row)]
	if g.classes != nil {
		b.Field(len(g.columns)).(*array.Int64Builder).AppendValues([]int64{int64(max(g.label(f), 0))}, []bool{f.Class != ""})
	}
	if g.hasPath() {
		b.Field(len(b.Fields()) - 1).(*array.StringBuilder).Append(pathOf(f))
	}
	return size, nil
}

func (g *sampleGroup) readCell(c sampleColumn, f source.File, local string) ([]byte, error) {
	if f.Size > schema.MaxRowBytes {
		return nil, format.ErrLargeRow
	}
	return c.reader.ReadSample(local, c.member, g.rules)
}
