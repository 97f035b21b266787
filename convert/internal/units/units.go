// Package units groups surveyed files into units. It adds what does not depend on their format:
// the columns that paths give, and the rows of samples with their labels, pairs and metadata.
package units

import (
	"context"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/hashcache"
	"github.com/flightsrv/flightsrv/schema"
)

// Builder makes the units of one source.
type Builder struct {
	source.Listing
	Patterns []string // the sources
	Hashes   []hashcache.File
	Surveys  []*format.Survey
	Readers  format.Registry
	Rules    *reading.Rules
	Like     []schema.Field // the columns of the dataset that the option "like" names
	Warn     func(fault.Text)

	// Files are read only if they are metadata, or to check that an option suits them all.
	Fetch     func(ctx context.Context, file int) (path string, release func(), _ error)
	Resources format.Resources

	scratch *os.File // holds the copies of tables that name files
}

// PathKeys yields, for each file, all that its rows take from its path. It is part of a conversion's key.
func PathKeys(files []source.File) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		schemas := schemaFiles(files)
		for i, f := range files {
			key := pathKey(f)
			if n, found := schemas[i]; found && !f.Named {
				key += fmt.Sprintf(" schema %d", n)
			}
			if !yield(i, key) {
				return
			}
		}
	}
}

func pathKey(f source.File) string {
	if kind := f.Format.Kind; f.Named {
		return "" // named.Keys has its name
	} else if f.IsMetadata || (!f.Format.IsTable() && kind != source.Archive && kind != source.Schema) {
		return fmt.Sprintf("%q %q", f.Folder()+"/"+filepath.Base(f.Path), f.Placement())
	}
	columns, _ := source.Keys(f.Folder())
	return fmt.Sprintf("%q %q", columns, f.Split())
}

// schemaFiles maps a file's index to the index of its SchemaFile.
func schemaFiles(files []source.File) map[int]int {
	byFolder, schemas := make(map[string]int), make(map[int]int)
	for i, f := range files {
		if f.Format.Kind == source.Schema {
			byFolder[source.Parent(f.Path)] = i
		}
	}
	for i, f := range files {
		if n, found := byFolder[source.TableFolder(f.Path)]; found && f.Format.SchemaFile != "" {
			schemas[i] = n
		}
	}
	return schemas
}

// Build returns at least one unit. Files without rows are left out, unless no file has any.
func (b *Builder) Build(ctx context.Context) (units []format.Unit, err error) {
	var sets []sampleRows
	switch sample := slices.IndexFunc(b.Files, func(f source.File) bool { return f.Format.IsSample(b.Rules.Reading) }); {
	case b.has(source.Annotations):
		sets, err = b.annotatedRows(ctx)
	case b.Files[0].Folders() != nil:
		sets, err = b.namedRows(ctx)
	case sample >= 0:
		sets, err = b.sampleSets(ctx, b.Files[sample])
	default:
		if err = b.checkSkippedLines(ctx); err == nil {
			units, err = b.tableUnits()
		}
	}
	var owners []*source.File
	for _, u := range units {
		owners = append(owners, &b.Files[u.Files[0]])
	}
	limit := b.groupLimit(sets)
	for i := 0; err == nil && i < len(sets); i++ {
		var more []format.Unit
		more, err = b.sampleUnits(ctx, sets[i], limit)
		for _, u := range more {
			owner := sets[i].owner
			if owner == nil {
				owner = &b.Files[u.Files[0]]
			}
			units, owners = append(units, u), append(owners, owner)
		}
	}
	if err != nil {
		return nil, err
	}
	return units, b.addKeys(units, owners)
}

func (b *Builder) has(kind source.Kind) bool {
	return slices.ContainsFunc(b.Files, func(f source.File) bool { return f.Format.Kind == kind })
}

// eachUnitApart treats the tables at these indexes as a source of their own, under other rules. It calls fn
// with each unit, the index of its file, and a local path that is valid during the call.
func (b *Builder) eachUnitApart(ctx context.Context, indexes []int, r *reading.Rules, warn func(fault.Text), fn func(u format.Unit, file int, local string) error) error {
	own := Builder{Readers: b.Readers, Rules: r, Warn: warn}
	for _, i := range indexes {
		local, release, err := b.Fetch(ctx, i)
		if err != nil {
			return err
		}
		defer release()
		f := source.File{Path: b.Files[i].Path, Format: b.Files[i].Format, Size: b.Files[i].Size, HasSiblings: len(indexes) > 1}
		f.SetLocal(local)
		if !b.Files[i].IsLocal() { // it may be known only by its name so far
			if err := f.Identify(local, b.Readers.Formats, r.Reading); err != nil {
				return err
			}
		}
		if !f.Format.IsTable() && f.Format.Kind != source.Schema {
			return source.Errorf(f.Path, "it is no table, so it cannot name files; leave it out with %s", fault.Option("exclude"))
		}
		survey, err := format.NewSurveyor(b.Readers, r).Survey(ctx, f)
		if err != nil {
			return err
		}
		own.Files, own.Surveys = append(own.Files, f), append(own.Surveys, survey)
	}
	units, err := own.tableUnits()
	for n := 0; err == nil && n < len(units); n++ {
		at := units[n].Files[0]
		err = fn(units[n], indexes[at], own.Files[at].Local())
	}
	return err
}

// tableUnits returns the units of a source whose files each hold many rows.
func (b *Builder) tableUnits() (units []format.Unit, _ error) {
	if source.IsPerFile(b.Rules.Reading) && b.Files[0].Format.Kind != source.Archive {
		return nil, source.Errorf(b.Files[0].Path, "it is a table, which cannot be one row; leave out %s", fault.Option("per_file"))
	}
	tables, err := b.settleText()
	if err != nil {
		return nil, err
	}
	units = make([]format.Unit, 0, len(b.Files))
	schemas, together := schemaFiles(b.Files), make(map[*format.Reader][]format.File)
	for i := range b.Files {
		f := format.File{File: b.Files[i], Survey: *b.Surveys[i], Index: i, Table: tables[i]}
		if n, found := schemas[i]; found {
			f.Cells = b.Surveys[n].Cells
		}
		switch reader := b.Readers.Reader(f.Format); {
		case f.Format.Kind == source.Schema:
		case f.Size == 0 && f.Format.Kind != source.Text && b.Readers.ByPath(f.Path, b.Rules.Reading).Name != "": // such a file has at least a header
			return nil, source.Errorf(f.Path, "it is empty, so its writing or its download has failed; write it again, or leave it out with %s", fault.Option("exclude"))
		case f.Size == 0 && b.Rules.Stated == nil:
			b.Warn(fault.Textf("source %q has no bytes, and is left out", f.Path))
		case reader.Unit == nil:
			together[reader] = append(together[reader], f)
		default:
			u, err := reader.Unit(f, b.Rules)
			if err != nil {
				return nil, source.Error(f.Path, err)
			}
			if n := len(units) - 1; n >= 0 && reflect.DeepEqual(u.Fields, units[n].Fields) {
				u.Fields = units[n].Fields // it saves memory
			}
			units = append(units, u)
		}
	}
	for reader, files := range together {
		more, err := reader.Units(files, b.Rules)
		if err != nil {
			return nil, err
		}
		units = append(units, more...)
	}
	slices.SortFunc(units, func(a, b format.Unit) int { return a.Files[0] - b.Files[0] })
	hasRows := slices.ContainsFunc(units, func(u format.Unit) bool { return !u.Empty })
	if units = slices.DeleteFunc(units, func(u format.Unit) bool { return u.Empty && (hasRows || u.Fields == nil) }); len(units) == 0 {
		return nil, source.Errorf(b.Files[0].Path, "it is empty, without even the names of columns")
	}
	return units, nil
}
