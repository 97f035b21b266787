package client

import (
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/flightsrv/flightsrv/internal/wire/flightdata"
)

// messages yields the IPC messages of a DoGet.
type messages struct {
	stream grpc.ClientStream
	bodies *bodies

	header, metadata []byte // of the latest message
	body             *memory.Buffer
	current          *ipc.Message
	err              error // what ended the stream
}

func (*messages) Retain() {}

func (m *messages) Release() {
	if m.current != nil {
		m.current.Release()
		m.current = nil
	}
}

func (m *messages) Message() (*ipc.Message, error) {
	m.Release()
	m.header, m.metadata, m.body = nil, nil, memory.NewBufferBytes(nil)
	if m.err = m.stream.RecvMsg(m); m.err != nil {
		return nil, m.err
	}
	m.current = ipc.NewMessage(memory.NewBufferBytes(m.header), m.body)
	m.body.Release()
	return m.current, nil
}

// cause returns the stream's own error if it has one, since the IPC reader's hides it.
func (m *messages) cause(err error) error {
	if m.err != nil && !errors.Is(m.err, io.EOF) {
		return m.err
	}
	return err
}

// codec copies a body once, from gRPC's frames to where it stays. Protobuf would copy it twice,
// into new memory each time.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(proto.Name)} }

// Name is empty, so that the call's content type stays the usual one.
func (codec) Name() string { return "" }

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	m, r := v.(*messages), data.Reader()
	defer r.Close()
	for r.Remaining() > 0 {
		tag, tagErr := binary.ReadUvarint(r)
		size, sizeErr := binary.ReadUvarint(r)
		field, kind := protowire.DecodeTag(tag)
		if tagErr != nil || sizeErr != nil || kind != protowire.BytesType || size > uint64(r.Remaining()) {
			return errors.New("the message is not FlightData")
		}
		var into []byte
		switch field {
		case flightdata.Body:
			m.body = m.bodies.get(int(size))
			into = m.body.Bytes()
		case flightdata.Header:
			m.header = make([]byte, size)
			into = m.header
		case flightdata.Metadata:
			m.metadata = make([]byte, size)
			into = m.metadata
		default:
			into = make([]byte, size)
		}
		if _, err := io.ReadFull(r, into); err != nil {
			return err
		}
	}
	return nil
}

// bodies reuses the memory of batches that are released. The garbage collector frees the others.
type bodies struct {
	memory.GoAllocator
	free sync.Pool
}

func (b *bodies) get(size int) *memory.Buffer {
	body, _ := b.free.Get().(*[]byte)
	if body == nil || cap(*body) < size {
		body = new(make([]byte, size, size+size/8)) // ragged batches differ a little
	}
	return memory.NewBufferWithAllocator((*body)[:size], b)
}

func (b *bodies) Free(body []byte) { b.free.Put(&body) }
