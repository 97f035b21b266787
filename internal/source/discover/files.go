// Package discover finds the files of a source, and tells their formats. It reads no rows, so a
// client can use it too.
package discover

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
)

// File is one file of a source.
type File struct {
	Path     string // as the user knows it
	Local    string // where its bytes are: Path, or a copy; empty for an object until it is fetched
	Folder   string // the steps to it from the folder that holds all the sources
	Format   Format
	Size     int64
	Modified time.Time
	ETag     string // of an object

	protocol.Placement
	IsMetadata bool // it is a table whose rows name other files of the source

	pattern int    // the index of the source that it was found for
	target  string // of a table's file on this machine: its path once links are followed
}

// Announcement describes the file to a server, except for its hash.
func (f File) Announcement() protocol.File {
	return protocol.File{Path: f.Path, Format: string(f.Format), Size: f.Size, Placement: f.Placement}
}

// Describe looks at the file's bytes, which are at local.
func (f *File) Describe(local string, r protocol.Reading) error {
	info, err := os.Stat(local)
	if err != nil {
		return Blame(f.Path, err)
	}
	if !info.Mode().IsRegular() {
		return Blame(f.Path, errors.New("it is not a regular file; save it to one first"))
	}
	f.Local, f.Size, f.Modified = local, info.Size(), info.ModTime()
	f.Format, err = formatOf(f.Path, local, r)
	return Blame(f.Path, err)
}

// ErrChanged is said of a source.
var ErrChanged = errors.New("it changed while it was being read; try again once it is written")

// IsBadPath reports whether a path failed for its own form.
func IsBadPath(err error) bool {
	return errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG) || errors.Is(err, syscall.ELOOP)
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
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return fault.NotFound.Errorf("%s does not exist", name)
	case isSystem && errors.Is(err, fs.ErrPermission):
		return fault.Denied.Errorf("%s: %w", name, pathErr)
	case IsBadPath(err):
		return fault.Invalid.Errorf("%s: %w", name, err)
	case isSystem, isSorted, fault.IsDiskFull(err):
		return fmt.Errorf("%s: %w", name, err)
	}
	return fault.Invalid.Errorf("%s: %w", name, err)
}
