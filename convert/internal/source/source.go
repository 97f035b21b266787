// Package source finds source files, and reads them as Arrow batches.
package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/parallel"
)

// Format names a reader and its version. It is part of a conversion's key, so raise the version
// whenever a reader gives other rows for the same bytes.
type Format string

const (
	parquetFormat Format = "parquet/1"
	arrowFormat   Format = "arrow/1"
	csvFormat     Format = "csv/1"
	tsvFormat     Format = "tsv/1"
	jsonFormat    Format = "jsonl/1"
)

var extensions = map[string]Format{
	".parquet": parquetFormat, ".pq": parquetFormat,
	".arrow": arrowFormat, ".arrows": arrowFormat, ".feather": arrowFormat, ".ipc": arrowFormat,
	".csv": csvFormat, ".tsv": tsvFormat,
	".jsonl": jsonFormat, ".ndjson": jsonFormat, ".json": jsonFormat,
}

// File is one file of a source.
type File struct {
	Path   string
	Format Format
	Size   int64
}

// formatOf trusts a file's first bytes over its name.
func formatOf(path string) (Format, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	head := make([]byte, 8)
	n, err := io.ReadFull(f, head)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return "", err
	}
	switch head = head[:n]; {
	case bytes.HasPrefix(head, []byte(parquetMagic+"\x15")): // a text file may start with PAR1
		return parquetFormat, nil
	case bytes.HasPrefix(head, []byte(arrowFileMagic)), bytes.HasPrefix(head, []byte(arrowContinuation)):
		return arrowFormat, nil
	}
	if format, ok := extensions[strings.ToLower(filepath.Ext(path))]; ok {
		return format, nil
	}
	return "", errors.New("it is not Parquet or Arrow, and not named .csv, .tsv or .jsonl; rename it, or leave it out with a glob")
}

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

// Plan cuts files into segments, in order. Each file has at least one.
// It reads text files through, to settle their types, and tells progress of their bytes.
func Plan(ctx context.Context, files []File, progress func(bytes int64)) ([]Segment, error) {
	segments, texts := make([][]Segment, len(files)), make([]*textFile, len(files))
	err := parallel.Each(ctx, len(files), func(ctx context.Context, i int) error {
		f := files[i]
		return Blame(f.Path, fault.Invalid.Guard(func() (err error) {
			switch f.Format {
			case parquetFormat:
				segments[i], err = planParquet(f)
			case arrowFormat:
				segments[i], err = planArrow(f)
			default:
				texts[i], err = openText(ctx, f)
				return err
			}
			progress(f.Size)
			return err
		}))
	})
	if err == nil {
		err = planTexts(ctx, texts, segments, progress)
	}
	return slices.Concat(segments...), err
}

// Blame names the source that caused err, and sorts err by what the user can do about it.
func Blame(path string, err error) error {
	if err == nil || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	name := fmt.Sprintf("source %q", path)
	if path == "" {
		name = "upload"
	}
	pathErr, isSystem := errors.AsType[*fs.PathError](err)
	switch _, isSorted := errors.AsType[fault.Kind](err); {
	case errors.Is(err, fs.ErrNotExist):
		return fault.NotFound.Errorf("%s does not exist", name)
	case isSystem && errors.Is(err, fs.ErrPermission):
		return fault.Denied.Errorf("%s: %w", name, pathErr)
	case isSystem, isSorted:
		return fmt.Errorf("%s: %w", name, err)
	}
	return fault.Invalid.Errorf("%s: %w", name, err)
}
