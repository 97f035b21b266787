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
	"time"

	"github.com/flightsrv/flightsrv/internal/wire/flightdata"
)

const (
	hugePage    = 2 << 20
	minSegment  = hugePage
	maxSegments = 32
	// The server waits when it is this many bytes, and at least two segments, ahead of the reader.
	bytesAhead = 6 << 20

	// A stream that begins with less than ampleMemory to spare makes do with these.
	tightSegment, tightAhead = 1 << 20, 4 << 20
	ampleMemory              = 64 << 20

	minNap, maxNap = 100 * time.Microsecond, time.Millisecond
	slowReader     = 2 * time.Millisecond // for a segment; beside that, a wake-up costs little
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
	lastWait   time.Duration
	memory     allocator

	minSegment, bytesAhead int

	current    int // the segment that is being filled
	start, end int // of the pending message in that segment; sent messages end at start
	body       int // where that message's body begins
	notice     []byte
}

// allocator makes the memory of one stream.
type allocator struct {
	smallPages bool // huge pages have failed, or were slow to come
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
	s := &Sender{conn: conn, reserve: reserve, unwatch: func() { stop(); interrupt() }, minSegment: tightSegment, bytesAhead: tightAhead}
	if release, ok := reserve(ampleMemory); ok {
		release()
		s.minSegment, s.bytesAhead = minSegment, bytesAhead
	}
	return s, nil
}

// socketName hashes the secret. Any local user can list sockets, and with the secret could direct a stream to this one.
func socketName(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return fmt.Sprintf("flightsrv-%x", sum[:16])
}

// Begin starts an Arrow IPC message, and returns its body for the caller to fill. It never waits. It discards any
// message that has not been sent.
func (s *Sender) Begin(header []byte, bodySize int) ([]byte, error) {
	const prefix = 8 // a marker, and the header's size
	beforeBody := flightdata.Aligned(prefix + len(header))
	size := beforeBody + bodySize
	if s.start == 0 || s.start+size > len(s.segments[s.current].data) {
		if err := s.nextSegment(size); err != nil {
			return nil, err
		}
	}
	s.body, s.end = s.start+beforeBody, s.start+size
	message := s.segments[s.current].data[s.start:s.end:s.end]
	binary.LittleEndian.PutUint64(message, uint64(beforeBody-prefix)<<32|0xffffffff)
	clear(message[prefix+copy(message[prefix:], header) : beforeBody])
	return message[beforeBody:], nil
}

// nextSegment switches to a free segment of at least size bytes.
func (s *Sender) nextSegment(size int) error {
	// Read the answers first: the sooner a segment is reused, the more of it is still in the CPU's cache.
	for more := true; more && len(s.unanswered) > 0; {
		var err error
		if more, err = s.readAnswer(false); err != nil {
			return err
		}
	}
	s.start = 0
	if s.current = slices.IndexFunc(s.segments, func(seg *segment) bool { return !seg.inUse && len(seg.data) >= size }); s.current >= 0 {
		return nil
	}
	if s.current = slices.IndexFunc(s.segments, func(seg *segment) bool { return !seg.inUse }); s.current < 0 {
		if len(s.segments) == maxSegments {
			return errors.New("the reader holds every segment")
		}
		s.current, s.segments = len(s.segments), append(s.segments, &segment{})
	}
	seg := s.segments[s.current]
	seg.free()
	return s.allocate(seg, max(flightdata.Aligned(size+size/4), s.minSegment)) // leave room for larger batches
}

func (s *Sender) allocate(seg *segment, size int) (err error) {
	release, ok := s.reserve(int64(size))
	if !ok {
		return errNoMemory
	}
	seg.release = release
	seg.file, seg.data, err = s.memory.newMemory(size)
	return err
}

func (seg *segment) free() {
	if seg.release != nil {
		unmap(seg.data)
		_ = seg.file.Close() // it may be nil
		seg.release()
	}
	*seg = segment{}
}

// Send notifies the reader of the pending message. offsets are relative to the body, or -1 for none. If it fails, the
// reader has not been notified.
func (s *Sender) Send(rows int64, offsets []int, metadata []byte) error {
	s.notice = s.notice[:0]
	add := func(n int) { s.notice = binary.LittleEndian.AppendUint32(s.notice, uint32(n)) }
	for _, n := range []int{s.current, s.start, s.end, int(rows)} {
		add(n)
	}
	for _, offset := range offsets {
		if offset < 0 {
			add(0)
		} else {
			add(s.body + offset)
		}
	}
	seg := s.segments[s.current]
	s.notice = append(s.notice, metadata...)
	if err := s.conn.send(s.notice, seg.file); err != nil {
		return err
	}
	if s.start == 0 {
		_ = seg.file.Close()
		seg.file, seg.inUse, s.unanswered = nil, true, append(s.unanswered, len(seg.data))
	}
	s.start = flightdata.Aligned(s.end)
	return nil
}

// Wait returns once the server is not too far ahead of the reader.
func (s *Sender) Wait() error {
	for len(s.unanswered) >= 2 && sum(s.unanswered) >= s.bytesAhead {
		began := time.Now()
		if err := s.awaitAnswer(began); err != nil {
			return err
		}
		s.lastWait = time.Since(began)
	}
	return nil
}

// awaitAnswer polls while a quick reader has several segments left to read. An answer that has to wake this thread costs
// the trainer about as much as all the rest of taking a batch.
func (s *Sender) awaitAnswer(began time.Time) error {
	polls := len(s.unanswered) > 2 && s.lastWait < slowReader
	for pause := minNap; ; pause = min(2*pause, maxNap) {
		polls = polls && time.Since(began) < slowReader
		if taken, err := s.readAnswer(!polls); taken || err != nil {
			return err
		}
		nap(pause)
	}
}

func (s *Sender) readAnswer(wait bool) (taken bool, _ error) {
	var answer [1 + maxSegments]byte
	n, err := s.conn.receive(answer[:], wait)
	if n == 0 || err != nil {
		return false, err
	}
	s.unanswered = slices.Delete(s.unanswered, 0, 1)
	for _, freed := range answer[1:n] { // the first byte is padding, since an empty message would look like EOF
		if int(freed) >= len(s.segments) || int(freed) == s.current {
			return false, fmt.Errorf("the reader frees segment %d, which is not its to free", freed)
		}
		s.segments[freed].inUse = false
	}
	return true, nil
}

// Close frees the server's end. The reader can still read the batches that were sent.
func (s *Sender) Close() {
	s.unwatch()
	s.conn.close()
	for _, seg := range s.segments {
		seg.free()
	}
}

func sum(numbers []int) (total int) {
	for _, n := range numbers {
		total += n
	}
	return total
}
