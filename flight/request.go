package flight

import (
	"errors"
	"io"
	"math"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/display"
)

const (
	requestTimeout = 30 * time.Second
	framingBytes   = 1 << 20 // what else may arrive along with a request: HTTP/2's frames, and other calls' headers
)

// readBudget bounds what a connection may send while its calls wait for their requests.
//
// gRPC has one size limit for all of a server's messages, and uploads need that to be 2 GiB. Without
// this, any caller could make the server buffer as much, even in a health check.
type readBudget struct {
	mu       sync.Mutex
	uploads  int           // that are open; their caller may send any amount
	granted  int64         // bytes granted to the calls that wait
	left     int64         // granted bytes not yet read
	exceeded chan struct{} // closed when left falls below 0, which fails those calls
}

// grant allows so many more bytes, until done is called.
func (b *readBudget) grant(bytes int64) (exceeded <-chan struct{}, done func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.exceeded == nil {
		b.exceeded, b.left = make(chan struct{}), 0
	}
	b.granted, b.left = b.granted+bytes, b.left+bytes
	return b.exceeded, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.granted -= bytes
		b.left = min(b.left, b.granted)
	}
}

func (b *readBudget) spend(bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.exceeded == nil || b.granted == 0 || b.uploads > 0 {
		return
	}
	if b.left -= bytes; b.left < 0 {
		close(b.exceeded)
		b.exceeded = nil
	}
}

func (b *readBudget) addUploads(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.uploads += n
}

// requestStream is the stream of a call that takes one small message.
type requestStream struct {
	grpc.ServerStream
	limit  int64
	budget *readBudget
}

func (s requestStream) RecvMsg(into any) error {
	exceeded, done := s.budget.grant(min(s.limit, math.MaxInt32) + framingBytes)
	defer done()
	var data mem.BufferSlice
	received := make(chan error, 1)
	go func() { received <- s.ServerStream.RecvMsg(&data) }() // only the end of the call can interrupt it
	select {
	case <-time.After(requestTimeout):
		return fault.Stopped.Errorf("the request has not arrived in %s; check the network", requestTimeout)
	case <-exceeded:
		return s.tooLarge()
	case err := <-received:
		if errors.Is(err, io.EOF) {
			return fault.Invalid.Errorf("the request is missing")
		} else if err != nil {
			return err
		}
	}
	defer data.Free()
	if int64(data.Len()) > s.limit {
		return s.tooLarge()
	}
	return invalid("the request is no Flight message", newCodec().Unmarshal(data, into))
}

func (s requestStream) tooLarge() error {
	return fault.TooLarge.Errorf("the request is too large: the limit is %s; shorten it, or raise the server's %s", display.Size(s.limit), fault.Setting("max_request"))
}
