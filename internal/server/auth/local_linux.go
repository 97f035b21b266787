package auth

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// KnowsTCPOwners says whether OwnUserOnly can admit anyone over TCP on this system.
const KnowsTCPOwners = true

var errClosed = errors.New("its socket is closed, or is in another network namespace")

func peerUID(fd int, local, remote net.Addr) (uid uint32, err error) {
	here, isTCP := local.(*net.TCPAddr)
	if there, _ := remote.(*net.TCPAddr); isTCP && there != nil {
		uid, err = tcpOwner(there, here)
		if _, gone := unix.Getpeername(fd); err == nil && gone != nil { // after a reset, the port may be a new connection's
			err = errClosed
		}
	} else {
		uid, err = unixOwner(fd)
	}
	if err == nil && isUnmapped(uid) {
		err = errors.New("it may be outside this user namespace")
	}
	return uid, err
}

func unixOwner(fd int) (uint32, error) {
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, os.NewSyscallError("getsockopt", err)
	}
	return peer.Uid, nil
}

// isUnmapped reports whether uid could be any user. In a user namespace, the kernel reports every unmapped user as the
// overflow user, which is usually nobody.
func isUnmapped(uid uint32) bool {
	overflow, err := os.ReadFile("/proc/sys/kernel/overflowuid")
	if err != nil {
		overflow = []byte("65534")
	}
	if fmt.Sprint(uid) != strings.TrimSpace(string(overflow)) {
		return false
	}
	mapped, _ := os.ReadFile("/proc/self/uid_map")
	return !slices.Equal(strings.Fields(string(mapped)), []string{"0", "0", "4294967295"})
}

// The messages of sock_diag(7). Ports and addresses are big-endian, and all else is in the host's order.
type (
	socketID struct {
		SourcePort, DestinationPort [2]byte
		Source, Destination         [16]byte
		Interface                   uint32
		Cookie                      uint64
	}
	diagRequest struct {
		Header           unix.NlMsghdr
		Family, Protocol uint8
		_                [6]byte // extensions and states, which a request for one socket does not need
		ID               socketID
	}
	diagReply struct {
		_          [4]byte // family, state and timers
		ID         socketID
		_          [3]uint32 // a timer and the queues
		UID, Inode uint32
	}
)

// tcpOwner returns the owner of the socket that connects from to to. It does not read /proc/net/tcp, which is slow on a
// busy host, and skips sockets while others change.
func tcpOwner(from, to *net.TCPAddr) (uint32, error) {
	request := diagRequest{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, ID: socketID{Cookie: ^uint64(0)}}
	request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	source, destination := from.IP, to.IP
	if source.To4() != nil { // this also finds an IPv6 socket with a mapped address
		request.Family, source, destination = unix.AF_INET, source.To4(), destination.To4()
	}
	copy(request.ID.Source[:], source)
	copy(request.ID.Destination[:], destination)
	binary.BigEndian.PutUint16(request.ID.SourcePort[:], uint16(from.Port))
	binary.BigEndian.PutUint16(request.ID.DestinationPort[:], uint16(to.Port))

	reply, err := querySocket(request)
	switch {
	case errors.Is(err, unix.ENOENT):
		return 0, errClosed
	case err != nil:
		return 0, os.NewSyscallError("sock_diag", err)
	case reply.Inode == 0, // no process holds it, as in TIME_WAIT, and its UID reads as root
		reply.ID.DestinationPort != request.ID.DestinationPort: // the socket is gone, and the kernel returned a listener
		return 0, errClosed
	}
	return reply.UID, nil
}

func querySocket(request diagRequest) (reply diagReply, _ error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return reply, err
	}
	defer unix.Close(fd)
	data, _ := binary.Append(nil, binary.NativeEndian, request) // its size is fixed
	if _, err := unix.Write(fd, data); err != nil {
		return reply, err
	}
	data = make([]byte, 4096)
	n, err := unix.Read(fd, data) // the reply is ready when the write returns
	if err != nil {
		return reply, err
	}
	messages, err := syscall.ParseNetlinkMessage(data[:n])
	if err != nil || len(messages) == 0 {
		return reply, unix.EBADMSG
	} else if m := messages[0]; m.Header.Type == unix.NLMSG_ERROR {
		return reply, unix.Errno(-binary.NativeEndian.Uint32(m.Data))
	}
	_, err = binary.Decode(messages[0].Data, binary.NativeEndian, &reply)
	return reply, err
}
