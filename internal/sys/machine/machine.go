// Package machine describes the host that this process runs on: its kernel, memory and disks.
package machine

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"golang.org/x/sys/unix"
)

// KernelID identifies the running kernel. Its processes see each other's locks, even on a network file
// system that is mounted without locking. A host name would not do: clones share one, and containers do not.
func KernelID() string {
	name, _ := os.Hostname()
	return cmp.Or(bootID(), name)
}

// RAM returns the machine's memory in bytes, or the cgroup's limit if that is less.
func RAM() int64 {
	total, err := memlimit.FromSystem()
	if err != nil {
		total = 4 << 30
	}
	if limit, err := memlimit.FromCgroup(); err == nil {
		total = min(total, limit)
	}
	return int64(total)
}

// FreeDisk returns the bytes that can still be written at path, which need not exist yet.
func FreeDisk(path string) int64 {
	system, _ := mountOf(path)
	return freeBytes(system)
}

// Mount returns the device number of the mount that holds path, which need not exist yet. It also
// reports whether the file system is of a kind that only one host can use.
func Mount(path string) (device uint64, local bool) {
	system, device := mountOf(path)
	return device, isLocal(system)
}

// IsLocalDisk reports whether the files at path, which need not exist yet, are on a disk of this host, and not in its RAM.
func IsLocalDisk(path string) bool {
	system, _ := mountOf(path)
	return isLocal(system) && !isInRAM(system)
}

// mountOf looks at path, or else at the nearest folder above it that exists.
func mountOf(path string) (system unix.Statfs_t, device uint64) {
	var file unix.Stat_t
	if parent := filepath.Dir(path); (unix.Statfs(path, &system) != nil || unix.Stat(path, &file) != nil) && parent != path {
		return mountOf(parent)
	}
	return system, uint64(file.Dev) //nolint:unconvert // its type differs on macOS
}
