// Package shm sends batches to a reader on the same host through shared memory.
//
// The memory is a few segments. Each is an anonymous file, which is freed when no process maps it. The server fills one
// segment after another, and sends a notice of each batch over a Unix socket. The reader answers a segment's first
// notice with the segments that it no longer uses. The server waits only for those answers, never for a free segment,
// so a reader that keeps its batches cannot stall it. docs/protocol.md has the messages.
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

	"github.com/flightsrv/flightsrv/internal/wire/flightdata"
)

const (
	minSegment  = 1 << 20
	maxSegments = 32
	// The server waits when it is this many bytes, and at least two segments, ahead of the reader.
	bytesAhead = 4 << 20
)

var errNoMemory = errors.New("no memory is left for another segment")

// Reserve takes memory from a budget without waiting.
type Reserve func(bytes int64) (release func(), ok bool)

// Sender is the server's end. It is not safe for concurrent use. After any error, Close it.
type Sender struct {
	conn       socket
	unwatch    func() // stops watching the context
	reserve    Reserve
	segments   []*segment
	unanswered []int // the sizes of the segments whose first notice has no answer yet

	current    int // the segment that is being filled
	start, end int // of the pending message in that segment; sent messages end at start
	body       int // where that message's body begins
	notice     []byte
}

type segment struct {
	data    []byte
	file    *os.File // nil once it is sent to the reader
	release func()
	inUse   bool
}

// Dial connects to the reader that chose secret, which must be a process of this user on this host. Canceling ctx
// interrupts all later waits.
func Dial(ctx context.Context, secret string, reserve Reserve) (*Sender, error) {
	conn, err := dialSameUser(socketName(secret))
	if err != nil {
		return nil, err
	}
	interrupt := sync.OnceFunc(conn.interrupt)
	stop := context.AfterFunc(ctx, interrupt)
	return &Sender{conn: conn, reserve: reserve, unwatch: func() { stop(); interrupt() }}, nil
}

// socketName hashes the secret. Any local user can list sockets, and with the secret could direct a stream to this one.
func socketName(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return fmt.Sprintf("flightsrv-%x", sum[:16])
}

// Begin starts an Arrow IPC message, and returns its body for the caller to fill. It never waits. It discards any
// message that has not been sent.
func (r *Sender) Begin(header []byte, bodySize int) ([]byte, error) {
	const prefix = 8 // a marker, and the header's size
	beforeBody := flightdata.Aligned(prefix + len(header))
	size := beforeBody + bodySize
	if r.start == 0 || r.start+size > len(r.segments[r.current].data) {
		if err := r.nextSegment(size); err != nil {
			return nil, err
		}
	}
	r.body, r.end = r.start+beforeBody, r.start+size
	message := r.segments[r.current].data[r.start:r.end:r.end]
	binary.LittleEndian.PutUint64(message, uint64(beforeBody-prefix)<<32|0xffffffff)
	clear(message[prefix+copy(message[prefix:], header) : beforeBody])
	return message[beforeBody:], nil
}

// nextSegment switches to a free segment of at least size bytes.
func (r *Sender) nextSegment(size int) error {
	// Read the answers first: the sooner a segment is reused, the more of it is still in the CPU's cache.
	for more := true; more && len(r.unanswered) > 0; {
		var err error
		if more, err = r.readAnswer(false); err != nil {
			return err
		}
	}
	r.start = 0
	if r.current = slices.IndexFunc(r.segments, func(s *segment) bool { return !s.inUse && len(s.data) >= size }); r.current >= 0 {
		return nil
	}
	if r.current = slices.IndexFunc(r.segments, func(s *segment) bool { return !s.inUse }); r.current < 0 {
		if len(r.segments) == maxSegments {
			return errors.New("the reader holds every segment")
		}
		r.current, r.segments = len(r.segments), append(r.segments, &segment{})
	}
	s := r.segments[r.current]
	s.free()
	return s.allocate(max(flightdata.Aligned(size+size/4), minSegment), r.reserve) // leave room for larger batches
}

func (s *segment) allocate(size int, reserve Reserve) (err error) {
	release, ok := reserve(int64(size))
	if !ok {
		return errNoMemory
	}
	s.release = release
	s.file, s.data, err = newMemory(size)
	return err
}

func (s *segment) free() {
	if s.release != nil {
		unmap(s.data)
		_ = s.file.Close() // it may be nil
		s.release()
	}
	*s = segment{}
}

// Send notifies the reader of the pending message. offsets are relative to the body, or -1 for none. If it fails, the
// reader has not been notified.
func (r *Sender) Send(rows int64, offsets []int, metadata []byte) error {
	r.notice = r.notice[:0]
	add := func(n int) { r.notice = binary.LittleEndian.AppendUint32(r.notice, uint32(n)) }
	for _, n := range []int{r.current, r.start, r.end, int(rows)} {
		add(n)
	}
	for _, offset := range offsets {
		if offset < 0 {
			add(0)
		} else {
			add(r.body + offset)
		}
	}
	s := r.segments[r.current]
	r.notice = append(r.notice, metadata...)
	if err := r.conn.send(r.notice, s.file); err != nil {
		return err
	}
	if r.start == 0 {
		_ = s.file.Close()
		s.file, s.inUse, r.unanswered = nil, true, append(r.unanswered, len(s.data))
	}
	r.start = flightdata.Aligned(r.end)
	return nil
}

// Wait returns once the server is not too far ahead of the reader.
func (r *Sender) Wait() error {
	for len(r.unanswered) >= 2 && sum(r.unanswered) >= bytesAhead {
		if _, err := r.readAnswer(true); err != nil {
			return err
		}
	}
	return nil
}

func (r *Sender) readAnswer(wait bool) (taken bool, _ error) {
	var answer [1 + maxSegments]byte
	n, err := r.conn.receive(answer[:], wait)
	if n == 0 || err != nil {
		return false, err
	}
	r.unanswered = slices.Delete(r.unanswered, 0, 1)
	for _, freed := range answer[1:n] { // the first byte is padding, since an empty message would look like EOF
		if int(freed) >= len(r.segments) || int(freed) == r.current {
			return false, fmt.Errorf("the reader frees segment %d, which is not its to free", freed)
		}
		r.segments[freed].inUse = false
	}
	return true, nil
}

// Close frees the server's end. The reader can still read the batches that were sent.
func (r *Sender) Close() {
	r.unwatch()
	r.conn.close()
	for _, s := range r.segments {
		s.free()
	}
}

func sum(numbers []int) (total int) {
	for _, n := range numbers {
		total += n
	}
	return total
}
