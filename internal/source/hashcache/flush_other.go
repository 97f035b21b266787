//go:build !linux

package hashcache

import "golang.org/x/sys/unix"

// cleanPages reports whether it has written all of a file's changed pages.
// os.File.Sync would also empty the drive's own cache, which is slow.
func cleanPages(fd int) bool { return unix.Fsync(fd) == nil }
