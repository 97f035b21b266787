package units

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/schema"
)

const (
	unitBytes      = 16 << 20 // of samples in a unit, on average
	minSampleBytes = 4 << 10  // a smaller one counts as this large
	noFile         = -1
)

// sampleRows is rows whose cells are whole files: images, clips, texts or arrays.
type sampleRows struct {
	names []string       // of the columns of files
	rows  [][]int        // rows[n][slot] is the index of the file in column names[slot], or noFile
	table *metadataTable // the rows' other columns; if nil, they get a label from their folders
}

// firstFile returns the file that gives a row its path.
func firstFile(row []int) int {
	return row[slices.IndexFunc(row, func(i int) bool { return i != noFile })]
}

// sampleUnits returns the units of a source in which each file is a row, or a cell of one.
func (b *Builder) sampleUnits(ctx context.Context, example source.File) (units []format.Unit, _ error) {
	var samples, tables []int
	for i, f := range b.Files {
		switch {
		case f.IsMetadata:
			tables = append(tables, i)
		case f.Format.IsSample(b.Rules.Reading):
			samples = append(samples, i)
		case f.Size > 0 && f.Format.Kind != source.Schema:
			return nil, source.Errorf(f.Path, "it holds many rows, while %q is one; leave it out with %s, or if it describes the other files, make it a metadata.csv, .jsonl or .parquet with the column file_name",
				example.Path, fault.Option("exclude"))
		}
	}
	sets, err := b.describedRows(ctx, tables, samples)
	if err != nil {
		return nil, err
	}
	rest, err := b.undescribed(sets, samples)
	if err == nil && len(rest) > 0 {
		var set sampleRows
		set, err = b.pair(rest)
		sets = append(sets, set)
	}
	for i := 0; err == nil && i < len(sets); i++ {
		var more []format.Unit
		more, err = b.cutUnits(sets[i])
		units = append(units, more...)
	}
	return units, err
}

// cutUnits cuts rows into units. The cuts depend on the files' hashes, so adding or removing a file
// changes only the unit that it is in.
func (b *Builder) cutUnits(set sampleRows) (units []format.Unit, _ error) {
	columns, err := b.sampleColumns(set)
	if err != nil {
		return nil, err
	}
	shared := &sampleSchema{columns: columns, table: set.table, rules: b.Rules}
	hasOwnLabel := set.table != nil || slices.ContainsFunc(columns, func(c sampleColumn) bool { return c.name == labelColumn })
	if !hasOwnLabel && slices.ContainsFunc(set.rows, func(row []int) bool { return b.Files[firstFile(row)].Class != "" }) {
		shared.classes = b.Classes
	}
	fields, err := shared.fields()
	if err != nil {
		return nil, source.Error(b.Files[firstFile(set.rows[0])].Path, err)
	}
	encodings := make(map[string]cells.Encoding)
	for _, c := range columns {
		encodings[c.name] = c.encoding
	}
	for at := 0; at < len(set.rows); {
		rows := set.rows[at : at+b.unitLength(set.rows[at:])]
		u := b.newUnit(shared, rows, at)
		u.Fields, u.Cells = fields, encodings
		units, at = append(units, u), at+len(rows)
	}
	return units, nil
}

// newUnit makes one unit. at is the index of its first row within the set.
func (b *Builder) newUnit(shared *sampleSchema, rows [][]int, at int) format.Unit {
	g := &sampleGroup{sampleSchema: shared}
	u := format.Unit{Path: b.Files[firstFile(rows[0])].Path, Segments: 1, Open: g.open}
	var recipe strings.Builder
	if shared.table != nil {
		g.tableRows = shared.table.rows[at : at+len(rows)]
		fmt.Fprint(&recipe, shared.table.recipe, g.tableRows)
	}
	inUnit := map[int]int{noFile: noFile} // maps a file's index in the source to its index in the unit
	for _, row := range rows {
		own := make([]int, len(row))
		for c, i := range row {
			if _, known := inUnit[i]; !known {
				inUnit[i] = len(u.Files)
				u.Files, g.files, g.size = append(u.Files, i), append(g.files, b.Files[i]), g.size+b.Files[i].Size
			}
			own[c] = inUnit[i]
		}
		f := b.Files[firstFile(row)]
		g.rows = append(g.rows, own)
		fmt.Fprintf(&recipe, "%q %d %d ", pathOf(f), shared.label(f), own)
	}
	u.Size, u.Recipe = g.size, recipe.String()
	return u
}

// unitLength returns how many of the rows form the next unit.
func (b *Builder) unitLength(rows [][]int) int {
	keys := b.keysOf(b.Files[firstFile(rows[0])])
	var bytes int64
	for n, row := range rows {
		if !slices.Equal(b.keysOf(b.Files[firstFile(row)]), keys) {
			return n
		}
		var size int64
		for _, i := range row {
			if i != noFile {
				size += max(b.Files[i].Size, minSampleBytes)
			}
		}
		hash, _ := strconv.ParseInt(b.Hashes[firstFile(row)].Digest[:12], 16, 64) // a digest is hex
		if bytes += size; (bytes >= unitBytes/4 && hash%unitBytes < size) || bytes >= 4*unitBytes {
			return n + 1
		}
	}
	return len(rows)
}

// sampleColumn is a column whose cells come from whole files.
type sampleColumn struct {
	name     string
	slot     int    // of its file, in a row
	member   string // if its reader HasMembers
	reader   *format.Reader
	encoding cells.Encoding
}

// sampleColumns gives each member of a file a column, or the whole file if it has none.
func (b *Builder) sampleColumns(set sampleRows) (columns []sampleColumn, _ error) {
	for slot, name := range set.names {
		var example *source.File
		arrays := make(map[string]cells.Encoding)
		for _, row := range set.rows {
			if row[slot] == noFile {
				continue
			}
			f := &b.Files[row[slot]]
			example = cmp.Or(example, f)
			err := widen(arrays, b.Surveys[row[slot]].Cells)
			if f.Format.Name != example.Format.Name {
				err = fmt.Errorf("one is %s and the other %s", example.Format.Name, f.Format.Name)
			}
			if err != nil {
				return nil, fault.Invalid.Errorf("sources %q and %q do not fit in one column: %w; leave one kind out with %s", example.Path, f.Path, err, fault.Option("exclude"))
			}
		}
		if example == nil {
			continue
		}
		reader := b.Readers.Reader(example.Format)
		if !reader.HasMembers {
			columns = append(columns, sampleColumn{name: name, slot: slot, reader: reader, encoding: arrays[""]})
			continue
		}
		for _, member := range slices.Sorted(maps.Keys(arrays)) {
			c := sampleColumn{name: member, slot: slot, member: member, reader: reader, encoding: arrays[member]}
			if name != reader.Column {
				c.name = name + "." + member
			}
			columns = append(columns, c)
		}
	}
	return columns, nil
}

// widen makes the encodings of arrays fit those of one more file.
func widen(all, more map[string]cells.Encoding) error {
	for name, e := range more {
		if known, found := all[name]; found {
			wider := schema.Wider(known.DType, e.DType)
			if wider == "" || len(known.Shape) != len(e.Shape) {
				return fmt.Errorf("one has an array of %s in %d dimensions, and the other of %s in %d", known.DType, len(known.Shape), e.DType, len(e.Shape))
			}
			e.DType = wider
		}
		all[name] = e
	}
	return nil
}

// pathOf returns the value of the column path.
func pathOf(f source.File) string { return display.Name(path.Join(f.Folder, path.Base(f.Path))) }
