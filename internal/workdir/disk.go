package workdir

import (
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Free returns the bytes that can still be written at path, which need not exist yet.
func Free(path string) int64 { return freeBytes(fileSystem(path)) }

// IsLocal reports whether path, which need not exist yet, is on a file system that only this host uses.
// It is false for one that it does not know.
func IsLocal(path string) bool { return isLocal(fileSystem(path)) }

// fileSystem describes the one that holds path, or else the nearest folder above it that exists.
func fileSystem(path string) (s unix.Statfs_t) {
	if parent := filepath.Dir(path); unix.Statfs(path, &s) != nil && parent != path {
		return fileSystem(parent)
	}
	return s
}
