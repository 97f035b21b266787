package shm

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/flightsrv/flightsrv/internal/must"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// pair is a Sender with a reader that the test plays.
type pair struct {
	*Sender
	reader   *net.UnixConn
	files    map[int]*os.File
	reserved int64
}

func newPair(ctx context.Context, t *testing.T, budget int64) *pair {
	p, secret := &pair{files: make(map[int]*os.File)}, rand.Text()
	listener := must.Get(net.ListenUnix("unixpacket", &net.UnixAddr{Name: "@" + socketName(secret)}))
	defer listener.Close()
	p.Sender = must.Get(Dial(ctx, secret, func(bytes int64) (func(), bool) {
		if p.reserved+bytes > budget {
			return nil, false
		}
		p.reserved += bytes
		return func() { p.reserved -= bytes }, true
	}))
	p.reader = must.Get(listener.AcceptUnix())
	t.Cleanup(func() {
		p.Close()
		_ = p.reader.Close()
		if p.reserved != 0 {
			t.Errorf("%d bytes are still reserved", p.reserved)
		}
	})
	return p
}

// message is where a notice points.
type message struct {
	file         *os.File
	segment, end int
	isFirst      bool
}

func (m message) last(size int) []byte {
	data := make([]byte, size)
	must.Get(m.file.ReadAt(data, int64(m.end-size)))
	return data
}

// pass sends a body, and reads its notice.
func (p *pair) pass(body []byte) (message, error) {
	placed, err := p.Begin([]byte("header"), len(body))
	if err != nil {
		return message{}, err
	}
	copy(placed, body)
	if err := p.Send(1, nil, nil); err != nil {
		return message{}, err
	}
	notice, attached := make([]byte, 16), make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := p.reader.ReadMsgUnix(notice, attached)
	number := func(i int) int { return int(binary.LittleEndian.Uint32(notice[4*i:])) }
	if n > 0 {
		fds := must.Get(unix.ParseUnixRights(&must.Get(unix.ParseSocketControlMessage(attached[:n]))[0]))
		p.files[number(0)] = os.NewFile(uintptr(fds[0]), "segment")
	}
	return message{p.files[number(0)], number(0), number(2), number(1) == 0}, err
}

func filled(value, size int) []byte { return bytes.Repeat([]byte{byte(value)}, size) }

func TestAReaderThatKeepsEverythingIsNeverWaitedForOrOverwritten(t *testing.T) {
	p := newPair(t.Context(), t, 1<<30)
	var held []message
	size := func(i int) int { return 100_000 * (1 + i%13) }
	for {
		m, err := p.pass(filled(len(held), size(len(held))))
		if err != nil {
			if !strings.Contains(err.Error(), "holds every segment") || len(p.files) != maxSegments {
				t.Errorf("with %d segments: %v", len(p.files), err)
			}
			break
		}
		if held = append(held, m); m.isFirst {
			must.Get(p.reader.Write([]byte{0}))
		}
		if err := p.Wait(); err != nil {
			t.Fatal(err)
		}
	}
	for i, m := range held {
		if !bytes.Equal(m.last(size(i)), filled(i, size(i))) {
			t.Errorf("batch %d has changed", i)
		}
	}
}

func TestFreedSegmentsAreUsedAgain(t *testing.T) {
	p := newPair(t.Context(), t, 3*minSegment)
	answer := []byte{0}
	for i := range 100 {
		m := must.Get(p.pass(filled(i, minSegment/2)))
		if !bytes.Equal(m.last(minSegment/2), filled(i, minSegment/2)) {
			t.Fatalf("batch %d is wrong", i)
		}
		must.Get(p.reader.Write(answer))
		answer = []byte{0, byte(m.segment)}
	}
}

func TestASegmentIsTheOwnersAloneAndCannotShrink(t *testing.T) {
	m := must.Get(newPair(t.Context(), t, 1<<30).pass([]byte("x")))
	if mode := must.Get(m.file.Stat()).Mode().Perm(); mode != 0o600 || m.file.Truncate(0) == nil {
		t.Errorf("its mode is %o, or it has shrunk", mode)
	}
}

func TestNewMemoryIsZerosOfItsSizeInAnyPages(t *testing.T) {
	for _, size := range []int{64, hugePage, 2*hugePage + 4160} {
		for _, a := range []allocator{{}, {smallPages: true}} {
			file, data, err := a.newMemory(size)
			if err != nil || !bytes.Equal(data, filled(0, size)) {
				t.Fatalf("%d bytes from %+v are not zeros: %v", size, a, err)
			}
			copy(data, filled(7, size))
			if !bytes.Equal(must.Get(io.ReadAll(file)), filled(7, size)) {
				t.Errorf("the file of %d bytes from %+v is not what was written", size, a)
			}
			unmap(data)
			_ = file.Close()
		}
	}
}

func TestAnAnswerIsFoundByPollingOrByBlocking(t *testing.T) {
	for _, lastWait := range []time.Duration{0, slowReader} {
		p := newPair(t.Context(), t, 1<<30)
		for range bytesAhead / minSegment {
			must.Get(p.pass(filled(1, minSegment*3/4)))
		}
		p.lastWait = lastWait
		go func() { _, _ = p.reader.Write([]byte{0}) }()
		if err := p.Wait(); err != nil || len(p.unanswered) != bytesAhead/minSegment-1 {
			t.Errorf("%d segments are unanswered: %v", len(p.unanswered), err)
		}
	}
}

func TestSegmentsAreSmallerWhenMemoryIsShort(t *testing.T) {
	for budget, want := range map[int64]int64{ampleMemory: minSegment, ampleMemory - 1: tightSegment} {
		p := newPair(t.Context(), t, budget)
		if must.Get(p.pass([]byte("x"))); p.reserved != want {
			t.Errorf("%d bytes of %d are reserved, not %d", p.reserved, budget, want)
		}
	}
}

func TestWhatEndsASender(t *testing.T) {
	for want, end := range map[string]func(*pair, context.CancelFunc){
		"not its to free": func(p *pair, _ context.CancelFunc) { must.Get(p.reader.Write([]byte{0, 9})) },
		"EOF":             func(_ *pair, cancel context.CancelFunc) { go cancel() },
	} {
		ctx, cancel := context.WithCancel(t.Context())
		p := newPair(ctx, t, 1<<30)
		for range 2 {
			must.Get(p.pass(filled(1, bytesAhead)))
		}
		end(p, cancel)
		if err := p.Wait(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		cancel()
	}
	if _, err := newPair(t.Context(), t, minSegment).pass(filled(1, minSegment)); !errors.Is(err, errNoMemory) {
		t.Errorf("beyond the budget: %v", err)
	}
}
