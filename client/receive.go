package client

import (
	"encoding/binary"
	"errors"
	"fmt"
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
	"github.com/flightsrv/flightsrv/internal/wire/validate"
)

// received is a message of a DoGet, or what ended the stream.
type received struct {
	header, metadata []byte
	body             *memory.Buffer
	err              error
}

// receive reads a message from gRPC.
func receive(stream grpc.ClientStream, bodies *bodies) received {
	in := incoming{received{body: memory.NewBufferBytes(nil)}, bodies}
	if in.err = stream.RecvMsg(&in); in.err == nil {
		if err := validate.Message(in.header); err != nil {
			in.err = fmt.Errorf("the server sent a bad message: %s", err.Error()) // not wrapped, since the request is not at fault
		}
	}
	return in.received
}

// messages yields the IPC messages of a DoGet.
type messages struct {
	next     func() received
	received // the latest
	current  *ipc.Message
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
	if m.received = m.next(); m.err != nil {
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

// incoming is what codec fills.
type incoming struct {
	received
	bodies *bodies
}

func newCodec() codec { return codec{encoding.GetCodecV2(proto.Name)} }

// Name is empty, so that the call's content type stays the usual one.
func (codec) Name() string { return "" }

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	m, r := v.(*incoming), data.Reader()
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
