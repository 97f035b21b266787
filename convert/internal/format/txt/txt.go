// Package txt reads each text file as one row.
package txt

import (
	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/chunk"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/source"
)

// Reader returns the format's reader.
func Reader() format.Reader {
	return format.Reader{
		Format:     source.Format{Name: "text", Kind: source.Document, Version: 1, Column: "text", Extensions: []string{".txt"}},
		ReadSample: func(local, _ string, r *reading.Rules) ([]byte, error) { return chunk.ReadAll(local, r.Encoding) },
	}
}
