// Package source reads source files as Arrow batches.
package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/schema"
)

// readers holds the version of each format's reader. It is part of a conversion's key, so raise it
// whenever a reader gives other rows or another Survey for the same bytes.
var readers = map[discover.Format]int{
	discover.Parquet: 4, discover.Arrow: 3, discover.CSV: 3, discover.TSV: 3, discover.JSON: 3,
	discover.NPY: 2, discover.NPZ: 2, discover.Tar: 2, discover.Petastorm: 1,
	discover.Image: 2, discover.Audio: 1, discover.Video: 1, discover.Text: 1,
}

// Reader names the reader of a format, with its version.
func Reader(f discover.Format) string { return fmt.Sprintf("%s/%d", f, readers[f]) }

// Readers names all readers, for a key that is made before the formats are known.
func Readers() string { return fmt.Sprint(readers) }

// File is one file of a source.
type File = discover.File

// Segment is a run of rows that can be read apart from all others. Where segments begin
// depends only on the source's bytes, because each becomes parts of its own.
type Segment struct {
	Path     string // empty for an upload
	Schema   *arrow.Schema
	FirstRow int64 // within the file
	Size     int64 // its share of the file's bytes
	Memory   int64 // what reading it would like to hold, beyond a batch

	// Read emits the rows in order. Only an upload's may be called again.
	Read func(ctx context.Context, room Room, emit Emit) error
	// Close, if not nil, is called once none of the unit's segments is being read.
	Close func()
	// FileOf, if not nil, says that each row is a file of its own, and returns its path.
	FileOf func(row int64) string
}

// Unit is rows whose conversion depends on no others, once the types are settled: a file, a group of
// samples, arrays that stand side by side, or an upload.
type Unit struct {
	Path     string // of its first file; empty for an upload
	Files    []int  // among those of the source
	Size     int64
	Fields   []schema.Field
	Keys     int // the last so many fields come from folder names
	Segments int
	Cells    map[string]cells.Encoding // what the source says that its columns hold
	Recipe   string                    // all that the rows depend on, besides the bytes, the options and the fields

	// Open returns the segments, in order, given where the bytes of the files are.
	Open func(locals []string) ([]Segment, error)

	isEmpty bool
}

// Room is what a reader may use. It never changes the rows.
type Room struct {
	Memory  int64
	Scratch func() (*os.File, error) // an empty file, which the caller removes in the end
}

// Emit takes a batch, which is valid only during the call. done is the fraction of the segment
// that has been read, with this batch.
type Emit func(columns []arrow.Array, done float64) error

// batchBytes is about the size of the batches that readers emit.
const batchBytes = 1 << 20

// fieldsOf returns those of a schema that the user wants.
func fieldsOf(s *arrow.Schema, r *reading.Rules) ([]schema.Field, error) {
	kept := slices.DeleteFunc(s.Fields(), func(f arrow.Field) bool { return !r.Keeps(f.Name) })
	if len(kept) == 0 && len(r.Columns) > 0 {
		return nil, noneOfColumns(r)
	}
	return schema.FromArrow(arrow.NewSchema(kept, nil))
}

func noneOfColumns(r *reading.Rules) error {
	return fmt.Errorf("it has none of the columns %q; give --columns some that it has", r.Columns)
}

var errLargeRow = errors.New("it is over the limit of 1 GiB for a row; split it")

// Blamed is an error from a Segment's Read that names its own file.
type Blamed struct{ error }

func (e Blamed) Unwrap() error { return e.error }
