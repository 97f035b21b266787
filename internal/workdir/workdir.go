// Package workdir lends a process a numbered folder that no other is using.
//
// The lowest free number is taken, so a process that starts again finds what it left. A lock marks
// the folder as taken, and the kernel drops that however the process ends.
package workdir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/flightsrv/flightsrv/internal/filelock"
)

// Dir is a folder that is the caller's until Release.
type Dir struct {
	Path string
	lock *os.File
}

// Take returns a free folder in parent, as its last user left it. In the other free ones, it
// deletes the files that are litter.
func Take(parent string, litter func(name string) bool) (*Dir, error) {
	var taken *Dir
	for n := 0; ; n++ {
		path := filepath.Join(parent, strconv.Itoa(n))
		if _, err := os.Stat(path); err != nil && taken != nil {
			return taken, nil
		}
		switch d, err := take(path); {
		case err == nil && taken == nil:
			taken = d
			d.Clear(litter)
		case err == nil:
			d.Clear(litter)
			d.Release()
		case taken == nil && !errors.Is(err, filelock.ErrHeld):
			return nil, fmt.Errorf("no local folder can be had for copies (%w); name one with --disk-dir", err)
		}
	}
}

func take(path string) (*Dir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil { // it holds rows that a bucket's policy guards
		return nil, err
	}
	f, err := os.OpenFile(path+".lock", os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	_ = f.Close()
	lock, err := filelock.TryExclusive(f.Name())
	return &Dir{path, lock}, err
}

// Clear deletes those of the folder's files that are litter, if it can.
func (d *Dir) Clear(litter func(name string) bool) {
	entries, _ := os.ReadDir(d.Path)
	for _, e := range entries {
		if litter(e.Name()) {
			_ = os.Remove(filepath.Join(d.Path, e.Name()))
		}
	}
}

// Release leaves the folder's files for its next user.
func (d *Dir) Release() { _ = d.lock.Close() }

// Free returns the bytes that can still be written at path, which need not exist yet.
func Free(path string) int64 {
	var s unix.Statfs_t
	if err := unix.Statfs(path, &s); err == nil {
		return int64(s.Bavail) * int64(s.Bsize) //nolint:unconvert // its type differs on macOS
	} else if parent := filepath.Dir(path); parent != path {
		return Free(parent)
	}
	return 0
}
