package flight

import (
	"io/fs"
	"net"
	"path"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/flightsrv/flightsrv/internal/must"
)

func TestARemoteBufferIsNeverSmallerThanTheKernelsOwn(t *testing.T) {
	for _, c := range []struct {
		allowed, automatic string
		want               int
	}{
		{"212992\n", "4096\t16384\t4194304\n", 0},
		{"2097152\n", "4096\t16384\t4194304\n", 0},
		{"4194304\n", "4096\t16384\t4194304\n", 4 << 20},
		{"268435456\n", "4096\t16384\t4194304\n", maxRemoteBuffer},
		{"268435456\n", "4096\t16384\t134217728\n", 0},
		{"", "4096\t16384\t4194304\n", 0}, // as in some containers
		{"4194304\n", "", 0},
	} {
		got := remoteBufferSize(func(name string) ([]byte, error) {
			if text := map[string]string{"wmem_max": c.allowed, "tcp_wmem": c.automatic}[path.Base(name)]; text != "" {
				return []byte(text), nil
			}
			return nil, fs.ErrNotExist
		})
		if got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestOnlyALocalSendBufferFollowsItsBatches(t *testing.T) {
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	// sizes returns a socket's buffer and its limit of unsent bytes.
	sizes := func(setUp func(*net.TCPConn)) (got [2]int) {
		conn := must.Get(net.Dial("tcp", listener.Addr().String())).(*net.TCPConn)
		defer conn.Close()
		setUp(conn)
		_ = must.Get(conn.SyscallConn()).Control(func(fd uintptr) {
			got[0] = must.Get(unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUF))
			got[1] = must.Get(unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT))
		})
		return got
	}
	local, remote := listener.Addr(), &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)}
	for _, c := range []struct {
		peer           net.Addr
		remoteSize     int
		batches        []int
		buffer, unsent int // 0 for the kernel's own
	}{
		{local, 4 << 20, []int{100}, minLocalBuffer, 0},
		{local, 4 << 20, []int{300 << 10, 100}, 300 << 10, 0},
		{local, 4 << 20, []int{8 << 20}, maxLocalBuffer, 0},
		{remote, 4 << 20, []int{300 << 10}, 4 << 20, maxUnsent},
		{remote, 0, []int{300 << 10}, 0, 0},
	} {
		got := sizes(func(conn *net.TCPConn) {
			buffer := newSendBuffer(conn, c.peer, c.remoteSize)
			for _, size := range c.batches {
				buffer.fit(size)
			}
		})
		want := sizes(func(conn *net.TCPConn) {
			if c.buffer > 0 {
				_ = conn.SetWriteBuffer(c.buffer) // the system may allow less
			}
		})
		if got != [2]int{want[0], c.unsent} {
			t.Errorf("%+v: got %v, want a buffer of %d", c, got, want[0])
		}
	}
}
