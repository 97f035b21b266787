// Package flightdata defines the bytes of a FlightData message, which both ends handle without protobuf.
package flightdata

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// The protobuf field numbers.
const (
	Header   = 2
	Metadata = 3
	Body     = 1000
)

// Aligned rounds an offset up to a multiple of 64, where an Arrow buffer may begin.
func Aligned(offset int) int { return (offset + 63) &^ 63 }

// SchemaHeader returns the header of a stream's first message, which has no body.
func SchemaHeader(s *arrow.Schema) []byte {
	payload := ipc.GetSchemaPayload(s, memory.DefaultAllocator)
	defer payload.Release()
	header := payload.Meta()
	defer header.Release()
	return bytes.Clone(header.Bytes())
}
