package flight

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/stream"
	"github.com/flightsrv/flightsrv/internal/wire/shm"
	"github.com/flightsrv/flightsrv/protocol"
)

const offerHeader = "flightsrv-shared-memory"

// offer asks for a DoGet's batches in shared memory.
type offer struct {
	Secret string   `json:"secret"`
	Pad    []string `json:"pad"` // columns that are worth padding only if no network has to carry the filler
}

// takeOffer connects to a client that offers shared memory, and adds the offer's padding to the request.
// It returns nil if there is no offer, or if the client is not on this host.
func (s *service) takeOffer(ctx context.Context, request *protocol.Request, plain sink) (*sharedSink, error) {
	text := header(ctx, offerHeader)
	if text == "" {
		return nil, nil
	}
	var o offer
	if json.Unmarshal([]byte(text), &o) != nil || o.Secret == "" || (len(o.Pad) > 0 && len(request.Pad) > 0) {
		return nil, fault.Invalid.Errorf(`the header %s must be JSON with a "secret", and with a list as "pad" only if the ticket has no "pad"`, offerHeader)
	}
	c := callOf(ctx)
	r, err := shm.Dial(ctx, o.Secret, s.loader.Spare)
	if err != nil {
		c.note("not_shared", err.Error())
		return nil, nil
	}
	if len(o.Pad) > 0 {
		request.Pad = make(map[string]protocol.Pad)
	}
	for _, name := range o.Pad {
		request.Pad[name] = protocol.Pad{}
	}
	return &sharedSink{sink: plain, ring: r}, nil
}

// sharedSink sends batches through a ring. Once that fails in any way, the rest go over gRPC.
type sharedSink struct {
	sink
	ring   *shm.Sender // nil once it has ended
	shared int64       // batches
}

func (s *sharedSink) Place(header []byte, size int) []byte {
	if s.ring == nil {
		return nil
	}
	body, err := s.ring.Begin(header, size)
	s.closeOnError(err)
	return body
}

func (s *sharedSink) Send(batch stream.Batch) error {
	if s.ring == nil {
		return s.sink.Send(batch)
	}
	metadata, err := json.Marshal(batch.Metadata)
	if err != nil {
		return err
	}
	delivered := false
	err = s.Await(func() error {
		if err := s.ring.Send(batch.Rows, batch.Places, metadata); err != nil {
			return err
		}
		delivered, s.shared = true, s.shared+1
		s.Sent(batch.Rows, int64(len(batch.Body)))
		return s.ring.Wait()
	})
	if delivered {
		s.closeOnError(err)
		return nil
	}
	batch.Body = bytes.Clone(batch.Body) // the ring's memory is about to go
	s.closeOnError(err)
	return s.sink.Send(batch)
}

func (s *sharedSink) closeOnError(err error) {
	if err != nil {
		s.ring.Close()
		s.ring = nil
		s.call.note("not_shared", err.Error())
	}
}

func (s *sharedSink) close() {
	if s.ring != nil {
		s.ring.Close()
	}
	s.call.note("shared_batches", s.shared)
}
