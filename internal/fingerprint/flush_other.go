//go:build !linux

package fingerprint

import (
	"os"

	"golang.org/x/sys/unix"
)

// flush writes a file's changed pages to its disk, and reports whether that succeeded.
func flush(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	return unix.Fsync(int(f.Fd())) == nil // os.File.Sync would also empty the drive's own cache, which is slow
}
