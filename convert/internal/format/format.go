// Package format defines how a file format is read. Each folder under it reads one format.
//
// To add a format, write a folder whose function returns a [Reader], and list that in convert/formats.go.
// Most formats need only [Table], as package arrow shows.
package format

import (
	"context"
	"fmt"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/source"
)

// Reader reads one format.
type Reader struct {
	source.Format

	// Survey looks at a file before any is converted. It is nil if there is nothing to learn.
	Survey func(ctx context.Context, f source.File, s Surveyor) (*Survey, error)
	// Units groups all the source's files of this format. It is nil if a file never holds many rows.
	Units func(files []File, r *reading.Rules) ([]Unit, error)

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
