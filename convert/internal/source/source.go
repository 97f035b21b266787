// Package source reads source files as Arrow batches.
package source

import (
	"context"
	"fmt"
	"os"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/internal/files"
)

// readers holds the version of each format's reader. It is part of a conversion's key, so raise it
// whenever a reader gives other rows or another Survey for the same bytes.
var readers = map[files.Format]int{files.Parquet: 1, files.Arrow: 1, files.CSV: 1, files.TSV: 1, files.JSONLines: 1}

// Reader names the reader of a format, with its version.
func Reader(f files.Format) string { return fmt.Sprintf("%s/%d", f, readers[f]) }

// Readers names all readers, for a key that is made before the formats are known.
func Readers() string { return fmt.Sprint(readers) }

// File is one file of a source.
type File = files.File

// Segment is a run of rows that can be read apart from all others. Where segments begin
// depends only on the source's bytes, because each becomes parts of its own.
type Segment struct {
	Path     string // empty for an upload
	Schema   *arrow.Schema
	FirstRow int64 // within the file
	Size     int64 // its share of the file's bytes
	Memory   int64 // what reading it would like to hold, beyond a batch

	// Read emits the rows in order. It may be called again.
	Read func(ctx context.Context, room Room, emit Emit) error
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
