//go:build !linux

package hashcache

import "golang.org/x/sys/unix"

// cleanPages writes a file's dirty pages, and reports whether that worked.
// os.File.Sync would also flush the drive's cache, which is slow.
func cleanPages(fd int) bool { return unix.Fsync(fd) == nil }
