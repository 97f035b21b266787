package shm

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flightsrv/flightsrv/internal/wire/validate"
)

const (
	maxMetadata = 32 << 10 // twice what the largest mix needs

	// A Receiver stops lending while unreleased messages hold more than this.
	maxHeld     = 12        // segments of its own stream
	maxLeftover = 128 << 20 // bytes in the segments of streams that have ended

	readerNap   = 50 * time.Microsecond
	maxNapBytes = 1 << 20 // after a larger batch, the server would soon have to wait for the reader
)

// Listener waits for the server of one stream.
type Listener struct {
	Secret string // for the server's Dial
	conn   socket
}

// Listen draws a secret, and listens on its socket. The caller must Close the Listener.
func Listen() (*Listener, error) {
	secret := rand.Text()
	conn, err := listen(socketName(secret))
	if err != nil {
		return nil, err
	}
	return &Listener{secret, conn}, nil
}

// Accept returns nil if the server has not connected. Call it once the schema has arrived. After an error, the server
// may have sent batches that nothing reads, so the stream must be requested again.
func (l *Listener) Accept(columns int, leftover *Leftover) (*Receiver, error) {
	conn, found, err := l.conn.acceptSameUser()
	if !found || err != nil {
		return nil, err
	}
	fixed := 4 * (4 + 2*columns)
	return &Receiver{conn: conn, interrupt: sync.OnceFunc(conn.interrupt), leftover: leftover, fixed: fixed, notice: make([]byte, fixed+maxMetadata)}, nil
}

// Close stops listening. It does not affect a Receiver.
func (l *Listener) Close() { l.conn.close() }

// Leftover counts the memory that unreleased messages keep mapped after their Receivers are closed.
// Receivers that share one stop lending when it grows, which bounds what a forgetful program leaks.
type Leftover struct{ bytes atomic.Int64 }

// Receiver is the reader's end. Only Interrupt is safe for concurrent use. After any error, Close it.
type Receiver struct {
	conn      socket
	interrupt func()
	leftover  *Leftover
	notice    []byte
	fixed     int // bytes of a notice before its metadata

	segments [maxSegments]*mapping
	current  *mapping // the segment that the server is filling
	end      int      // of the last message in that segment
	naps     bool     // that message was small
	held     int      // how many segments are in use
}

// mapping is a segment in the reader. It is unmapped when its last reference goes.
type mapping struct {
	data     []byte
	refs     atomic.Int64 // one for the Receiver, and one for each message that is lent
	leftover *Leftover    // set before the Receiver's reference goes
	inUse    bool         // it has not been given back since the server began to fill it
}

func (m *mapping) release() {
	if m.refs.Add(-1) == 0 {
		m.leftover.bytes.Add(-int64(len(m.data)))
		unmap(m.data)
	}
}

// drop ends the Receiver's reference to a segment, which may be nil.
func (r *Receiver) drop(m *mapping) {
	if m != nil {
		m.leftover = r.leftover
		m.leftover.bytes.Add(int64(len(m.data)))
		m.release()
	}
}

// Message is a batch, as an Arrow IPC message. Its Header has passed validate.Message.
type Message struct {
	Header   []byte
	Metadata []byte // valid until the Receiver's next call
	Body     []byte // likewise, unless Release is set

	// Release is nil if too much memory is held already. Otherwise Body is lent: it stays as it is, even after
	// Close, until Release is called once, from any goroutine.
	Release func()
}

// Next waits for a batch. It returns io.EOF when the server has left the socket, and the rest come over gRPC.
func (r *Receiver) Next() (Message, error) {
	n, data, err := r.receive()
	if err != nil {
		return Message{}, err
	}
	framed, err := r.locate(r.notice[:n], data)
	if err != nil {
		return Message{}, err
	}
	const prefix = 8 // a marker, and the header's size
	if len(framed) < prefix || int64(binary.LittleEndian.Uint32(framed[4:])) > int64(len(framed)-prefix) {
		return Message{}, errors.New("a message is shorter than its header")
	}
	body := prefix + int(binary.LittleEndian.Uint32(framed[4:]))
	m := Message{Header: bytes.Clone(framed[prefix:body]), Metadata: r.notice[r.fixed:n], Body: framed[body:]}
	if err := validate.Message(m.Header); err != nil {
		return Message{}, err
	}
	if r.held <= maxHeld && r.leftover.bytes.Load() <= maxLeftover {
		r.current.refs.Add(1)
		m.Release = r.current.release
	}
	return m, nil
}

// receive naps before it blocks, and then usually finds several notices. Waking the reader for each small batch would
// slow the server by a fifth.
func (r *Receiver) receive() (n int, newSegment []byte, err error) {
	if r.naps {
		if n, newSegment, err = r.conn.receiveSegment(r.notice, false); n > 0 || err != nil {
			return n, newSegment, err
		}
		nap(readerNap)
	}
	return r.conn.receiveSegment(r.notice, true)
}

// locate checks a notice, answers it if it must, and returns the bytes that it points at. It takes over the new
// segment that came with the notice, if any.
func (r *Receiver) locate(notice, newSegment []byte) ([]byte, error) {
	field := func(i int) int { return int(binary.LittleEndian.Uint32(notice[4*i:])) }
	if len(notice) < r.fixed || field(0) >= maxSegments {
		unmap(newSegment)
		return nil, errors.New("a notice is malformed")
	}
	number, start, end := field(0), field(1), field(2)
	m := r.segments[number]
	if newSegment != nil {
		r.drop(m)
		m = &mapping{data: newSegment}
		m.refs.Add(1)
		r.segments[number] = m
	}
	if m == nil || start > end || end > len(m.data) {
		return nil, fmt.Errorf("a notice points outside segment %d", number)
	}
	if start == 0 && !m.inUse {
		if err := r.switchTo(m); err != nil {
			return nil, err
		}
	} else if m != r.current || start < r.end || start == 0 {
		return nil, fmt.Errorf("a notice points at memory of segment %d that was not free", number)
	}
	r.end, r.naps = end, end-start < maxNapBytes
	return m.data[start:end:end], nil
}

// switchTo answers a segment's first notice with the other segments that no message holds any more.
func (r *Receiver) switchTo(next *mapping) error {
	answer := make([]byte, 1, 1+maxSegments)
	r.held = 1
	for number, m := range r.segments {
		switch {
		case m == nil || !m.inUse:
		case m.refs.Load() > 1:
			r.held++
		default:
			m.inUse, answer = false, append(answer, byte(number))
		}
	}
	r.current, next.inUse = next, true
	if err := r.conn.send(answer, nil); err != nil && !isClosed(err) { // the server closes after its last notice
		return err
	}
	return nil
}

// Interrupt makes Next return io.EOF in place of waiting. The notices that have arrived can still be read.
func (r *Receiver) Interrupt() { r.interrupt() }

// Close frees all but the segments of messages that are still lent.
func (r *Receiver) Close() {
	r.interrupt() // so that a later Interrupt cannot touch a reused descriptor
	r.conn.close()
	for _, m := range r.segments {
		r.drop(m)
	}
}
