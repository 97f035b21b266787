package fingerprint

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// flush writes a file's changed pages to its disk, and reports whether later writes will move its times.
//
// A write through a memory mapping, such as np.memmap's, moves them only if the page was clean. A file
// system in memory has no disk, so its pages never become clean.
func flush(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	var fs unix.Statfs_t
	if err := unix.Fstatfs(int(f.Fd()), &fs); err != nil {
		return false
	}
	switch uint32(fs.Type) {
	case unix.TMPFS_MAGIC, unix.RAMFS_MAGIC, unix.HUGETLBFS_MAGIC:
		return false
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC:
		// This does not wait for the drive's own cache, which would triple the time for small files. On a
		// stacked file system, such as a container's, it would miss the pages.
		return unix.SyncFileRange(int(f.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT) == nil
	}
	err = unix.Fdatasync(int(f.Fd()))
	return err == nil || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EROFS) // a read-only file system has nothing to flush
}
