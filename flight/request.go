package flight

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/display"
)

const requestPatience = 30 * time.Second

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
		return nil, fault.TooLarge.Errorf("the request takes %s, and the limit is %s; shorten it, or raise the server's --max-request", display.Size(length), display.Size(s.limit))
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
