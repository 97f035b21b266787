// Package shm hands batches to a reader on the same host through shared memory.
//
// The memory is a few segments, each a file without a name, so that it goes with the last process
// that maps it. The server fills one segment after another, and sends a notice of each batch over
// a Unix socket. The reader answers the first notice of a segment with the segments that it no longer
// holds. The server waits only for those answers, never for a segment, so a reader that keeps
// its batches cannot stall it. docs/protocol.md has the messages.
package shm

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/flightsrv/flightsrv/internal/part/gather"
)

const (
	minSegment  = 1 << 20
	maxSegments = 32
	// The server runs this far ahead of the reader, and always by two segments.
	bytesAhead = 4 << 20
)

var errNoRoom = errors.New("no memory is left for another segment")

// Reserve takes memory from a budget if that has it to spare.
type Reserve func(bytes int64) (release func(), ok bool)

// Ring is the server's end. It is for one goroutine. After any error, Close it.
type Ring struct {
	conn     socket
	unwatch  func() // after which nothing else uses conn
	reserve  Reserve
	segments []*segment
	unread   []int // the sizes of the segments whose first notice has no answer yet

	current    int // the segment that is being filled
	start, end int // of the message that is placed in it; start is also the end of those that are sent
	body       int
	notice     []byte
}

type segment struct {
	data    []byte
	file    *os.File // until the reader has it
	release func()
	lent    bool
}

// Dial connects to the reader that has chosen a secret. It fails unless that is a process of this
// user, on this host. The end of ctx interrupts the Ring's waits.
func Dial(ctx context.Context, secret string, reserve Reserve) (*Ring, error) {
	conn, err := dialOwn(socketName(secret))
	if err != nil {
		return nil, err
	}
	interrupt := sync.OnceFunc(conn.interrupt)
	stop := context.AfterFunc(ctx, interrupt)
	return &Ring{conn: conn, reserve: reserve, unwatch: func() { stop(); interrupt() }}, nil
}

// socketName hides the secret. Any local user can list sockets, and must not learn what would aim a stream at this one.
func socketName(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return fmt.Sprintf("flightsrv-%x", sum[:16])
}

// Place lays out an Arrow IPC message, and returns its body for the caller to fill. It never waits.
// It replaces a message that was placed and not sent.
func (r *Ring) Place(header []byte, bodySize int) ([]byte, error) {
	const prefix = 8 // a marker, and the header's size
	beforeBody := gather.Aligned(prefix + len(header))
	size := beforeBody + bodySize
	if r.start == 0 || r.start+size > len(r.segments[r.current].data) {
		if err := r.turn(size); err != nil {
			return nil, err
		}
	}
	r.body, r.end = r.start+beforeBody, r.start+size
	message := r.segments[r.current].data[r.start:r.end:r.end]
	binary.LittleEndian.PutUint64(message, uint64(beforeBody-prefix)<<32|0xffffffff)
	clear(message[prefix+copy(message[prefix:], header) : beforeBody])
	return message[beforeBody:], nil
}

// turn begins a segment that holds a message of some size.
func (r *Ring) turn(size int) error {
	// The sooner a segment is used again, the more of it is still in the processor's cache.
	for more := true; more && len(r.unread) > 0; {
		var err error
		if more, err = r.takeAnswer(false); err != nil {
			return err
		}
	}
	r.start = 0
	if r.current = slices.IndexFunc(r.segments, func(s *segment) bool { return !s.lent && len(s.data) >= size }); r.current >= 0 {
		return nil
	}
	if r.current = slices.IndexFunc(r.segments, func(s *segment) bool { return !s.lent }); r.current < 0 {
		if len(r.segments) == maxSegments {
			return errors.New("the reader holds every segment")
		}
		r.current, r.segments = len(r.segments), append(r.segments, &segment{})
	}
	s := r.segments[r.current]
	s.drop()
	return s.allocate(max(gather.Aligned(size+size/4), minSegment), r.reserve) // batches vary
}

func (s *segment) allocate(size int, reserve Reserve) (err error) {
	release, ok := reserve(int64(size))
	if !ok {
		return errNoRoom
	}
	s.release = release
	s.file, s.data, err = newMemory(size)
	return err
}

func (s *segment) drop() {
	if s.release != nil {
		unmap(s.data)
		_ = s.file.Close() // it may be nil
		s.release()
	}
	*s = segment{}
}

// Send tells the reader of the placed message. It takes places in the body, or -1 for none.
// If it fails, the reader has not been told.
func (r *Ring) Send(rows int64, places []int, metadata []byte) error {
	r.notice = r.notice[:0]
	add := func(n int) { r.notice = binary.LittleEndian.AppendUint32(r.notice, uint32(n)) }
	for _, n := range []int{r.current, r.start, r.end, int(rows)} {
		add(n)
	}
	for _, place := range places {
		if place < 0 {
			add(0)
		} else {
			add(r.body + place)
		}
	}
	s := r.segments[r.current]
	r.notice = append(r.notice, metadata...)
	if err := r.conn.send(r.notice, s.file); err != nil {
		return err
	}
	if r.start == 0 {
		_ = s.file.Close()
		s.file, s.lent, r.unread = nil, true, append(r.unread, len(s.data))
	}
	r.start = gather.Aligned(r.end)
	return nil
}

// Wait returns once the server is not too far ahead of the reader.
func (r *Ring) Wait() error {
	for len(r.unread) >= 2 && sum(r.unread) >= bytesAhead {
		if _, err := r.takeAnswer(true); err != nil {
			return err
		}
	}
	return nil
}

func (r *Ring) takeAnswer(wait bool) (taken bool, _ error) {
	var answer [1 + maxSegments]byte
	n, err := r.conn.receive(answer[:], wait)
	if n == 0 || err != nil {
		return false, err
	}
	r.unread = slices.Delete(r.unread, 0, 1)
	for _, freed := range answer[1:n] { // the first byte tells an answer from the socket's end
		if int(freed) >= len(r.segments) || int(freed) == r.current {
			return false, fmt.Errorf("the reader frees segment %d, which is not its to free", freed)
		}
		r.segments[freed].lent = false
	}
	return true, nil
}

// Close leaves the reader the batches that it has been sent, read or not.
func (r *Ring) Close() {
	r.unwatch()
	r.conn.close()
	for _, s := range r.segments {
		s.drop()
	}
}

func sum(numbers []int) (total int) {
	for _, n := range numbers {
		total += n
	}
	return total
}
