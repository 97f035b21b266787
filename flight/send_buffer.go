package flight

import (
	"fmt"
	"net"
	"sync/atomic"
)

// These are as SO_SNDBUF takes them. Linux doubles that, to allow for its own overhead.
const (
	minLocalBuffer, maxLocalBuffer = 200 << 10, 512 << 10
	maxRemoteBuffer                = 16 << 20
)

// sendBuffer sizes a connection's send buffer in the kernel. Each size is only a hint, so errors are ignored.
//
// On loopback it holds about one batch. With less, the two processes wake each other several times for each batch.
// With more, the client reads many batches at once, into memory that it must first fault in.
//
// To another host, it limits what can be sent in one round trip, so it is as large as the system allows.
type sendBuffer struct {
	local *net.TCPConn // nil unless the connection is on loopback
	size  atomic.Int64
}

// newSendBuffer leaves a remote connection to the kernel if remoteSize is 0.
func newSendBuffer(conn net.Conn, peer net.Addr, remoteSize int) *sendBuffer {
	b := &sendBuffer{}
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return b
	}
	if at, ok := peer.(*net.TCPAddr); ok && at.IP.IsLoopback() {
		b.local = tcp
		b.fit(0)
	} else if remoteSize > 0 && limitUnsent(tcp) == nil {
		_ = tcp.SetWriteBuffer(remoteSize)
	}
	return b
}

// fit makes room for a batch. It never shrinks the buffer, which other streams may share.
func (b *sendBuffer) fit(batchBytes int) {
	if size := min(max(batchBytes, minLocalBuffer), maxLocalBuffer); b.local != nil && int64(size) > b.size.Load() {
		b.size.Store(int64(size))
		_ = b.local.SetWriteBuffer(size)
	}
}

// remoteBufferSize returns 0 unless a program may ask for more than Linux would grow a buffer to by itself.
// Asking turns that growth off. readFile is os.ReadFile, except in tests.
func remoteBufferSize(readFile func(string) ([]byte, error)) int {
	allowedText, _ := readFile("/proc/sys/net/core/wmem_max")
	automaticText, _ := readFile("/proc/sys/net/ipv4/tcp_wmem")
	var allowed, least, initial, automatic int
	if _, err := fmt.Sscan(string(allowedText)+" "+string(automaticText), &allowed, &least, &initial, &automatic); err != nil {
		return 0
	}
	if size := min(allowed, maxRemoteBuffer); 2*size > automatic {
		return size
	}
	return 0
}
