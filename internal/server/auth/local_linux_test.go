package auth_test

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/server/auth"
)

func dial(at net.Addr) net.Conn { return must.Get(net.Dial(at.Network(), at.String())) }

// dialFromOwnPort binds before it connects. Otherwise the kernel may pick a port that other connections use too.
func dialFromOwnPort(at net.Addr) net.Conn {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}
	return must.Get(dialer.Dial(at.Network(), at.String()))
}

// dialMapped reaches an IPv4 address from an IPv6 socket, as gRPC's C++ core and Java do.
func dialMapped(at net.Addr) net.Conn {
	file := os.NewFile(uintptr(must.Get(unix.Socket(unix.AF_INET6, unix.SOCK_STREAM, 0))), "mapped")
	defer file.Close()
	to := netip.MustParseAddrPort(at.String())
	must.Get(0, unix.Connect(int(file.Fd()), &unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port())}))
	return must.Get(net.FileConn(file))
}

func TestOnlyASocketThatIsStillOpenHasAnOwner(t *testing.T) {
	reset := func(c *net.TCPConn) { must.Get(0, c.SetLinger(0)); must.Get(0, c.Close()) }
	for _, c := range []struct {
		name, network, address string
		dial                   func(net.Addr) net.Conn
		beforeAccept           func(*net.TCPConn)
		admitted               bool
	}{
		{"IPv4", "tcp", "127.0.0.1:0", dial, nil, true},
		{"IPv6", "tcp", "[::1]:0", dial, nil, true},
		{"mapped", "tcp", "127.0.0.1:0", dialMapped, nil, true},
		{"Unix", "unix", filepath.Join(t.TempDir(), "s"), dial, nil, true},
		{"half closed", "tcp", "127.0.0.1:0", dial, func(c *net.TCPConn) { must.Get(0, c.CloseWrite()) }, true},
		{"closed, which shows as root's", "tcp", "127.0.0.1:0", dial, func(c *net.TCPConn) { must.Get(0, c.Close()) }, false},
		{"reset", "tcp", "[::1]:0", dial, reset, false},
		{"reset, with a listener on its port", "tcp", "127.0.0.1:0", dialFromOwnPort, func(c *net.TCPConn) {
			reset(c)
			next := must.Get(net.Listen("tcp", c.LocalAddr().String()))
			t.Cleanup(func() { _ = next.Close() })
		}, false},
		{"reset, with a new connection from its port", "tcp", "127.0.0.1:0", dialFromOwnPort, func(c *net.TCPConn) {
			reset(c)
			next := must.Get((&net.Dialer{LocalAddr: c.LocalAddr()}).Dial("tcp", c.RemoteAddr().String()))
			t.Cleanup(func() { _ = next.Close() })
		}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			listener := auth.OwnUserOnly(must.Get(net.Listen(c.network, c.address)))
			defer listener.Close()
			caller := c.dial(listener.Addr())
			defer caller.Close()
			if c.beforeAccept != nil {
				c.beforeAccept(caller.(*net.TCPConn))
			}
			conn := must.Get(listener.Accept())
			defer conn.Close()
			err := auth.Refusal(conn.LocalAddr())
			if (err == nil) != c.admitted || (err != nil && !errors.Is(err, fault.Denied)) {
				t.Errorf("the refusal is %v", err)
			}
		})
	}
}
