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
	"net/url"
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
	Local    string // where its bytes are: Path, or the copy that a client sent
	Format   Format
	Size     int64
	Modified time.Time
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
	return File{path, local, format, info.Size(), info.ModTime()}, Blame(path, err)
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

// LocalPath returns the absolute path that a path or a file: URL stands for.
func LocalPath(location string) (string, error) {
	path, isURL := strings.CutPrefix(location, "file:")
	if !isURL {
		if scheme, _, found := strings.Cut(location, "://"); found && !strings.Contains(scheme, "/") {
			return "", fault.Invalid.Errorf("%s:// is not supported; give a local path or a file: URL", scheme)
		}
		if location == "" {
			return "", fault.Invalid.Errorf("the path is empty")
		}
		return filepath.Abs(location)
	}
	if rest, hasHost := strings.CutPrefix(path, "//"); hasHost {
		path = strings.TrimPrefix(rest, "localhost")
	}
	// Not url.Parse, which would take a glob's ? for the start of a query.
	path, err := url.PathUnescape(path)
	if err != nil || !filepath.IsAbs(path) {
		return "", fault.Invalid.Errorf("a file: URL needs an absolute, percent-encoded path, as in file:///data")
	}
	return filepath.Clean(path), nil
}

// Absolute returns the paths and globs that sources stand for. A relative one is taken from the
// folder base, or from the working folder if that is empty.
func Absolute(sources []string, base string) ([]string, error) {
	if len(sources) == 0 {
		return nil, fault.Invalid.Errorf("no sources are given; name a file, a folder or a glob")
	}
	paths := make([]string, len(sources))
	for i, s := range sources {
		if s != "" && !filepath.IsAbs(s) && !strings.Contains(s, ":/") {
			s = filepath.Join(base, s)
		}
		var err error
		if paths[i], err = LocalPath(s); err != nil {
			return nil, fmt.Errorf("source %q: %w", s, err)
		}
	}
	return paths, nil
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
