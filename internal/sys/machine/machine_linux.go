package machine

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

const zfsMagic = 0x2fc12fc1

// freeBytes counts in Frsize. Bsize is only the best size for a transfer, and is far larger on some network file systems.
func freeBytes(s unix.Statfs_t) int64 { return int64(s.Bavail) * s.Frsize }

func isLocal(s unix.Statfs_t) bool {
	switch s.Type {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.BCACHEFS_SUPER_MAGIC,
		zfsMagic, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
		return true
	}
	return false
}

func isInRAM(s unix.Statfs_t) bool { return s.Type == unix.TMPFS_MAGIC }
