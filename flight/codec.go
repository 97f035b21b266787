package flight

import (
	"encoding/json"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/flightsrv/flightsrv/internal/stream"
	"github.com/flightsrv/flightsrv/internal/wire/flightdata"
)

// bodyAlignment places the body within its message. Clients use the received bytes in place, so
// this decides whether their arrays are aligned.
const bodyAlignment = 64

// codec sends a stream.Batch as a FlightData whose body is not copied. All else is protobuf.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(proto.Name)} }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	batch, ok := v.(stream.Batch)
	if !ok {
		return c.CodecV2.Marshal(v)
	}
	metadata, err := json.Marshal(batch.Metadata)
	if err != nil {
		return nil, err
	}
	afterHeader := protowire.SizeTag(flightdata.Metadata) + protowire.SizeBytes(len(metadata)) +
		protowire.SizeTag(flightdata.Body) + protowire.SizeVarint(uint64(len(batch.Body)))
	headerSize := len(batch.Header) // a flatbuffer ignores the zeros that follow it
	for (protowire.SizeTag(flightdata.Header)+protowire.SizeBytes(headerSize)+afterHeader)%bodyAlignment != 0 {
		headerSize++
	}

	prefix := make([]byte, 0, headerSize+afterHeader+16)
	prefix = protowire.AppendVarint(protowire.AppendTag(prefix, flightdata.Header, protowire.BytesType), uint64(headerSize))
	prefix = append(prefix, batch.Header...)[:len(prefix)+headerSize]
	prefix = protowire.AppendBytes(protowire.AppendTag(prefix, flightdata.Metadata, protowire.BytesType), metadata)
	prefix = protowire.AppendVarint(protowire.AppendTag(prefix, flightdata.Body, protowire.BytesType), uint64(len(batch.Body)))
	return mem.BufferSlice{mem.SliceBuffer(prefix), mem.NewBuffer(&batch.Body, releaser(batch.Release))}, nil
}

// Unmarshal leaves a message undecoded if it is given a BufferSlice, so that its size can be checked first.
func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	if raw, ok := v.(*mem.BufferSlice); ok {
		data.Ref()
		*raw = data
		return nil
	}
	return c.CodecV2.Unmarshal(data, v)
}

// releaser is the pool of one body. gRPC calls Put once it has written the body out.
type releaser func()

func (releaser) Get(length int) *[]byte { return new(make([]byte, length)) }
func (release releaser) Put(*[]byte)    { release() }
