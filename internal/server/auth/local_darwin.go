package auth

import (
	"errors"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// KnowsTCPOwners says whether OwnUserOnly can admit anyone over TCP on this system.
const KnowsTCPOwners = false

func peerUID(fd int, local, _ net.Addr) (uint32, error) {
	if _, isUnix := local.(*net.UnixAddr); !isUnix {
		return 0, errors.New("macOS tells that only on a Unix socket")
	}
	peer, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return 0, os.NewSyscallError("getsockopt", err)
	}
	return peer.Uid, nil
}
