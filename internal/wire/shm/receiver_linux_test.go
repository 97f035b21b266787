package shm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sys/unix"

	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/wire/flightdata"
)

func validHeader() []byte { return flightdata.SchemaHeader(arrow.NewSchema(nil, nil)) }

// connect returns both ends of a stream. The caller closes them.
func connect(t *testing.T, leftover *Leftover) (*Sender, *Receiver) {
	listener := must.Get(Listen())
	defer listener.Close()
	s := must.Get(Dial(t.Context(), listener.Secret, func(int64) (func(), bool) { return func() {}, true }))
	return s, must.Get(listener.Accept(0, leftover))
}

func send(t *testing.T, s *Sender, body []byte) {
	t.Helper()
	copy(must.Get(s.Begin(validHeader(), len(body))), body)
	if err := s.Send(1, nil, []byte("about")); err != nil {
		t.Fatal(err)
	}
}

func TestALentMessageNeverChanges(t *testing.T) {
	type loan struct {
		Message
		want []byte
	}
	var leftover Leftover
	var loans []loan
	random, lent, refused := rand.New(rand.NewPCG(1, 2)), 0, 0
	release := func(i int) {
		if !bytes.Equal(loans[i].Body, loans[i].want) {
			t.Fatalf("message %d has changed", loans[i].want[0])
		}
		loans[i].Release()
		loans = append(loans[:i], loans[i+1:]...)
	}
	s, r := connect(t, &leftover)
	for i := range 250 {
		want := filled(i, 1+random.IntN(minSegment/2+i*4000)) // they outgrow their segments
		send(t, s, want)
		m := must.Get(r.Next())
		if !bytes.Equal(m.Body, want) || string(m.Metadata) != "about" || !bytes.HasPrefix(m.Header, validHeader()) {
			t.Fatalf("message %d is wrong", i)
		}
		if m.Release == nil {
			refused++
		} else {
			loans, lent = append(loans, loan{m, want}), lent+1
		}
		for len(loans) > 0 && i%100 >= 50 && random.IntN(3) > 0 {
			release(random.IntN(len(loans)))
		}
	}
	s.Close()
	r.Close()
	if lent < 100 || refused < 10 || leftover.bytes.Load() == 0 {
		t.Errorf("%d were lent and %d not, and %d bytes are left", lent, refused, leftover.bytes.Load())
	}
	for len(loans) > 0 {
		release(0)
	}
	if left := leftover.bytes.Load(); left != 0 {
		t.Errorf("%d bytes are still mapped", left)
	}
}

func TestNothingIsLentWhileEndedStreamsHoldTooMuch(t *testing.T) {
	var leftover Leftover
	leftover.bytes.Store(maxLeftover)
	one := func() Message {
		s, r := connect(t, &leftover)
		defer s.Close()
		defer r.Close()
		send(t, s, []byte("x"))
		return must.Get(r.Next())
	}
	kept := one()
	if one().Release != nil {
		t.Error("a message is lent beyond the limit")
	}
	kept.Release()
	one().Release()
}

func TestNoticesOutliveTheirSocket(t *testing.T) {
	for name, end := range map[string]func(*Sender, *Receiver){
		"the server closes with an answer unread": func(s *Sender, _ *Receiver) { s.Close() },
		"the reader is interrupted":               func(s *Sender, r *Receiver) { r.Interrupt(); t.Cleanup(s.Close) },
	} {
		s, r := connect(t, &Leftover{})
		for i := range 3 {
			send(t, s, filled(i, minSegment))
		}
		for i := range 3 {
			m, err := r.Next()
			if err != nil || !bytes.Equal(m.Body, filled(i, minSegment)) {
				t.Fatalf("%s: message %d is wrong (%v)", name, i, err)
			}
			if m.Release(); i == 0 {
				end(s, r)
			}
		}
		if _, err := r.Next(); !errors.Is(err, io.EOF) {
			t.Errorf("%s: got %v", name, err)
		}
		r.Close()
	}
}

func TestBadNoticesAreRefused(t *testing.T) {
	notice := func(fields ...uint32) []byte { return must.Get(binary.Append(nil, binary.LittleEndian, fields)) }
	sealed := func(content string) *os.File {
		file, data, err := new(allocator).newMemory(4096)
		copy(must.Get(data, err), content)
		unmap(data)
		t.Cleanup(func() { _ = file.Close() })
		return file
	}
	plain := must.Get(os.Open(os.Args[0]))
	defer plain.Close()
	for _, c := range []struct {
		want   string
		notice []byte
		file   *os.File
	}{
		{"malformed", notice(1, 0, 64), sealed("")},
		{"malformed", notice(maxSegments, 0, 64, 1), sealed("")},
		{"was lost", make([]byte, 17+maxMetadata), nil},
		{"not sealed", notice(1, 0, 64, 1), plain},
		{"outside segment 1", notice(1, 0, 64, 1), nil},
		{"outside segment 1", notice(1, 0, 4097, 1), sealed("")},
		{"outside segment 0", notice(0, 2048, 1024, 1), nil},
		{"not free", notice(0, 0, 1024, 1), nil},
		{"not free", notice(0, 64, 1024, 1), nil},
		{"not free", notice(1, 2048, 4096, 1), sealed("")},
		{"shorter than its header", notice(1, 0, 7, 1), sealed("")},
		{"shorter than its header", notice(1, 0, 64, 1), sealed("\xff\xff\xff\xff\x39")},
		{"malformed or cut short", notice(1, 0, 64, 1), sealed("\xff\xff\xff\xff\x08\x00\x00\x00\xff\xff")},
	} {
		var leftover Leftover
		s, r := connect(t, &leftover)
		send(t, s, []byte("good"))
		good := must.Get(r.Next())
		if err := s.conn.send(c.notice, c.file); err != nil {
			t.Fatal(err)
		}
		if _, err := r.Next(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
		s.Close()
		r.Close()
		body := string(good.Body)
		if good.Release(); body != "good" || leftover.bytes.Load() != 0 {
			t.Errorf("%s: the earlier message is %q, and %d bytes are left", c.want, body, leftover.bytes.Load())
		}
	}
}

func TestOnlyOneServerOfThisUserIsAccepted(t *testing.T) {
	accept := func(users ...int) (*Receiver, error) {
		listener := must.Get(Listen())
		defer listener.Close()
		for _, user := range users {
			defer dialAs(user, listener.Secret).Close()
		}
		return listener.Accept(0, &Leftover{})
	}
	if r, err := accept(); r != nil || err != nil {
		t.Errorf("with no server: %v, %v", r, err)
	}
	if _, err := accept(os.Geteuid(), os.Geteuid()); err == nil || !strings.Contains(err.Error(), "two servers") {
		t.Errorf("with two servers: %v", err)
	}
	if os.Geteuid() != 0 {
		t.Skip("only root can connect as another user")
	}
	if _, err := accept(61_001); err == nil || !strings.Contains(err.Error(), "another user's") {
		t.Errorf("with another user's server: %v", err)
	}
}

// dialAs connects from a thread that runs as the user. That thread stays locked, so it ends with its goroutine.
func dialAs(user int, secret string) net.Conn {
	dialed := make(chan net.Conn)
	go func() {
		runtime.LockOSThread()
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, ^uintptr(0), uintptr(user), ^uintptr(0)); errno != 0 {
			panic(errno)
		}
		dialed <- must.Get(net.Dial("unixpacket", "@"+socketName(secret)))
	}()
	return <-dialed
}
