package workdir

import (
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Free returns the bytes that can still be written at path, which need not exist yet.
func Free(path string) int64 {
	system, _ := mountOf(path)
	return freeBytes(system)
}

// Mount returns the device number of the mount that holds path, which need not exist yet. It also
// reports whether the file system is of a kind that only one host can use.
func Mount(path string) (device uint64, local bool) {
	system, device := mountOf(path)
	return device, isLocal(system)
}

// mountOf looks at path, or else at the nearest folder above it that exists.
func mountOf(path string) (system unix.Statfs_t, device uint64) {
	var file unix.Stat_t
	if parent := filepath.Dir(path); (unix.Statfs(path, &system) != nil || unix.Stat(path, &file) != nil) && parent != path {
		return mountOf(parent)
	}
	return system, uint64(file.Dev) //nolint:unconvert // its type differs on macOS
}
