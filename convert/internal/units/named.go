package units

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/internal/source/labels"
	"github.com/flightsrv/flightsrv/internal/source/named"
	"github.com/flightsrv/flightsrv/internal/ui/suggest"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// finder finds the files that rows name.
type finder struct {
	index    *named.Index
	excludes func(folder, path string) bool
}

func (b *Builder) newFinder() finder {
	return finder{named.NewIndex(b.Files), discover.Excluder(b.Rules.Exclude)}
}

// find returns noFile for a file that the user has left out.
func (x finder) find(folder, name string) (int, error) {
	file, err := named.Path(folder, name)
	if err != nil {
		return noFile, fault.Errorf("%w; correct the name, or give %s a folder that holds it", err, fault.Option("files"))
	} else if x.excludes(folder, file) {
		return noFile, nil
	}
	i, found, err := x.index.Find(file)
	if err == nil && !found {
		err = fault.Errorf("it names %.300q, but there is no file %.600q; restore that file, give %s the folder that holds it, or do without the row by giving its name to %s",
			name, file, fault.Option("files"), fault.Option("exclude"))
	}
	return i, err
}

// Needed reports, for each file, whether the conversion reads it. It reads the tables to see which files they name,
// and needs neither hashes nor surveys.
func (b *Builder) Needed(ctx context.Context) ([]bool, error) {
	needed, x := make([]bool, len(b.Files)), b.newFinder()
	for i, f := range b.Files {
		needed[i] = !f.Named
	}
	err := b.eachNamingTable(ctx, func(fault.Text) {}, func(u format.Unit, table int, local string) error {
		var set sampleRows
		_, err := b.eachBlock(ctx, u, local, x.joiner(&set, b.Files[table].Folders()))
		for _, row := range set.rows {
			for _, i := range row {
				if i != noFile {
					needed[i] = true
				}
			}
		}
		return err
	})
	return needed, err
}

// namedRows joins each table with the files that it names under the option "files".
func (b *Builder) namedRows(ctx context.Context) (sets []sampleRows, _ error) {
	x := b.newFinder()
	err := b.eachNamingTable(ctx, b.Warn, func(u format.Unit, table int, local string) (err error) {
		set := sampleRows{owner: &b.Files[table]}
		if set.details, err = b.storeTable(ctx, u, table, local, x.joiner(&set, set.owner.Folders())); err != nil || len(set.rows) == 0 {
			return err
		}
		err = b.nameColumns(&set)
		sets = append(sets, set)
		return err
	})
	if err == nil && sets == nil {
		err = source.Errorf(b.Files[0].Path, "it has no row that names a file; add some, or leave out %s", fault.Option("files"))
	}
	return sets, err
}

// eachNamingTable is eachUnitApart for the tables. It reads the columns of names as text, so that 007 stays as it is.
func (b *Builder) eachNamingTable(ctx context.Context, warn func(fault.Text), fn func(u format.Unit, table int, local string) error) error {
	options := b.Rules.Reading
	options.Types = maps.Collect(maps.All(options.Types))
	for column := range options.Files {
		if t := b.Rules.TypeOf(column); t != schema.Int64 && t != schema.Int32 {
			options.Types[column] = string(schema.String)
		}
		if len(options.Columns) > 0 {
			options.Columns = append(slices.Clip(options.Columns), column)
		}
	}
	rules, err := reading.New(options)
	if err != nil {
		return err
	}
	var tables []int
	for i, f := range b.Files {
		if !f.Named {
			tables = append(tables, i)
		}
	}
	return b.eachUnitApart(ctx, tables, rules, warn, func(u format.Unit, i int, local string) error {
		return source.Error(u.Path, fn(u, i, local))
	})
}

// joiner returns a visitor that adds a table's rows to a set, with a slot for each of the folders.
func (x finder) joiner(set *sampleRows, folders []protocol.Folder) visitor {
	return func(columns *arrow.Schema, block format.Block) error {
		names := make([]arrow.Array, len(folders))
		for slot, folder := range folders {
			at := columns.FieldIndices(folder.Column)
			if at == nil {
				var known []string
				for _, f := range columns.Fields() {
					known = append(known, f.Name)
				}
				return fault.Errorf("there is no column %q for %s; %s", folder.Column, fault.Option("files"), suggest.Among(folder.Column, "columns", known))
			}
			names[slot] = block.Columns[at[0]]
		}
		for n := range names[0].Len() {
			row, err := x.filesOf(names, n, folders)
			if err != nil {
				return fmt.Errorf("row %d: %w", block.First+n, err)
			} else if row != nil {
				set.rows, set.detailRows = append(set.rows, row), append(set.detailRows, block.First+n)
			}
		}
		return nil
	}
}

// filesOf returns nil for a row that has a file which the user has left out.
func (x finder) filesOf(names []arrow.Array, n int, folders []protocol.Folder) (row []int, firstErr error) {
	row = slices.Repeat([]int{noFile}, len(folders))
	for slot, folder := range folders {
		name, ok := nameAt(names[slot], n)
		if !ok {
			return nil, fault.Errorf("column %q holds %.60s, which is no file's name; give %s a column of text or whole numbers", folder.Column, names[slot].ValueStr(n), fault.Option("files"))
		} else if name == "" {
			continue
		}
		var err error
		if row[slot], err = x.find(folder.Path, name); err == nil && row[slot] == noFile {
			return nil, nil // even if another of its files is missing
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return row, firstErr
}

// nameAt returns the text of a cell, or "" for a null.
func nameAt(column arrow.Array, n int) (name string, ok bool) {
	if column.IsNull(n) || column.DataType().ID() == arrow.NULL {
		return "", true
	}
	switch c := column.(type) {
	case *array.Dictionary:
		return nameAt(c.Dictionary(), c.GetValueIndex(n))
	case interface{ Value(int) string }:
		return c.Value(n), true
	case *array.Float64: // pandas makes floats of integers that have nulls
		number := c.Value(n)
		if math.IsNaN(number) {
			return "", true
		}
		return strconv.FormatFloat(number, 'f', 0, 64), number == math.Trunc(number) && math.Abs(number) < 1<<53
	}
	return column.ValueStr(n), arrow.IsInteger(column.DataType().ID())
}

// nameSuffix matches the part of a column's name that says that it holds names, as in mask_path.
var nameSuffix = regexp.MustCompile(`(?i)(^|[_ ])(file_?name|file_?path|path|file|name|id)$`)

// nameColumns names the columns of a set's files. A column of names that is in the way gets the suffix _path.
func (b *Builder) nameColumns(set *sampleRows) error {
	folders, d := set.owner.Folders(), set.details
	for slot, folder := range folders {
		name := ""
		if len(b.Rules.Files[folder.Column]) > 1 {
			name = labels.ColumnOf(path.Base(folder.Path))
		} else if len(folders) > 1 {
			name = nameSuffix.ReplaceAllString(folder.Column, "")
		}
		name = cmp.Or(name, b.formatOf(*set, slot).Column)
		if other := slices.Index(set.names, name); other >= 0 {
			return fault.Errorf("the files of %q and of %q would both be the column %q; give %s columns or folders that say what each holds, such as image and mask",
				folders[other].Path, folder.Path, name, fault.Option("files"))
		}
		set.names = append(set.names, name)
		if b.Rules.Files[name] == nil {
			continue
		}
		columns := d.Schema.Fields()
		columns[d.Schema.FieldIndices(name)[0]].Name += "_path"
		d.Schema, d.Fields = arrow.NewSchema(columns, nil), slices.Clone(d.Fields)
		d.Fields[slices.Index(schema.Names(d.Fields), name)].Name += "_path"
		if len(d.Schema.FieldIndices(name+"_path")) > 1 {
			return fmt.Errorf("the names in the column %q would become the column %q, which it has already; rename one", name, name+"_path")
		}
	}
	return nil
}

// formatOf returns the first known format among the files of a slot, or else that of plain bytes.
func (b *Builder) formatOf(set sampleRows, slot int) *source.Format {
	for _, row := range set.rows {
		if i := row[slot]; i != noFile && b.Files[i].Format.Name != source.Bytes {
			return b.Files[i].Format
		}
	}
	return b.Readers.ByName(source.Bytes)
}
