package auth

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"github.com/flightsrv/flightsrv/internal/fault"
)

// OwnUserOnly returns a listener that checks which user opened each connection. It accepts all connections, so that
// health checks work and other users get an error message. Handlers must call Refusal.
//
// Only loopback and Unix sockets are checked, because a caller on another host has no local user.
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

// refusedConn puts the reason in its local address, because gRPC and net/http pass that to handlers, even with TLS.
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
	uid, err := owner(conn)
	cause := fmt.Sprintf("runs as user %d, not %d", os.Geteuid(), uid)
	if err != nil {
		cause = fmt.Sprintf("cannot tell which user is calling (%v)", err)
	} else if uid == 0 || uid == uint32(os.Geteuid()) {
		return nil
	}
	return fault.Denied.Errorf("this server %s, and without %s it admits only its own user and root; connect as that user, or start it with %[2]s or %s",
		cause, fault.Setting("tokens"), fault.Setting("allow_local_users"))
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
