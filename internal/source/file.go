// Package source has the types that describe a source's files and their formats. The packages under
// it find those files. None of them reads rows, so the Go client can link them.
package source

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/protocol"
)

// File is one file of a source.
type File struct {
	Path     string  // as the user knows it
	Local    string  // where its bytes are: Path, or a copy; empty for a remote file that is not downloaded
	Folder   string  // its folder, relative to the one that holds all the sources
	Format   *Format // by its name, until Identify has looked at its bytes
	Size     int64
	Modified time.Time
	Version  string // of a remote file, such as its ETag

	protocol.Placement
	SplitDepth int  // how many steps of Path follow the one that names its split
	Pattern    int  // the index of the source that it was found for
	IsMetadata bool // it is a table whose rows name other files of the source
}

// Listing is the files of a conversion, in row order.
type Listing struct {
	Files   []File
	Classes []string // the sorted names of the class folders, in all splits
}

// Announcement describes the file to a server, except for its hash.
func (f File) Announcement() protocol.File {
	return protocol.File{Path: f.Path, Format: f.Format.Name, Size: f.Size, Placement: f.Placement}
}

// OpenRemote reads a remote file. It fails if the file has changed since it was listed.
func (f File) OpenRemote(ctx context.Context, schemes storage.Registry) (io.ReadCloser, error) {
	remote, name, err := schemes.Open(f.Path)
	if err != nil {
		return nil, err
	}
	return remote.Open(ctx, storage.Entry{Name: name, Size: f.Size, Version: f.Version}, 0, f.Size)
}

// Identify sets the file's Local, Size, Modified and Format from its bytes, which are at local.
func (f *File) Identify(local string, formats Formats, r protocol.Reading) error {
	info, err := os.Stat(local)
	if err != nil {
		return Error(f.Path, err)
	}
	if !info.Mode().IsRegular() {
		return Errorf(f.Path, "it is not a regular file; save it to one first")
	}
	f.Local, f.Size, f.Modified = local, info.Size(), info.ModTime()
	f.Format, err = formats.byContent(f.Path, local, r)
	return Error(f.Path, err)
}
