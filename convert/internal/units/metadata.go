package units

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/schema"
)

// fileNameColumn names the file of a row. A row may have more, in columns such as mask_file_name.
const fileNameColumn = "file_name"

// describedRows joins each of the tables with the samples that it names, as in Hugging Face's folders.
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
		var set sampleRows
		details, err := b.storeTable(ctx, u, i, local, func(columns *arrow.Schema, block format.Block) error {
			return b.join(&set, u.Path, columns, block, byPath)
		})
		if err != nil || len(set.rows) == 0 {
			return source.Error(u.Path, err)
		}
		if slot := slices.Index(set.names, ""); slot >= 0 { // file_name's column is named after its kind of file
			set.names[slot] = b.formatOf(set, slot).Column
		}
		set.details = details
		sets = append(sets, set)
		return nil
	})
	return sets, err
}

// join adds a block of a table's rows to a set. They name their files relative to the table's folder.
func (b *Builder) join(set *sampleRows, table string, columns *arrow.Schema, block format.Block, byPath map[string]int) error {
	var names []arrow.Array
	set.names = nil
	for i, field := range columns.Fields() {
		if column, isNames := strings.CutSuffix("_"+field.Name, "_"+fileNameColumn); isNames && schema.DType(field.Type.Name()) != schema.Null {
			names, set.names = append(names, block.Columns[i]), append(set.names, strings.TrimPrefix(column, "_"))
		}
	}
	if names == nil {
		return fault.Errorf("it has no column %s to name the files that its rows describe; give that column this name, convert the table itself with %s, or leave it out with %s",
			fileNameColumn, fault.Option("files"), fault.Option("exclude"))
	}
	for n := range names[0].Len() {
		row, err := b.filesOfRow(table, names, n, byPath)
		if err != nil {
			return fmt.Errorf("row %d: %w", block.First+n, err)
		} else if row != nil {
			set.rows, set.detailRows = append(set.rows, row), append(set.detailRows, block.First+n)
		}
	}
	return nil
}

// filesOfRow returns nil for a row whose file the user has left out, with "exclude" or "split".
func (b *Builder) filesOfRow(table string, names []arrow.Array, n int, byPath map[string]int) ([]int, error) {
	row := slices.Repeat([]int{noFile}, len(names))
	for slot, column := range names {
		if column.IsNull(n) {
			continue
		}
		name := path.Clean(strings.ReplaceAll(column.ValueStr(n), `\`, "/")) // as written on Windows
		file := name
		if !path.IsAbs(name) {
			file = source.Parent(table) + "/" + name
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
			tableOf[b.Files[firstFile(row)].Split()] = set.details.Path
			for _, i := range row {
				named[i] = true
			}
		}
	}
	rest := slices.DeleteFunc(slices.Clone(samples), func(i int) bool { return named[i] })
	for _, i := range rest {
		if table := tableOf[b.Files[i].Split()]; table != "" {
			return nil, source.Errorf(b.Files[i].Path, "no row of %q names it, and %d files have no row; add their rows, or leave them out with %s", table, len(rest), fault.Option("exclude"))
		}
	}
	return rest, nil
}
