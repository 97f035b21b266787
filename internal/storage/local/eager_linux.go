package local

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteback passes no flag to wait, since the call would then take the errors that the later sync must report.
func startWriteback(f *os.File, offset, length int64) {
	if conn, err := f.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _ = unix.SyncFileRange(int(fd), offset, length, unix.SYNC_FILE_RANGE_WRITE) })
	}
}
