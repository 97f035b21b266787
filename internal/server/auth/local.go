package auth

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"github.com/flightsrv/flightsrv/internal/fault"
)

const localRemedy = "without --tokens it admits only its own user and root; connect as that user, or start it with --tokens or --allow-local-users"

// OwnUserOnly returns a listener that checks which user has opened each connection. It accepts them
// all, so that health checks work and the others can be told why; Refusal gives the verdict.
//
// Only a listener on loopback or on a Unix socket is checked. Callers on other hosts have no local user.
func OwnUserOnly(l net.Listener) net.Listener {
	switch at := l.Addr().(type) {
	case *net.UnixAddr:
		return ownerListener{l}
	case *net.TCPAddr:
		if at.IP.IsLoopback() {
			return ownerListener{l}
		}
	}
	return l
}

// Refusal returns why the connection with this local address may not be served, or nil.
func Refusal(local net.Addr) error {
	refused, _ := local.(refusedAddr)
	return refused.reason
}

type ownerListener struct{ net.Listener }

func (l ownerListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	if reason := checkOwner(conn); reason != nil {
		return refusedConn{conn, refusedAddr{conn.LocalAddr(), reason}}, nil
	}
	return conn, nil
}

// refusedConn carries the reason in its local address, which gRPC and net/http both give to handlers, also through TLS.
type refusedConn struct {
	net.Conn
	local refusedAddr
}

type refusedAddr struct {
	net.Addr
	reason error
}

func (c refusedConn) LocalAddr() net.Addr { return c.local }

func checkOwner(conn net.Conn) error {
	switch uid, err := owner(conn); {
	case err != nil:
		return fault.Denied.Errorf("this server cannot tell which user is calling (%v), and %s", err, localRemedy)
	case uid != 0 && uid != uint32(os.Geteuid()):
		return fault.Denied.Errorf("this server runs as user %d, not %d, and %s", os.Geteuid(), uid, localRemedy)
	}
	return nil
}

// owner returns the user who made the socket at the other end.
func owner(conn net.Conn) (uid uint32, err error) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return 0, fmt.Errorf("a %T does not expose its socket", conn)
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	controlErr := raw.Control(func(fd uintptr) { uid, err = peerUID(int(fd), conn.LocalAddr(), conn.RemoteAddr()) })
	return uid, errors.Join(controlErr, err)
}
