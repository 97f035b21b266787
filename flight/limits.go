package flight

import (
	"cmp"
	"math"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/display"
)

const (
	maxCalls    = 1024 // at once, other than streams and uploads
	maxJobs     = 256
	maxMapCalls = maxCalls * 3 / 4 // these stay open, and must leave room for the others

	maxHealthRequest = 1 << 10
)

// Limits bound what callers may ask for. A field that is 0 has its default.
type Limits struct {
	RequestBytes int64 // of a ticket, a descriptor or an action; 4 MiB
	BatchBytes   int64 // as many as Memory allows
	UploadBytes  int64 // of one upload; 1 TiB
	Streams      int   // DoGets at once; 1,024
	Uploads      int   // DoPuts and DoExchanges at once; 64
}

func (l Limits) withDefaults() Limits {
	return Limits{cmp.Or(l.RequestBytes, 4<<20), cmp.Or(l.BatchBytes, math.MaxInt32), cmp.Or(l.UploadBytes, 1<<40), cmp.Or(l.Streams, 1024), cmp.Or(l.Uploads, 64)}
}

// noLimits are for a server that answers only its own process.
func noLimits() Limits {
	return Limits{math.MaxInt32, math.MaxInt32, math.MaxInt64, math.MaxInt32, math.MaxInt32}
}

// slots limit how many calls or jobs of one kind run at once.
type slots struct {
	taken  chan struct{}
	what   string
	remedy fault.Text
}

func newSlots(n int, what string, remedy fault.Text) *slots {
	return &slots{make(chan struct{}, n), what, remedy}
}

// take does not wait: a caller can go to another replica.
func (s *slots) take() error {
	select {
	case s.taken <- struct{}{}:
		return nil
	default:
		return fault.Busy.Errorf("its limit of %s at once is %d; try again later, or %s", s.what, cap(s.taken), s.remedy)
	}
}

func (s *slots) release() { <-s.taken }

func (s *slots) inUse() int { return len(s.taken) }

// uploadStream counts the bytes of an upload, and fails once they pass the limit.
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
		return fault.TooLarge.Errorf("the upload takes more than the limit of %s, so nothing was published; let the server read the source, or raise its %s",
			display.Size(limit), fault.Setting("max_upload_size"))
	}
	return nil
}
