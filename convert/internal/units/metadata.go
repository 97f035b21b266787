package units

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/schema"
)

// fileNameColumn names the file of a row. A row may have more, in columns such as mask_file_name.
const fileNameColumn = "file_name"

// metadataTable is a table that describes samples, as in Hugging Face's folders. It is held in memory.
type metadataTable struct {
	path    string
	recipe  string // all that its rows depend on
	fields  []schema.Field
	schema  *arrow.Schema
	columns []arrow.Array
	rows    []int // those that are part of the dataset
}

// describedRows joins each of the tables with the samples that it names.
func (b *Builder) describedRows(ctx context.Context, tables, samples []int) (sets []sampleRows, _ error) {
	if len(tables) == 0 {
		if option := b.Rules.TextOption(); option != "" && (option != "encoding" || !b.has(source.Document)) {
			return nil, source.Errorf(b.Files[0].Path, "it is no table in text, so %s does not apply; leave that out", fault.Option(option))
		}
		return nil, nil
	}
	options := b.Rules.Reading
	if options.PerFile = nil; len(options.Columns) > 0 {
		options.Columns = append(slices.Clip(options.Columns), "*"+fileNameColumn)
	}
	rules, err := reading.New(options)
	if err != nil {
		return nil, err
	}
	byPath := make(map[string]int, len(samples))
	for _, i := range samples {
		byPath[b.Files[i].Path] = i
	}
	err = b.eachUnitApart(ctx, tables, rules, b.Warn, func(u format.Unit, i int, local string) error {
		m := &metadataTable{path: u.Path, fields: u.Fields, recipe: fmt.Sprint(format.Version(b.Files[i].Format), b.Hashes[i].Digest, u.Recipe)}
		if err := fault.Invalid.Guard(func() error { return m.load(ctx, u, local, b.Resources) }); err != nil || m.columns == nil {
			return source.Error(u.Path, err)
		}
		set, err := b.join(m, byPath)
		if len(set.rows) > 0 {
			sets = append(sets, set)
		}
		return source.Error(u.Path, err)
	})
	return sets, err
}

// load reads all the rows of a unit. If it has none, the columns stay nil.
func (m *metadataTable) load(ctx context.Context, u format.Unit, local string, resources format.Resources) error {
	segments, err := u.Open([]string{local})
	if err != nil || len(segments) == 0 {
		return err
	}
	if segments[0].Close != nil {
		defer segments[0].Close()
	}
	m.schema = segments[0].Schema
	batches := make([][]arrow.Array, m.schema.NumFields())
	for _, s := range segments {
		err := s.Read(ctx, resources, func(columns []arrow.Array, _ float64) error {
			for i := range columns { // a batch is valid only during this call
				copied, err := array.Concatenate(columns[i:i+1], memory.DefaultAllocator)
				if err != nil {
					return err
				}
				batches[i] = append(batches[i], copied)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	for i := 0; i < len(batches) && batches[i] != nil; i++ {
		column, err := array.Concatenate(batches[i], memory.DefaultAllocator)
		if err != nil {
			return fmt.Errorf("column %q cannot be held in memory (%w); give each subfolder a table of its own", m.schema.Field(i).Name, err)
		}
		m.columns = append(m.columns, column)
	}
	return nil
}

// join finds the files that a table's rows name, relative to its folder.
func (b *Builder) join(m *metadataTable, byPath map[string]int) (set sampleRows, _ error) {
	var names []arrow.Array
	for i, field := range m.schema.Fields() {
		if column, isNames := strings.CutSuffix("_"+field.Name, "_"+fileNameColumn); isNames && schema.DType(field.Type.Name()) != schema.Null {
			names, set.names = append(names, m.columns[i]), append(set.names, strings.TrimPrefix(column, "_"))
		}
	}
	if names == nil {
		return set, fault.Errorf("it has no column %s to name the files that its rows describe; give that column this name, or leave the table out with %s", fileNameColumn, fault.Option("exclude"))
	}
	set.table = m
	for n := range names[0].Len() {
		row, err := b.filesOfRow(m, names, n, byPath)
		if err != nil {
			return set, fmt.Errorf("row %d: %w", n, err)
		} else if row != nil {
			set.rows, m.rows = append(set.rows, row), append(m.rows, n)
		}
	}
	if slot := slices.Index(set.names, ""); slot >= 0 { // file_name's column is named after its kind of file
		if n := slices.IndexFunc(set.rows, func(row []int) bool { return row[slot] != noFile }); n >= 0 {
			set.names[slot] = b.Files[set.rows[n][slot]].Format.Column
		}
	}
	return set, nil
}

// filesOfRow returns nil for a row whose file the user has left out, with "exclude" or "split".
func (b *Builder) filesOfRow(m *metadataTable, names []arrow.Array, n int, byPath map[string]int) ([]int, error) {
	row := slices.Repeat([]int{noFile}, len(names))
	for slot, column := range names {
		if column.IsNull(n) {
			continue
		}
		name := path.Clean(strings.ReplaceAll(column.ValueStr(n), `\`, "/")) // as written on Windows
		file := name
		if !path.IsAbs(name) {
			file = source.Parent(m.path) + "/" + name
		}
		var found bool
		if row[slot], found = byPath[file]; found {
			continue
		} else if discover.LeftOut(b.Rules.Reading, b.Patterns, file, name) {
			return nil, nil
		}
		return nil, fault.Errorf("it names %q, which is not among the source's files; restore that file, or do without the row by giving its name to %s", name, fault.Option("exclude"))
	}
	if slices.Max(row) == noFile {
		return nil, errors.New("it names no file; remove it")
	}
	return row, nil
}

// undescribed returns the samples that no table names. It fails if one of them is in a split that has a table.
func (b *Builder) undescribed(sets []sampleRows, samples []int) ([]int, error) {
	named, tableOf := make(map[int]bool), make(map[string]string)
	for _, set := range sets {
		for _, row := range set.rows {
			tableOf[b.Files[firstFile(row)].Split] = set.table.path
			for _, i := range row {
				named[i] = true
			}
		}
	}
	rest := slices.DeleteFunc(slices.Clone(samples), func(i int) bool { return named[i] })
	for _, i := range rest {
		if table := tableOf[b.Files[i].Split]; table != "" {
			return nil, source.Errorf(b.Files[i].Path, "no row of %q names it, and %d files have no row; add their rows, or leave them out with %s", table, len(rest), fault.Option("exclude"))
		}
	}
	return rest, nil
}
