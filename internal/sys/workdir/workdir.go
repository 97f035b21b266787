// Package workdir lends a process a numbered folder that no other is using.
//
// A process that starts again finds what it left. A lock marks
// the folder as taken, and the kernel drops that however the process ends.
package workdir

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/filelock"
)

// Dir is a folder that is the caller's until Release.
type Dir struct {
	Path  string
	files Leftovers
	lock  *os.File
}

// Leftovers says, by the ends of their names, what becomes of the files that earlier users have left.
type Leftovers struct{ Delete, Keep []string }

func endsIn(name string, suffixes []string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// Default returns the user's folder for local copies. For a user with no home it is in the temporary
// folder, where it is created at once so that no one else can create it later.
func Default() (string, error) {
	if parent, err := os.UserCacheDir(); err == nil {
		return filepath.Join(parent, "flightsrv-copies"), nil
	}
	dir := filepath.Join(os.TempDir(), "flightsrv-copies-"+strconv.Itoa(os.Geteuid()))
	_ = os.Mkdir(dir, 0o700) // most caches need no copies
	if info, err := os.Lstat(dir); err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return "", fault.Denied.Errorf("%q belongs to another user, who could change the copies in it; name another folder with --disk-dir", dir)
	}
	return dir, nil
}

// Acquire returns a free folder in parent. It moves into it what is worth keeping in the other free
// ones, so that none of them takes room for ever.
func Acquire(parent string, files Leftovers) (*Dir, error) {
	var taken *Dir
	for n := 0; ; n++ {
		path := filepath.Join(parent, strconv.Itoa(n))
		if _, err := os.Stat(path); err != nil && taken != nil {
			return taken, nil
		}
		switch d, err := take(path, files); {
		case err == nil && taken == nil:
			taken = d
			d.tidy(d.Path)
		case err == nil:
			d.tidy(taken.Path)
			d.Release()
		case taken == nil && !errors.Is(err, filelock.ErrHeld):
			return nil, fault.Denied.Errorf("no local folder can be had for copies (%w); name one with --disk-dir", err)
		}
	}
}

// Clean does to the free folders what Take would, if there are any.
func Clean(parent string, files Leftovers) {
	if _, err := os.Stat(parent); err != nil {
		return
	}
	if d, err := Acquire(parent, files); err == nil {
		d.Release()
	}
}

func take(path string, files Leftovers) (*Dir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil { // it holds rows that a bucket's policy guards
		return nil, err
	}
	f, err := os.OpenFile(path+".lock", os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	_ = f.Close()
	lock, err := filelock.TryExclusive(f.Name())
	return &Dir{path, files, lock}, err
}

// tidy does what it can: the next user will try again.
func (d *Dir) tidy(keepIn string) {
	entries, _ := os.ReadDir(d.Path)
	for _, e := range entries {
		if path := filepath.Join(d.Path, e.Name()); endsIn(path, d.files.Delete) {
			_ = os.Remove(path)
		} else if endsIn(path, d.files.Keep) && keepIn != d.Path {
			_ = os.Rename(path, filepath.Join(keepIn, e.Name()))
		}
	}
}

// Release deletes the litter, and leaves the rest for the next user.
func (d *Dir) Release() {
	d.tidy(d.Path)
	_ = d.lock.Close()
}
