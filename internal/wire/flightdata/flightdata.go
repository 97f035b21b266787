// Package flightdata has what both ends know of Flight's FlightData message, which the server's
// codec writes and the client's reads without protobuf.
package flightdata

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// The numbers of the fields.
const (
	Header   = 2
	Metadata = 3
	Body     = 1000
)

// SchemaHeader returns the header of a stream's first message, which has no body.
func SchemaHeader(s *arrow.Schema) []byte {
	payload := ipc.GetSchemaPayload(s, memory.DefaultAllocator)
	defer payload.Release()
	header := payload.Meta()
	defer header.Release()
	return bytes.Clone(header.Bytes())
}
