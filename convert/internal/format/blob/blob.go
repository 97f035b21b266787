// Package blob reads a file of any kind as one cell of bytes. It is only for files that a table names.
package blob

import (
	"os"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/source"
)

// Reader returns the format's reader.
func Reader() format.Reader {
	return format.Reader{
		Format:     source.Format{Name: source.Bytes, Kind: source.Media, Version: 1, Column: "file"},
		ReadSample: func(local, _ string, _ *reading.Rules) ([]byte, error) { return os.ReadFile(local) },
	}
}
