// Package json declares the format of JSON Lines, and of JSON arrays of objects. The code that parses it is in ../text/jsonfile.
package json

import (
	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/format/text"
	"github.com/flightsrv/flightsrv/internal/source"
)

// Reader returns the format's reader.
func Reader() format.Reader {
	return format.Text(source.Format{Name: "jsonl", Alias: "json", Kind: source.Text, Version: 3, Extensions: []string{".jsonl", ".ndjson", ".json"}}, text.JSON)
}
