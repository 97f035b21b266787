// Package source has the types that describe a source's files and their formats. The packages under
// it find those files. None of them reads rows, so the Go client can link them.
package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"unique"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/codec"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/protocol"
)

// File is one file of a source. Its methods give the rest of what is known about it.
type File struct {
	Path     string  // as the user knows it
	Format   *Format // by its name, until Identify has looked at its bytes
	Size     int64
	Modified int64 // in Unix nanoseconds

	place  unique.Handle[place]
	extras *extras

	Pattern     int32 // the index of the source that it was found for
	Named       bool  // it lies in one of a table's Folders, and is read only if a row names it
	IsMetadata  bool  // it is a table whose rows name other files of the source
	HasSiblings bool  // a split has several files, so a JSON document among them may be one row
	isAtPath    bool  // Local is Path
}

// Listing is the files of a conversion, in row order.
type Listing struct {
	Files   []File
	Classes []string // the sorted names of the class folders, in all splits
}

// MarkSiblings sets HasSiblings.
func MarkSiblings(files []File) {
	inSplit, most := make(map[string]int), 0
	for _, f := range files {
		inSplit[f.Split()]++
		most = max(most, inSplit[f.Split()])
	}
	for i := range files {
		files[i].HasSiblings = most > 1
	}
}

// Announcement describes the file to a server, except for its hash.
func (f File) Announcement() protocol.File {
	return protocol.File{Path: f.Path, Format: f.Format.Name, Size: f.Size, Placement: f.Placement(), Link: protocol.Link{Folders: f.Folders(), Named: f.Named}}
}

// HasFixedFormat reports whether the file's place among the others has decided its Format, so that its bytes do not.
func (f File) HasFixedFormat() bool {
	return f.Named || (f.Format != nil && f.Format.Kind == Annotations)
}

// ErrIrregular is the error for a pipe, a device or the like.
var ErrIrregular = errors.New("it is not a regular file; save it to one first")

// IsLocal reports whether the file can be opened by its Path.
func (f File) IsLocal() bool { return f.Member() == nil && !storage.IsRemote(f.Path) }

// Open reads the file, wherever it is.
func (f File) Open(ctx context.Context, schemes storage.Registry) (io.ReadCloser, error) {
	if f.Member() != nil {
		return f.Member().Open(ctx)
	} else if storage.IsRemote(f.Path) {
		return f.openRemote(ctx, schemes)
	}
	return os.Open(f.Path)
}

// openRemote reads a remote file. It fails if the file has changed since it was listed.
// An object that was compressed on its upload, as by gcloud storage cp -Z, gives the bytes of the original.
func (f File) openRemote(ctx context.Context, schemes storage.Registry) (io.ReadCloser, error) {
	remote, name, err := schemes.Open(f.Path)
	if err != nil {
		return nil, err
	}
	body, err := remote.Open(ctx, storage.Entry{Name: name, Size: f.Size, Version: storeVersion(f.Version())}, 0, f.Size)
	stored, ok := body.(storage.Transcoded)
	if !ok {
		return body, err
	} else if is, err := stored.IsTranscoded(); err != nil || !is {
		return body, err
	}
	plain, err := codec.NewReader(body) // gzip needs no Release
	if err != nil {
		return nil, errors.Join(err, body.Close())
	}
	return struct {
		io.Reader
		io.Closer
	}{plain, body}, nil
}

// Identify sets the file's Local, Size, Modified and Format from its bytes, which are at local.
func (f *File) Identify(local string, formats Formats, r protocol.Reading) error {
	info, err := os.Stat(local)
	if err != nil {
		return Error(f.Path, err)
	}
	if !info.Mode().IsRegular() {
		return Error(f.Path, ErrIrregular)
	}
	f.SetLocal(local)
	f.Size, f.Modified = info.Size(), info.ModTime().UnixNano()
	if !f.HasFixedFormat() {
		f.Format, err = formats.byContent(f.Path, local, r)
	}
	return Error(f.Path, err)
}

// Error adds the path of the source that caused err, and gives err a fault.Kind. An error that has no
// kind, and does not come from the system, becomes fault.Invalid. An empty path means an upload.
// Error returns nil if err is nil.
func Error(path string, err error) error {
	if err == nil || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	name := fmt.Sprintf("source %q", path)
	if path == "" {
		name = "upload"
	}
	pathErr, isSystem := errors.AsType[*fs.PathError](err)
	switch _, hasKind := errors.AsType[fault.Kind](err); {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return fault.NotFound.Errorf("%s does not exist", name)
	case isSystem && errors.Is(err, fs.ErrPermission):
		return fault.Denied.Errorf("%s: %w", name, pathErr)
	case storage.IsBadPath(err):
		return fault.Invalid.Errorf("%s: %w", name, err)
	case isSystem, hasKind, fault.IsDiskFull(err):
		return fmt.Errorf("%s: %w", name, err)
	}
	return fault.Invalid.Errorf("%s: %w", name, err)
}

// Errorf is Error with a message that fault.Errorf formats.
func Errorf(path, format string, args ...any) error {
	return Error(path, fault.Errorf(format, args...))
}
