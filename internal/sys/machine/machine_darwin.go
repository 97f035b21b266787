package machine

import "golang.org/x/sys/unix"

func bootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
}

func freeBytes(s unix.Statfs_t) int64 { return int64(s.Bavail) * int64(s.Bsize) }

func isLocal(s unix.Statfs_t) bool { return s.Flags&unix.MNT_LOCAL != 0 }

func isInRAM(unix.Statfs_t) bool { return false }
