// Package filelock takes advisory locks, which the kernel drops when their process dies.
//
// It locks only regular files. NFS passes those locks on to its server, but never a directory's.
package filelock

import (
	"cmp"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// ErrHeld says that another holder is in the way.
var ErrHeld = errors.New("the lock is held")

// Host identifies the running kernel. Its processes see each other's locks even on a network file
// system that is mounted without locking. A host's name would not do: clones share one, and containers do not.
func Host() string {
	name, _ := os.Hostname()
	return cmp.Or(bootID(), name)
}

// TryShared takes a lock that others may hold too, or fails with ErrHeld. Closing the file releases it.
func TryShared(path string) (*os.File, error) {
	return lock(path, os.O_RDONLY, unix.LOCK_SH|unix.LOCK_NB)
}

// Exclusive waits until no one else holds the lock.
func Exclusive(path string) (*os.File, error) { return lock(path, os.O_RDWR, unix.LOCK_EX) }

// TryExclusive fails with ErrHeld rather than wait.
func TryExclusive(path string) (*os.File, error) {
	return lock(path, os.O_RDWR, unix.LOCK_EX|unix.LOCK_NB)
}

// lock tries again if the file was removed or replaced while it waited.
func lock(path string, mode, how int) (*os.File, error) {
	for {
		f, err := lockOnce(path, mode, how)
		if err != nil {
			return nil, err
		}
		locked, lockedErr := f.Stat()
		named, namedErr := os.Stat(path)
		if err = errors.Join(lockedErr, namedErr); err == nil && os.SameFile(locked, named) {
			return f, nil
		}
		if _ = f.Close(); err != nil {
			return nil, err
		}
	}
}

func lockOnce(path string, mode, how int) (*os.File, error) {
	f, err := os.OpenFile(path, mode, 0) // NFS locks exclusively only what is open for writing
	if mode == os.O_RDWR && errors.Is(err, fs.ErrPermission) {
		f, err = os.Open(path)
	}
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(f.Fd()), how)
	}
	if err == nil {
		return f, nil
	}
	_ = f.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, ErrHeld
	}
	return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
}
