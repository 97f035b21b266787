// Package format defines how a file format is read. Each folder under it reads one format.
//
// To add a format, write a folder whose function returns a [Reader], and list that in convert/formats.go.
// Most formats need only [Table], as package arrow shows. Users can choose only a format of the kind
// source.Text by name, so any other needs extensions or magics.
package format

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/convert/internal/format/text"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/source"
)

// Reader reads one format.
type Reader struct {
	source.Format

	// Survey looks at a file before any is converted. It is nil if there is nothing to learn.
	Survey func(ctx context.Context, f source.File, s Surveyor) (*Survey, error)
	// A format whose files may hold many rows has one of these two. Unit is for a file that needs no other.
	// Units gets all the source's files of the format.
	Unit  func(File, *reading.Rules) (Unit, error)
	Units func(files []File, r *reading.Rules) ([]Unit, error)

	// Options lists those that it takes, of the options that only some formats do. It is nil if package text reads the format.
	Options []string

	// ReadSample returns the cell of a file that is one row. It is nil if no file can be one.
	ReadSample func(local, member string, r *reading.Rules) ([]byte, error)
	// HasMembers means that such a file has a cell for each name in its survey's Cells.
	HasMembers bool
}

// Registry holds the readers, and their Formats.
type Registry struct {
	source.Formats
	readers map[string]*Reader
}

// NewRegistry returns a Registry of the readers.
func NewRegistry(readers ...Reader) Registry {
	r := Registry{readers: make(map[string]*Reader)}
	for _, reader := range readers {
		r.Formats, r.readers[reader.Name] = append(r.Formats, reader.Format), &reader
	}
	return r
}

// Reader returns the reader of one of the registry's formats.
func (r Registry) Reader(f *source.Format) *Reader { return r.readers[f.Name] }

// Versions lists the versions of all readers, for a key that is made before the formats are known.
func (r Registry) Versions() string {
	versions := make(map[string]int)
	for _, f := range r.Formats {
		if f.Version > 0 {
			versions[f.Name] = f.Version
		}
	}
	return fmt.Sprint(versions)
}

// Version names a format's reader in a key.
func Version(f *source.Format) string { return fmt.Sprintf("%s/%d", f.Name, f.Version) }

// Table returns the Reader of a format whose files each give a schema and Arrow batches. Both functions
// take a file's local path, and may leave it to the caller to choose and cast columns. A format of the kind
// source.Text may be compressed, so it must open its files with unpack.Open.
func Table(f source.Format, schemaOf func(local string, r *reading.Rules) (*arrow.Schema, error), read func(local string, r *reading.Rules, emit Emit) error) Reader {
	survey := func(_ context.Context, f source.File, v Surveyor) (*Survey, error) {
		if f.Size == 0 {
			return &Survey{Empty: true}, nil
		}
		declared, err := schemaOf(f.Local(), v.Rules)
		if err != nil {
			return nil, err
		}
		const small = 1 << 20 // a larger file is assumed to have rows
		s := &Survey{Segments: 1, Empty: f.Size < small && read(f.Local(), v.Rules, stopAtARow) == nil}
		return s, s.SetFields(declared, v.Rules)
	}
	unit := func(f File, r *reading.Rules) (Unit, error) {
		path, size := f.Path, f.Size
		return f.Unit(func(local string) ([]Segment, error) {
			declared, err := schemaOf(local, r)
			readAll := func(_ context.Context, _ Resources, emit Emit) error { return read(local, r, emit) }
			return []Segment{{Path: path, Schema: declared, Size: size, Read: readAll}}, err
		}), nil
	}
	return Reader{Format: f, Survey: survey, Unit: unit}
}

func stopAtARow(columns []arrow.Array, _ float64) error {
	if len(columns) > 0 && columns[0].Len() == 0 {
		return nil
	}
	return errors.New("it has a row")
}

// Text returns the Reader of a format that package text parses.
func Text(f source.Format, syntax text.Syntax) Reader {
	survey := func(ctx context.Context, f source.File, s Surveyor) (*Survey, error) {
		syntax := syntax
		if syntax == text.JSON && (f.HasSiblings || s.Rules.Format != "") {
			syntax = text.JSONRecord
		}
		scanned, err := s.Scan(ctx, f.Local(), syntax, s.Progress)
		return &Survey{Text: scanned}, err
	}
	return Reader{Format: f, Survey: survey, Unit: TextUnit}
}

// TextUnit returns the unit of a file whose survey is that of a Text reader.
func TextUnit(f File, r *reading.Rules) (Unit, error) {
	t, spans, path, size := f.Table, f.Text.Spans, f.Path, f.Size
	f.Empty, f.Segments = f.Text.Rows+f.Text.Skipped == 0, len(spans)
	if err := f.SetFields(t.Schema, r); err != nil {
		return Unit{}, err
	}
	u := f.Unit(func(local string) ([]Segment, error) {
		reader, segments := t.Open(local), make([]Segment, len(spans))
		for i, span := range spans {
			segments[i] = Segment{
				Path: path, Schema: t.Schema, FirstRow: span.FirstRow, Gaps: Gaps{path, span.Gaps}, Memory: 4 * BatchBytes, Close: reader.Close,
				Size: int64(float64(size) * float64(span.End-span.Start) / float64(spans[len(spans)-1].End+1)),
				Read: func(ctx context.Context, with Resources, emit Emit) error {
					return reader.Read(ctx, i, with.Scratch, emit)
				},
			}
		}
		return segments, nil
	})
	recipe, err := json.Marshal(t)
	u.Recipe = string(recipe)
	return u, err
}
