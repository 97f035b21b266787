package units

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

const labelColumn, maskColumn, pathColumn = "label", "mask", "path"

// sampleSchema is the columns of a set of sampleRows: those of the files, then the details or a label, and then the path.
type sampleSchema struct {
	columns []sampleColumn
	details *format.Details
	classes []string // nil if there is no label
	rules   *reading.Rules
}

func (s *sampleSchema) hasPath() bool {
	return s.details == nil || !s.details.Schema.HasField(pathColumn)
}

// ownSchema has the columns that are not among the details.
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
	for i, c := range s.columns {
		if c.isMask {
			fields[i].Annotation = &schema.Annotation{Kind: protocol.MaskAnnotation}
		}
	}
	for _, class := range s.classes {
		label := &fields[len(s.columns)]
		label.Classes = append(label.Classes, display.Name(class))
	}
	if s.details != nil {
		if i := slices.IndexFunc(s.columns, func(c sampleColumn) bool { return s.details.Schema.HasField(c.name) }); i >= 0 {
			return nil, fmt.Errorf("it belongs in the column %q, which %q has already; rename that one", s.columns[i].name, s.details.Path)
		}
		fields = slices.Insert(fields, len(s.columns), s.details.Fields...)
	}
	if fields = slices.DeleteFunc(fields, func(f schema.Field) bool { return !s.rules.Keeps(f.Name) }); len(fields) == 0 {
		return nil, s.rules.NoColumnsError()
	}
	return fields, nil
}

// sampleGroup is the rows of one unit. It shares its slices with the source, which may have millions of files.
type sampleGroup struct {
	*sampleSchema
	path       string        // of the unit
	files      []source.File // of the whole source
	owner      *source.File  // this and the next two are as in sampleRows
	rows       [][]int
	detailRows []int
	gaps       format.Gaps
}

// ownFiles returns the indexes of the group's files, each once, and where each index is among them.
func (g *sampleGroup) ownFiles() (files []int, positions map[int]int) {
	files, positions = make([]int, 0, len(g.rows)), map[int]int{noFile: noFile}
	for _, row := range g.rows {
		for _, i := range row {
			if _, isKnown := positions[i]; !isKnown {
				positions[i], files = len(files), append(files, i)
			}
		}
	}
	return files, positions
}

// labelOf returns -1 for a row without a class.
func (g *sampleGroup) labelOf(row []int) int {
	if g.classes == nil {
		return -1
	} else if label, found := slices.BinarySearch(g.classes, g.files[firstFile(row)].Class()); found {
		return label
	}
	return -1
}

func (g *sampleGroup) open(inOrder []string) ([]format.Segment, error) {
	fields := g.ownSchema().Fields()
	if g.details != nil {
		fields = append(fields, g.details.Schema.Fields()...)
	}
	s := format.Segment{Path: g.path, Schema: arrow.NewSchema(fields, nil), Memory: 8 * format.BatchBytes, FileOf: g.fileOf, Gaps: g.gaps}
	files, _ := g.ownFiles()
	locals := make(map[int]string, len(files))
	for n, i := range files {
		locals[i], s.Size = inOrder[n], s.Size+g.files[i].Size
	}
	s.Read = func(ctx context.Context, _ format.Resources, emit format.Emit) error {
		return g.read(ctx, locals, emit)
	}
	return []format.Segment{s}, nil
}

func (g *sampleGroup) fileOf(row int64) string {
	if first := firstFile(g.rows[row]); first != noFile {
		return g.files[first].Path
	}
	return g.path
}

// read takes the files' local paths by their indexes.
func (g *sampleGroup) read(ctx context.Context, locals map[int]string, emit format.Emit) error {
	b := array.NewRecordBuilder(memory.DefaultAllocator, g.ownSchema())
	defer b.Release()
	var block format.Block
	start, pending := 0, 0
	for n := range g.rows {
		size, err := g.appendRow(b, n, locals)
		if err == nil && g.details != nil && !block.Has(g.detailRows[n]) {
			block, err = g.readDetails(n, locals)
		}
		if err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
		// A batch takes one run of a block's rows.
		runEnds := n == len(g.rows)-1 || (g.details != nil && (g.detailRows[n+1] != g.detailRows[n]+1 || !block.Has(g.detailRows[n+1])))
		if pending += size; pending < format.BatchBytes && !runEnds {
			continue
		}
		columns := slices.Clone(b.NewRecordBatch().Columns())
		if g.details != nil {
			columns = append(columns, sliceAll(block.Columns, g.detailRows[start]-block.First, g.detailRows[n]+1-block.First)...)
		}
		if err := emit(columns, float64(n+1)/float64(len(g.rows))); err != nil {
			return err
		}
		start, pending = n+1, 0
	}
	return nil
}

func (g *sampleGroup) readDetails(n int, locals map[int]string) (format.Block, error) {
	files := make([]source.File, len(g.rows[n]))
	for slot, i := range g.rows[n] {
		if i != noFile {
			files[slot] = g.files[i]
			files[slot].SetLocal(locals[i])
		}
	}
	block, err := g.details.Read(g.detailRows[n], files)
	if _, namesFile := errors.AsType[format.FileError](err); err != nil && !namesFile {
		err = format.FileError{Err: source.Error(g.fileOf(int64(n)), err)}
	}
	return block, err
}

func (g *sampleGroup) appendRow(b *array.RecordBuilder, n int, locals map[int]string) (size int, _ error) {
	row := g.rows[n]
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
	if g.classes != nil {
		f := g.files[firstFile(row)]
		b.Field(len(g.columns)).(*array.Int64Builder).AppendValues([]int64{int64(max(g.labelOf(row), 0))}, []bool{f.Class() != ""})
	}
	if g.hasPath() {
		path := pathOf(row, g.files, g.owner)
		b.Field(len(b.Fields())-1).(*array.StringBuilder).AppendValues([]string{path}, []bool{path != ""})
	}
	return size, nil
}

func (g *sampleGroup) readCell(c sampleColumn, f source.File, local string) ([]byte, error) {
	if f.Size > schema.MaxRowBytes {
		return nil, format.ErrLargeRow
	}
	return c.reader.ReadSample(local, c.member, g.rules)
}
