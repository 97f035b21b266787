package hashcache

import (
	"errors"

	"golang.org/x/sys/unix"
)

// cleanPages writes a file's dirty pages, and reports whether that worked. A file system in memory
// has no disk, so its pages never become clean.
func cleanPages(fd int) bool {
	var fs unix.Statfs_t
	if err := unix.Fstatfs(fd, &fs); err != nil {
		return false
	}
	switch uint32(fs.Type) {
	case unix.TMPFS_MAGIC, unix.RAMFS_MAGIC, unix.HUGETLBFS_MAGIC:
		return false
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC:
		// Unlike Fdatasync, this does not flush the drive's cache, which would triple the time for small files.
		// It would miss the pages on a stacked file system, such as a container's.
		return unix.SyncFileRange(fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT) == nil
	}
	err := unix.Fdatasync(fd)
	return err == nil || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EROFS) // a read-only file system has nothing to flush
}
