// Package files finds the files of a source, and tells their formats. It reads no rows, so a
// client can use it too.
package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
)

// Format is a kind of file.
type Format string

// The formats.
const (
	Parquet   Format = "parquet"
	Arrow     Format = "arrow"
	CSV       Format = "csv"
	TSV       Format = "tsv"
	JSONLines Format = "jsonl"
)

var extensions = map[string]Format{
	".parquet": Parquet, ".pq": Parquet,
	".arrow": Arrow, ".arrows": Arrow, ".feather": Arrow, ".ipc": Arrow,
	".csv": CSV, ".tsv": TSV,
	".jsonl": JSONLines, ".ndjson": JSONLines, ".json": JSONLines,
}

// Known reports whether f is one of the formats.
func (f Format) Known() bool { return slices.Contains(slices.Collect(maps.Values(extensions)), f) }

// File is one file of a source.
type File struct {
	Path     string // as the user knows it
	Local    string // where its bytes are: Path, or a copy; empty for an object until it is fetched
	Format   Format
	Size     int64
	Modified time.Time
	ETag     string // of an object
}

// Describe looks at the file that the user knows as path, and whose bytes are at local.
func Describe(path, local string) (File, error) {
	info, err := os.Stat(local)
	if err != nil {
		return File{}, Blame(path, err)
	}
	if !info.Mode().IsRegular() {
		return File{}, Blame(path, errors.New("it is not a regular file; save it to one first"))
	}
	format, err := formatOf(path, local)
	return File{Path: path, Local: local, Format: format, Size: info.Size(), Modified: info.ModTime()}, Blame(path, err)
}

// formatOf trusts a file's first bytes over its name.
func formatOf(path, local string) (Format, error) {
	f, err := os.Open(local)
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
	case bytes.HasPrefix(head, []byte("PAR1\x15")): // a text file may start with PAR1
		return Parquet, nil
	case bytes.HasPrefix(head, []byte("ARROW1\x00\x00")), bytes.HasPrefix(head, []byte("\xff\xff\xff\xff")): // a file, or a stream
		return Arrow, nil
	}
	if format, ok := extensions[strings.ToLower(filepath.Ext(path))]; ok {
		return format, nil
	}
	return "", errors.New("it is not Parquet or Arrow, and not named .csv, .tsv or .jsonl; rename it, or leave it out with a glob")
}

// ErrChanged is said of a source.
var ErrChanged = errors.New("it changed while it was being read; try again once it is written")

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
	case isSystem, isSorted, fault.IsFull(err):
		return fmt.Errorf("%s: %w", name, err)
	}
	return fault.Invalid.Errorf("%s: %w", name, err)
}
