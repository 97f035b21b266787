package shm

import (
	"cmp"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// socket blocks its thread. Go's poller would wake another for each message, which costs as much as a small batch.
type socket int

// dialSameUser connects to an abstract socket, and checks that this user owns it.
func dialSameUser(name string) (socket, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return 0, os.NewSyscallError("socket", err)
	}
	if unix.Connect(fd, &unix.SockaddrUnix{Name: "@" + name}) != nil {
		err = errors.New("the reader is not on this host")
	} else if peer, unknown := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED); unknown != nil || int(peer.Uid) != os.Geteuid() {
		err = errors.New("the reader is another user's")
	} else {
		err = unix.SetNonblock(fd, false)
	}
	if err != nil {
		socket(fd).close()
	}
	return socket(fd), err
}

// send attaches the file, if there is one.
func (s socket) send(message []byte, file *os.File) error {
	var attached []byte
	if file != nil {
		attached = unix.UnixRights(int(file.Fd()))
	}
	return retryEINTR("sendmsg", func() error { return unix.Sendmsg(int(s), message, attached, nil, unix.MSG_NOSIGNAL) })
}

// receive returns 0 if wait is false and there is no message.
func (s socket) receive(into []byte, wait bool) (n int, _ error) {
	flags := unix.MSG_DONTWAIT
	if wait {
		flags = 0
	}
	err := retryEINTR("recvfrom", func() (err error) {
		n, _, err = unix.Recvfrom(int(s), into, flags)
		return err
	})
	if errors.Is(err, unix.EAGAIN) {
		return 0, nil
	} else if err == nil && n == 0 {
		return 0, io.EOF
	}
	return n, err
}

// interrupt makes blocked calls fail, and all later calls.
func (s socket) interrupt() { _ = unix.Shutdown(int(s), unix.SHUT_RDWR) }

func (s socket) close() { _ = unix.Close(int(s)) }

// nap sleeps for at most about d. time.Sleep would round that up to a millisecond.
func nap(d time.Duration) { _ = unix.Nanosleep(new(unix.NsecToTimespec(d.Nanoseconds())), nil) }

func retryEINTR(name string, call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError(name, err)
		}
	}
}

// newMemory maps an anonymous file. Its pages are allocated and its size is sealed, so access to it cannot fault.
func (a *allocator) newMemory(size int) (*os.File, []byte, error) {
	fd, err := unix.MemfdCreate("flightsrv", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "shared memory")
	a.smallPages = a.smallPages || !allocateHugePages(fd, size)
	allocate := func() error { return unix.Fallocate(fd, 0, 0, int64(size)) }
	if err := cmp.Or(file.Chmod(0o600), retryEINTR("fallocate", allocate)); err != nil {
		return file, nil, err
	}
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL); err != nil {
		return file, nil, os.NewSyscallError("fcntl", err)
	}
	data, err := unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
	return file, data, os.NewSyscallError("mmap", err)
}

func unmap(data []byte) { _ = unix.Munmap(data) } // it fails only for nil
