package source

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
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/schema"
)

const (
	groupBytes  = 16 << 20 // of samples in a unit, on average
	leastSample = 4 << 10  // a smaller one counts as this large
	noFile      = -1
)

// sampleRows is rows whose cells are whole files: images, clips, texts or arrays.
type sampleRows struct {
	names []string       // of the columns of files
	rows  [][]int        // each has the index of a file, or noFile, for each of names
	table *metadataTable // the rows' other columns; if nil, they get a label from their folders
}

// first returns the file that gives a row its path.
func first(row []int) int { return row[slices.IndexFunc(row, func(i int) bool { return i != noFile })] }

// sampleUnits plans a source in which each file is a row, or a cell of one.
func (p *Planner) sampleUnits(ctx context.Context, example File) (units []Unit, _ error) {
	var samples, tables []int
	for i, f := range p.Files {
		switch {
		case f.IsMetadata:
			tables = append(tables, i)
		case f.Format.IsSample(p.Rules.Reading):
			samples = append(samples, i)
		case f.Size > 0 && f.Format != discover.Petastorm:
			return nil, discover.Blame(f.Path, fmt.Errorf("it holds many rows, while %q is one; leave it out with --exclude, or if it describes the other files, make it a metadata.csv, .jsonl or .parquet with the column file_name",
				example.Path))
		}
	}
	sets, err := p.describedRows(ctx, tables, samples)
	if err != nil {
		return nil, err
	}
	rest, err := p.undescribed(sets, samples)
	if err == nil && len(rest) > 0 {
		var set sampleRows
		set, err = p.pair(rest)
		sets = append(sets, set)
	}
	for i := 0; err == nil && i < len(sets); i++ {
		var more []Unit
		more, err = p.groups(sets[i])
		units = append(units, more...)
	}
	return units, err
}

// groups cuts rows into units. The cuts depend on the files' hashes, so adding or removing a file
// changes only the unit that it is in.
func (p *Planner) groups(set sampleRows) (units []Unit, _ error) {
	columns, err := p.sampleColumns(set)
	if err != nil {
		return nil, err
	}
	layout := &sampleLayout{columns: columns, table: set.table, rules: p.Rules}
	hasOwnLabel := set.table != nil || slices.ContainsFunc(columns, func(c sampleColumn) bool { return c.name == labelColumn })
	if !hasOwnLabel && slices.ContainsFunc(set.rows, func(row []int) bool { return p.Files[first(row)].Class != "" }) {
		layout.classes = p.Classes
	}
	fields, err := layout.fields()
	if err != nil {
		return nil, discover.Blame(p.Files[first(set.rows[0])].Path, err)
	}
	encodings := make(map[string]cells.Encoding)
	for _, c := range columns {
		encodings[c.name] = c.encoding
	}
	for at := 0; at < len(set.rows); {
		rows := set.rows[at : at+p.groupLength(set.rows[at:])]
		u := p.group(layout, rows, at)
		u.Fields, u.Cells = fields, encodings
		units, at = append(units, u), at+len(rows)
	}
	return units, nil
}

// group makes one unit. at is the index of its first row within the set.
func (p *Planner) group(layout *sampleLayout, rows [][]int, at int) Unit {
	g := &sampleGroup{sampleLayout: layout}
	u := Unit{Path: p.Files[first(rows[0])].Path, Segments: 1, Open: g.open}
	var recipe strings.Builder
	if layout.table != nil {
		g.tableRows = layout.table.rows[at : at+len(rows)]
		fmt.Fprint(&recipe, layout.table.recipe, g.tableRows)
	}
	places := map[int]int{noFile: noFile} // maps a file's index in the source to its index in the unit
	for _, row := range rows {
		own := make([]int, len(row))
		for c, i := range row {
			if _, known := places[i]; !known {
				places[i] = len(u.Files)
				u.Files, g.files, g.size = append(u.Files, i), append(g.files, p.Files[i]), g.size+p.Files[i].Size
			}
			own[c] = places[i]
		}
		f := p.Files[first(row)]
		g.rows = append(g.rows, own)
		fmt.Fprintf(&recipe, "%q %d %d ", pathOf(f), layout.label(f), own)
	}
	u.Size, u.Recipe = g.size, recipe.String()
	return u
}

func (p *Planner) groupLength(rows [][]int) int {
	keys := p.keysOf(p.Files[first(rows[0])])
	var bytes int64
	for n, row := range rows {
		if !slices.Equal(p.keysOf(p.Files[first(row)]), keys) {
			return n
		}
		var size int64
		for _, i := range row {
			if i != noFile {
				size += max(p.Files[i].Size, leastSample)
			}
		}
		draw, _ := strconv.ParseInt(p.Digests[first(row)][:12], 16, 64) // a digest is hex
		if bytes += size; (bytes >= groupBytes/4 && draw%groupBytes < size) || bytes >= 4*groupBytes {
			return n + 1
		}
	}
	return len(rows)
}

// sampleColumn is a column whose cells come from whole files.
type sampleColumn struct {
	name     string
	place    int    // of its file, in a row
	member   string // of a .npz file
	format   discover.Format
	encoding cells.Encoding
}

// sampleColumns gives each array of a .npz file a column, and each other file one.
func (p *Planner) sampleColumns(set sampleRows) (columns []sampleColumn, _ error) {
	for place, name := range set.names {
		var example *File
		arrays := make(map[string]cells.Encoding)
		for _, row := range set.rows {
			if row[place] == noFile {
				continue
			}
			f := &p.Files[row[place]]
			example = cmp.Or(example, f)
			err := widen(arrays, p.Surveys[row[place]].Cells)
			if f.Format != example.Format {
				err = fmt.Errorf("one is %s and the other %s", example.Format, f.Format)
			}
			if err != nil {
				return nil, fault.Invalid.Errorf("sources %q and %q do not fit in one column: %w; leave one kind out with --exclude", example.Path, f.Path, err)
			}
		}
		if example == nil {
			continue
		} else if example.Format != discover.NPZ {
			columns = append(columns, sampleColumn{name: name, place: place, format: example.Format, encoding: arrays[""]})
			continue
		}
		for _, member := range slices.Sorted(maps.Keys(arrays)) {
			c := sampleColumn{name: member, place: place, member: member, format: discover.NPZ, encoding: arrays[member]}
			if name != discover.SampleColumn(discover.NPZ) {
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
func pathOf(f File) string { return display.Name(path.Join(f.Folder, path.Base(f.Path))) }
