package text

import (
	"github.com/flightsrv/flightsrv/convert/internal/format/text/build"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/chunk"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
)

// Value has moved.
type Value = build.Column

// These have moved.
var NewValue, Emit = build.New, build.Emit

// ReadAll has moved.
func ReadAll(path string, r *reading.Rules) ([]byte, error) { return chunk.ReadAll(path, r.Encoding) }
