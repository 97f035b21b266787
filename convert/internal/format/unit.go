package format

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/format/text"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/schema"
)

// BatchBytes is about the size of the batches that readers emit.
const BatchBytes = 1 << 20

// ErrLargeRow is the error for a row over schema.MaxRowBytes.
var ErrLargeRow = errors.New("it is over the limit of 1 GiB for a row; split it")

// Unit is rows that are converted and reused together: a file, a group of samples or of small tables, arrays that stand side
// by side, or an upload. Once the types are settled, its conversion depends on no other unit.
type Unit struct {
	Path       string // of its first file; empty for an upload
	Files      []int  // indexes among the source's files
	Size       int64
	Empty      bool // it has no rows
	HasSamples bool // each row has files of its own
	Fields     []schema.Field
	Keys       int // how many of the last fields come from folder names
	Segments   int
	Cells      map[string]cells.Encoding // by column, if the source states them
	Shapes     map[string]schema.Shape   // by dotted path: those that the format declares, whatever the rows are
	Recipe     string                    // all that the rows depend on, besides the bytes, the options and the fields

	// Open returns the segments in order, given the local paths of the files.
	Open func(locals []string) ([]Segment, error)
}

// Segment is a run of rows that can be read apart from all others. Each becomes parts of its own, so
// where segments begin must depend only on the source's bytes.
type Segment struct {
	Path     string // empty for an upload
	Schema   *arrow.Schema
	FirstRow int64 // within the file
	Size     int64 // its share of the file's bytes
	Memory   int64 // what its reader asks for, beyond one batch
	Gaps     Gaps  // among the rows that Read gives

	// Members, if not nil, takes the place of Schema and Read. It calls read with the segments of several small files in turn.
	Members func(read func(Segment) error) error
	// Read emits the rows in order. Only an upload's Read may be called twice.
	Read func(ctx context.Context, resources Resources, emit Emit) error
	// Close, if not nil, is called once none of the unit's segments is being read.
	Close func()
	// FileOf returns the path of a row's file. It is nil unless each row is a file of its own.
	FileOf func(row int64) string
}

// Gaps is the broken rows of a text file that are left out.
type Gaps struct {
	Path string
	Rows []text.Gap
}

// Resources is what a reader may use. It must not affect the rows.
type Resources struct {
	Memory  int64
	Workers int // how many goroutines may decode at once, if more than 1
	// Borrow, if not nil, takes memory beyond Memory. It returns nil if that much is not free now.
	Borrow  func(bytes int64) (release func())
	Scratch func() (*os.File, error) // returns an empty file, which is removed when the conversion ends
}

// Emit takes a batch, which is valid only during the call. done is the fraction of the segment
// that has been read, including this batch.
type Emit func(columns []arrow.Array, done float64) error

// FileError is an error from a Segment's Read that already names its file.
type FileError struct{ Err error }

func (e FileError) Error() string { return e.Err.Error() }
func (e FileError) Unwrap() error { return e.Err }

// Compute returns a column for a batch that starts at firstRow. old is the column that it replaces, or
// else the batch's first.
type Compute func(old arrow.Array, firstRow int64) (arrow.Array, error)

// WithColumn returns the segment with a computed column, which replaces the one of its name, or else comes last.
func (s Segment) WithColumn(field arrow.Field, compute Compute) Segment {
	fields, read := s.Schema.Fields(), s.Read
	at := slices.IndexFunc(fields, func(f arrow.Field) bool { return f.Name == field.Name })
	s.Schema = arrow.NewSchema(replaceOrAppend(fields, at, field), nil)
	s.Read = func(ctx context.Context, resources Resources, emit Emit) error {
		row := s.FirstRow
		return read(ctx, resources, func(columns []arrow.Array, done float64) error {
			column, err := compute(columns[max(at, 0)], row)
			if err != nil {
				return err
			}
			row += int64(column.Len())
			return emit(replaceOrAppend(slices.Clone(columns), at, column), done)
		})
	}
	return s
}

func replaceOrAppend[T any](list []T, at int, element T) []T {
	if at < 0 {
		return append(list, element)
	}
	list[at] = element
	return list
}

// File is a source file with its survey.
type File struct {
	source.File
	Survey
	Index int         // among the source's files
	Table *text.Table // if the survey has Text: its settled types
}

// Unit returns the unit of this file alone. open must give as many segments as the survey states.
// It is kept for the whole conversion, so it should not refer to f, which is large.
func (f File) Unit(open func(local string) ([]Segment, error)) Unit {
	u := Unit{Path: f.Path, Files: []int{f.Index}, Size: f.Size, Empty: f.Empty, Fields: f.Fields, Segments: f.Segments, Cells: f.Cells}
	path, count := f.Path, f.Segments
	u.Open = func(locals []string) (segments []Segment, _ error) {
		err := fault.Invalid.Guard(func() (err error) {
			if segments, err = open(locals[0]); err == nil && len(segments) != count {
				return storage.ErrChanged
			}
			return err
		})
		return segments, source.Error(path, err)
	}
	return u
}

// EachFile returns a Reader's Units for a format whose files are one unit each.
func EachFile(unit func(File, *reading.Rules) (Unit, error)) func([]File, *reading.Rules) ([]Unit, error) {
	return func(files []File, r *reading.Rules) (units []Unit, _ error) {
		for _, f := range files {
			u, err := unit(f, r)
			if err != nil {
				return nil, source.Error(f.Path, err)
			}
			units = append(units, u)
		}
		return units, nil
	}
}
