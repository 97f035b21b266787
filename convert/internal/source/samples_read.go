package source

import (
	"archive/zip"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/format/image/picture"
	"github.com/flightsrv/flightsrv/convert/internal/format/npy/npyfile"
	"github.com/flightsrv/flightsrv/convert/internal/format/text"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/schema"
)

const labelColumn, pathColumn = "label", "path"

// surveySample notes the arrays of a NumPy file that is one row. That of a .npy file has no name.
func surveySample(f File) (*Survey, error) {
	s := &Survey{Cells: make(map[string]cells.Encoding)}
	note := func(name string, values io.ReadCloser, err error) error {
		if err != nil {
			return err
		}
		defer values.Close()
		h, err := npyfile.ReadHeader(values)
		if err == nil {
			s.Cells[name] = arrayCells(h)
		}
		return err
	}
	if f.Format == discover.NPY {
		file, err := os.Open(f.Local)
		return s, note("", file, err)
	}
	archive, err := zip.OpenReader(f.Local)
	if err != nil {
		return nil, damagedNPZ(err)
	}
	defer archive.Close()
	for _, member := range archive.File {
		name := strings.TrimSuffix(member.Name, ".npy")
		values, err := member.Open()
		if err := note(name, values, err); err != nil {
			return nil, fmt.Errorf("array %q: %w", name, err)
		}
	}
	return s, nil
}

// arrayCells returns the encoding of cells that are NumPy files like the one with this header.
func arrayCells(h *npyfile.Header) cells.Encoding {
	return cells.Encoding{Kind: cells.NumPy, DType: h.Fields[0].Type.DType, Shape: slices.Repeat(schema.Shape{schema.Dynamic}, len(h.Shape))}
}

// sampleLayout is the columns of a set of sampleRows: those of the files, then the table's or a label, and then the path.
type sampleLayout struct {
	columns []sampleColumn
	table   *metadataTable
	classes []string // nil if there is no label
	rules   *reading.Rules
}

// label returns -1 for a file without a class.
func (l *sampleLayout) label(f File) int {
	if label, found := slices.BinarySearch(l.classes, f.Class); found {
		return label
	}
	return -1
}

func (l *sampleLayout) hasPath() bool { return l.table == nil || !l.table.schema.HasField(pathColumn) }

// ownSchema has the columns that are not the table's.
func (l *sampleLayout) ownSchema() *arrow.Schema {
	var fields []arrow.Field
	for _, c := range l.columns {
		field := arrow.Field{Name: c.name, Type: arrow.BinaryTypes.Binary, Nullable: len(l.columns) > 1}
		if c.format == discover.Text {
			field.Type = arrow.BinaryTypes.String
		}
		fields = append(fields, field)
	}
	if l.classes != nil {
		fields = append(fields, arrow.Field{Name: labelColumn, Type: arrow.PrimitiveTypes.Int64})
	}
	if l.hasPath() {
		fields = append(fields, arrow.Field{Name: pathColumn, Type: arrow.BinaryTypes.String})
	}
	return arrow.NewSchema(fields, nil)
}

// fields returns the columns that the user wants.
func (l *sampleLayout) fields() ([]schema.Field, error) {
	fields, err := schema.FromArrow(l.ownSchema())
	if err != nil {
		return nil, err
	}
	for _, class := range l.classes {
		label := &fields[len(l.columns)]
		label.Classes = append(label.Classes, display.Name(class))
	}
	if l.table != nil {
		if i := slices.IndexFunc(l.columns, func(c sampleColumn) bool { return l.table.schema.HasField(c.name) }); i >= 0 {
			return nil, fmt.Errorf("it belongs in the column %q, which %q has already; rename that one", l.columns[i].name, l.table.path)
		}
		fields = slices.Insert(fields, len(l.columns), l.table.fields...)
	}
	if fields = slices.DeleteFunc(fields, func(f schema.Field) bool { return !l.rules.Keeps(f.Name) }); len(fields) == 0 {
		return nil, noneOfColumns(l.rules)
	}
	return fields, nil
}

// sampleGroup reads the rows of one unit.
type sampleGroup struct {
	*sampleLayout
	files     []File
	size      int64
	rows      [][]int // each has an index into files, or noFile, for each column of files
	tableRows []int   // the metadata table's row for each of rows
}

func (g *sampleGroup) open(locals []string) ([]Segment, error) {
	fields := g.ownSchema().Fields()
	if g.table != nil {
		fields = append(fields, g.table.schema.Fields()...)
	}
	return []Segment{{
		Path: g.files[0].Path, Schema: arrow.NewSchema(fields, nil), Size: g.size, Memory: 8 * batchBytes,
		Read:   func(ctx context.Context, _ Room, emit Emit) error { return g.read(ctx, locals, emit) },
		FileOf: func(row int64) string { return g.files[first(g.rows[row])].Path },
	}}, nil
}

func (g *sampleGroup) read(ctx context.Context, locals []string, emit Emit) error {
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
		if pending += size; pending < batchBytes && !runEnds {
			continue
		}
		columns := b.NewRecordBatch().Columns()
		if g.table != nil {
			columns = slices.Concat(columns, g.table.slice(g.tableRows[start], g.tableRows[n]+1))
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
		if file := row[c.place]; file != noFile && g.rules.Keeps(c.name) {
			var err error
			if data, err = g.readCell(c, g.files[file], locals[file]); err != nil {
				return 0, Blamed{discover.Blame(g.files[file].Path, err)}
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
	f := g.files[first(row)]
	if g.classes != nil {
		b.Field(len(g.columns)).(*array.Int64Builder).AppendValues([]int64{int64(max(g.label(f), 0))}, []bool{f.Class != ""})
	}
	if g.hasPath() {
		b.Field(len(b.Fields()) - 1).(*array.StringBuilder).Append(pathOf(f))
	}
	return size, nil
}

// readCell returns nil for an array that a .npz file lacks.
func (g *sampleGroup) readCell(c sampleColumn, f File, local string) ([]byte, error) {
	if f.Size > schema.MaxRowBytes {
		return nil, errLargeRow
	}
	switch c.format {
	case discover.NPZ:
		return readMember(local, c.member+".npy")
	case discover.Text:
		return text.ReadAll(local, g.rules)
	}
	data, err := os.ReadFile(local)
	if err != nil {
		return nil, err
	}
	return data, checkKind(c.format, data)
}

// checkKind fails for a file that only has the name of its format, such as the error page of a failed download.
func checkKind(format discover.Format, data []byte) error {
	head := string(data[:min(len(data), 12)])
	switch format {
	case discover.Image:
		if !picture.Is(head) {
			return fmt.Errorf("%w: it starts with %q; replace or remove it", picture.ErrUnknown, head)
		}
	case discover.Audio, discover.Video:
		if kind := http.DetectContentType(data); strings.HasPrefix(kind, "image/") || (strings.HasPrefix(kind, "text/") && utf8.Valid(data)) {
			return fmt.Errorf("it is no %s: it starts with %q; replace or remove it", format, head)
		}
	}
	return nil
}

func readMember(path, name string) ([]byte, error) {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return nil, damagedNPZ(err)
	}
	defer archive.Close()
	i := slices.IndexFunc(archive.File, func(member *zip.File) bool { return member.Name == name })
	if i < 0 {
		return nil, nil
	} else if archive.File[i].UncompressedSize64 > schema.MaxRowBytes {
		return nil, errLargeRow
	}
	values, err := archive.File[i].Open()
	if err != nil {
		return nil, err
	}
	defer values.Close()
	return io.ReadAll(values)
}
