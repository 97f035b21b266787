package units

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/schema"
)

const noFile = -1

// sampleRows is rows whose cells are whole files: images, clips, texts or arrays.
type sampleRows struct {
	names []string // of the columns of files; empty for files that only the details read
	rows  [][]int  // rows[n][slot] is the index of the file in column names[slot], or noFile

	details    *format.Details // the rows' other columns; if nil, they get a label from their folders
	detailRows []int           // each row's number among the details
	owner      *source.File    // the table that names the files, if they lie in its Folders
}

// firstFile returns the file that gives a row its path. Only a row that has an owner may have none.
func firstFile(row []int) int {
	for _, i := range row {
		if i != noFile {
			return i
		}
	}
	return noFile
}

// pathOf returns a row's value in the column path, or "".
func pathOf(row []int, files []source.File, owner *source.File) string {
	first := firstFile(row)
	if first == noFile {
		return ""
	}
	f := files[first]
	if owner != nil {
		return display.Name(strings.TrimPrefix(f.Path, owner.Folders()[slices.Index(row, first)].Path+"/"))
	}
	return display.Name(path.Join(f.Folder(), path.Base(f.Path)))
}

// placeOf returns the file whose path gives a row its class and its keys.
func (b *Builder) placeOf(set sampleRows, row []int) *source.File {
	if set.owner != nil {
		return set.owner
	}
	return &b.Files[firstFile(row)]
}

// sampleSets returns the rows of a source in which each file is a row, or a cell of one.
func (b *Builder) sampleSets(ctx context.Context, example source.File) ([]sampleRows, error) {
	samples, tables := make([]int, 0, len(b.Files)), []int(nil)
	for i, f := range b.Files {
		switch {
		case f.IsMetadata:
			tables = append(tables, i)
		case f.Format.IsSample(b.Rules.Reading):
			samples = append(samples, i)
		case f.Size > 0 && f.Format.Kind != source.Schema:
			return nil, source.Errorf(f.Path, "it holds many rows, while %q is one; leave it out with %s; if it describes the other files, say which column names them, as with %s, or make it a metadata.csv, .jsonl or .parquet with the column file_name",
				example.Path, fault.Option("exclude"), fault.Option("files", map[string]string{"file_name": path.Base(source.Parent(example.Path))}))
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
	return sets, err
}

// sampleUnits cuts rows into units of at most limit bytes.
func (b *Builder) sampleUnits(ctx context.Context, set sampleRows, limit int64) ([]format.Unit, error) {
	columns, err := b.sampleColumns(set)
	if err != nil {
		return nil, err
	}
	shared := &sampleSchema{columns: columns, details: set.details, rules: b.Rules}
	hasOwnLabel := set.details != nil || slices.ContainsFunc(columns, func(c sampleColumn) bool { return c.name == labelColumn })
	if !hasOwnLabel && slices.ContainsFunc(set.rows, func(row []int) bool { return b.Files[firstFile(row)].Class() != "" }) {
		shared.classes = b.Classes
	}
	fields, err := shared.fields()
	if err == nil {
		err = b.checkLikeHasClasses(fields)
	}
	if err != nil {
		return nil, source.Error(b.placeOf(set, set.rows[0]).Path, err)
	}
	encodings, shapes := make(map[string]cells.Encoding), map[string]schema.Shape(nil)
	if set.details != nil {
		maps.Copy(encodings, set.details.Cells)
		shapes = set.details.Shapes
	}
	for _, c := range columns {
		encodings[c.name] = c.encoding
	}
	units, err := unitsOf(ctx, b.cutGroups(shared, set, limit))
	for i := range units {
		units[i].Fields, units[i].Cells, units[i].Shapes = fields, encodings, shapes
	}
	return units, err
}

// checkLikeHasClasses fails if the dataset of the option "like" has only numbers for labels that have names here.
// They could be neither renumbered nor compared.
func (b *Builder) checkLikeHasClasses(fields []schema.Field) error {
	for path, f := range schema.All(fields) {
		if _, other := schema.Find(b.Like, path.String()); f.Classes != nil && other != nil && other.Classes == nil && other.DType.IsNumber() {
			return fault.Errorf("the dataset given to %s has no class names for %q, so the two may number their classes differently; give a dataset that has the names, such as the one that it was made from, or leave out %[1]s",
				fault.Option("like"), path)
		}
	}
	return nil
}

// sampleColumn is a column whose cells come from whole files.
type sampleColumn struct {
	name     string
	slot     int    // of its file, in a row
	member   string // if its reader HasMembers
	reader   *format.Reader
	encoding cells.Encoding
	isMask   bool // it is marked as one
}

// sampleColumns gives each member of a file a column, or the whole file if it has none.
func (b *Builder) sampleColumns(set sampleRows) (columns []sampleColumn, _ error) {
	for slot, name := range set.names {
		var example *source.File
		isMixed := false
		arrays := make(map[string]cells.Encoding)
		for _, row := range set.rows {
			if row[slot] == noFile || name == "" {
				continue
			}
			f := &b.Files[row[slot]]
			example = cmp.Or(example, f)
			err := widen(arrays, b.Surveys[row[slot]].Cells)
			switch {
			case f.Format.Name == example.Format.Name:
			case f.Named && f.Format.Kind == source.Media && example.Format.Kind == source.Media:
				isMixed = true // the user has asked for all of them, and all are stored as bytes
			default:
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
		if isMixed {
			reader = b.Readers.Reader(b.Readers.ByName(source.Bytes))
		}
		if !reader.HasMembers {
			isMask := example.Format.CanBeMask && name == maskColumn
			columns = append(columns, sampleColumn{name: name, slot: slot, reader: reader, encoding: arrays[""], isMask: isMask})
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
