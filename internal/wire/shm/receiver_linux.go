package shm

import (
	"cmp"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// listen binds an abstract socket, which leaves no file.
func listen(name string) (socket, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return 0, os.NewSyscallError("socket", err)
	}
	if err = unix.Bind(fd, &unix.SockaddrUnix{Name: "@" + name}); err == nil {
		err = unix.Listen(fd, 2) // room for a second connection, so that it is noticed
	}
	if err != nil {
		socket(fd).close()
	}
	return socket(fd), os.NewSyscallError("listen", err)
}

// acceptSameUser takes the connection that is waiting, if any. It must be this user's, and the only one: a proxy that
// repeats a call would split its batches between two.
func (s socket) acceptSameUser() (_ socket, found bool, _ error) {
	conn, found, err := s.accept()
	if !found {
		return 0, false, err
	}
	if peer, unknown := unix.GetsockoptUcred(int(conn), unix.SOL_SOCKET, unix.SO_PEERCRED); unknown != nil || int(peer.Uid) != os.Geteuid() {
		conn.close()
		return 0, false, errors.New("the server is another user's")
	}
	second, found, err := s.accept()
	if found {
		second.close()
		err = errors.New("two servers have connected")
	}
	if err != nil {
		conn.close()
	}
	return conn, err == nil, err
}

func (s socket) accept() (_ socket, found bool, _ error) {
	var fd int
	err := retryEINTR("accept", func() (err error) {
		fd, _, err = unix.Accept4(int(s), unix.SOCK_CLOEXEC)
		return err
	})
	if errors.Is(err, unix.EAGAIN) {
		return 0, false, nil
	}
	return socket(fd), err == nil, err
}

// receiveSegment is like receive, and also maps the file that is attached to the message, if any.
func (s socket) receiveSegment(into []byte, wait bool) (n int, segment []byte, err error) {
	attached := make([]byte, unix.CmsgLen(4)) // without padding, in which a second descriptor would fit
	options := unix.MSG_CMSG_CLOEXEC
	if !wait {
		options |= unix.MSG_DONTWAIT
	}
	var size, flags int
	receive := func() (err error) {
		n, size, flags, _, err = unix.Recvmsg(int(s), into, attached, options)
		return err
	}
	if err = retryEINTR("recvmsg", receive); isClosed(err) {
		err = retryEINTR("recvmsg", receive) // the server closed with answers unread; its last notices can still be read
	}
	if errors.Is(err, unix.EAGAIN) {
		return 0, nil, nil
	} else if err != nil {
		return 0, nil, err
	}
	files, err := parseFiles(attached[:size])
	for _, fd := range files {
		defer unix.Close(fd) // a mapping needs no descriptor
	}
	switch {
	case err != nil || flags&(unix.MSG_TRUNC|unix.MSG_CTRUNC) != 0:
		return 0, nil, cmp.Or(err, errors.New("a notice or its segment was lost, as when the process has too many files open"))
	case n == 0:
		return 0, nil, io.EOF
	case len(files) > 0:
		segment, err = mapSealed(files[0])
	}
	return n, segment, err
}

func parseFiles(attached []byte) ([]int, error) {
	messages, err := unix.ParseSocketControlMessage(attached)
	if len(messages) == 0 {
		return nil, err
	}
	return unix.ParseUnixRights(&messages[0])
}

// mapSealed refuses a file that could shrink, since access beyond its new end would crash the program.
func mapSealed(fd int) ([]byte, error) {
	if seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0); err != nil || seals&unix.F_SEAL_SHRINK == 0 {
		return nil, errors.New("a segment's size is not sealed")
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return nil, os.NewSyscallError("fstat", err)
	}
	data, err := unix.Mmap(fd, 0, int(stat.Size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
	return data, os.NewSyscallError("mmap", err)
}

func isClosed(err error) bool { return errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) }
