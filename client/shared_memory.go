package client

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc/metadata"

	"github.com/flightsrv/flightsrv/internal/wire/shm"
)

// WithSharedMemory lets Batches take its batches from memory that the server gathers into, with no copy. That needs
// Linux, and a server on this host that runs as this user. Otherwise they come over gRPC, as without the option.
//
// Each batch must then be released, because the garbage collector cannot free that memory. Until then it stays valid,
// even after Close. While a program holds many batches, the next ones are copied.
func WithSharedMemory() Option { return func(s *settings) { s.sharedMemory = true } }

// errNotShared means that the rest of a stream must be requested again, without shared memory.
var errNotShared = errors.New("shared memory failed")

// offerMemory asks the server of a DoGet to connect to the listener, if there is one.
func offerMemory(ctx context.Context, l *shm.Listener) context.Context {
	if l == nil {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, "flightsrv-shared-memory", fmt.Sprintf(`{"secret":%q}`, l.Secret))
}

// sharedMessages yields a DoGet's batches from shared memory, and then any that the server sends over gRPC.
type sharedMessages struct {
	receiver *shm.Receiver
	bodies   *bodies
	first    chan received // over gRPC; nil once it is taken
	rest     func() received
}

// newSharedMessages also waits for rest. Only gRPC notices a cancellation, a closed client or a server that has frozen.
func newSharedMessages(receiver *shm.Receiver, bodies *bodies, rest func() received) *sharedMessages {
	first := make(chan received, 1)
	go func() {
		first <- rest()
		receiver.Interrupt()
	}()
	return &sharedMessages{receiver, bodies, first, rest}
}

func (s *sharedMessages) next() received {
	if s.first == nil {
		return s.rest()
	}
	m, err := s.receiver.Next()
	if errors.Is(err, io.EOF) {
		first := <-s.first
		s.first = nil
		return first
	} else if err != nil {
		return received{err: errNotShared}
	}
	r := received{header: m.Header, metadata: m.Metadata}
	if m.Release != nil {
		r.body = memory.NewBufferWithAllocator(m.Body, &loan{release: m.Release})
	} else {
		r.body = s.bodies.get(len(m.Body))
		copy(r.body.Bytes(), m.Body)
	}
	return r
}

// loan is the allocator of one body in shared memory. Arrow calls Free when the last array in it is released.
type loan struct {
	memory.GoAllocator
	release func()
}

func (l *loan) Free([]byte) { l.release() }
