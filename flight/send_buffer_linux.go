package flight

import (
	"cmp"
	"net"

	"golang.org/x/sys/unix"
)

const maxUnsent = 2 << 20

// limitUnsent keeps a large send buffer for the bytes that are on their way, so that a slow client holds little of it.
func limitUnsent(conn *net.TCPConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent)
	})
	return cmp.Or(controlErr, err)
}
