package flight

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/dustin/go-humanize"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
)

const (
	maxCalls = 1024 // at once, other than streams and uploads
	maxJobs  = 256

	maxHealthRequest = 1 << 10
	requestPatience  = 30 * time.Second
)

// Limits bound what callers may ask for. A field that is 0 has its default.
type Limits struct {
	Request int64 // the bytes of a ticket, a descriptor or an action; 4 MiB
	Batch   int64 // the bytes of a batch; as many as Memory allows
	Upload  int64 // the bytes of one upload; 1 TiB
	Streams int   // DoGets at once; 1,024
	Uploads int   // DoPuts and DoExchanges at once; 64
}

func (l Limits) withDefaults() Limits {
	return Limits{cmp.Or(l.Request, 4<<20), cmp.Or(l.Batch, math.MaxInt32), cmp.Or(l.Upload, 1<<40), cmp.Or(l.Streams, 1024), cmp.Or(l.Uploads, 64)}
}

// noLimits are for a server that answers only its own process.
func noLimits() Limits {
	return Limits{math.MaxInt32, math.MaxInt32, math.MaxInt64, math.MaxInt32, math.MaxInt32}
}

// slots bound how many things of a kind are under way.
type slots struct {
	taken        chan struct{}
	what, remedy string
}

func newSlots(n int, what, remedy string) *slots { return &slots{make(chan struct{}, n), what, remedy} }

// take does not wait: a caller can go to another replica.
func (s *slots) take() error {
	select {
	case s.taken <- struct{}{}:
		return nil
	default:
		return fault.TooLarge.Errorf("%s its limit of %s at once is %d; try again later, or %s", protocol.Busy, s.what, cap(s.taken), s.remedy)
	}
}

func (s *slots) release() { <-s.taken }

// frames is the part of gRPC's transport stream that lies under RecvMsg. gRPC has one limit for all
// of a server's messages, which uploads need to be high. This way, a request is refused by its
// stated length, before any of it is held.
type frames interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
}

// requestStream is the stream of a call that takes one small message.
type requestStream struct {
	grpc.ServerStream
	limit int64
}

func (s requestStream) RecvMsg(into any) error {
	var data mem.BufferSlice
	read := make(chan error, 1)
	go func() { // only the end of the call can stop it
		var err error
		data, err = s.read()
		read <- err
	}()
	select {
	case <-time.After(requestPatience):
		return fault.Stopped.Errorf("the request has not arrived in %s; check the network", requestPatience)
	case err := <-read:
		if err != nil {
			return err
		}
	}
	defer data.Free()
	return invalid("the request is no Flight message", newCodec().Unmarshal(data, into))
}

func (s requestStream) read() (mem.BufferSlice, error) {
	wire, ok := grpc.ServerTransportStreamFromContext(s.Context()).(frames)
	if !ok {
		return nil, errors.New("flightsrv was built with a gRPC that it does not know; use the version in its go.mod")
	}
	var header [5]byte // whether it is compressed, and its length
	if err := wire.ReadMessageHeader(header[:]); err != nil {
		return nil, s.cutShort(err)
	}
	length := int64(binary.BigEndian.Uint32(header[1:]))
	if header[0] != 0 {
		return nil, fault.Invalid.Errorf("the request is compressed; turn gRPC's compression off")
	} else if length > s.limit {
		return nil, fault.TooLarge.Errorf("the request takes %s, and the limit is %s; shorten it, or raise the server's --max-request", size(length), size(s.limit))
	}
	data, err := wire.Read(int(length))
	return data, s.cutShort(err)
}

func (s requestStream) cutShort(err error) error {
	if err == nil {
		return nil
	} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fault.Invalid.Errorf("the request is missing or cut short")
	}
	return cmp.Or(s.Context().Err(), err)
}

// uploadStream counts what a call is sent.
type uploadStream struct {
	grpc.ServerStream
	limit, received int64
	count           func(bytes float64)
}

func (s *uploadStream) RecvMsg(into any) error {
	if err := s.ServerStream.RecvMsg(into); err != nil {
		return err
	}
	data := into.(*flight.FlightData)
	bytes := len(data.DataHeader) + len(data.DataBody) + len(data.AppMetadata)
	s.count(float64(bytes))
	s.received += int64(bytes)
	return checkUpload(s.received, s.limit)
}

func checkUpload(bytes, limit int64) error {
	if bytes > limit {
		return fault.TooLarge.Errorf("the upload takes more than the limit of %s, so nothing was published; let the server read the source, or raise its --max-upload-size", size(limit))
	}
	return nil
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
