// Package workdir gives a process a numbered local folder that no other is using.
//
// A lock marks a folder as in use, and the kernel drops it however the process ends. A process that
// restarts finds the files that it left.
package workdir

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/flightsrv/flightsrv/internal/fault"
)

var errInUse = errors.New("the folder is in use")

// Dir is a folder that is the caller's until Release.
type Dir struct {
	Path      string
	leftovers Leftovers
	lock      *flock.Flock
}

// Leftovers lists, by suffix, which files of a folder's earlier users to delete and which to keep.
type Leftovers struct{ Delete, Keep []string }

func endsIn(name string, suffixes []string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// Default returns the user's folder for local copies. For a user with no home, it is in the temporary
// folder, and is created at once so that no other user can create it first.
func Default() (string, error) {
	if parent, err := os.UserCacheDir(); err == nil {
		return filepath.Join(parent, "flightsrv-copies"), nil
	}
	dir := filepath.Join(os.TempDir(), "flightsrv-copies-"+strconv.Itoa(os.Geteuid()))
	_ = os.Mkdir(dir, 0o700) // most caches need no copies, so a failure is no error yet
	if info, err := os.Lstat(dir); err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return "", fault.Denied.Errorf("%q belongs to another user, who could change the copies in it; name another folder with %s", dir, fault.Setting("disk_dir"))
	}
	return dir, nil
}

// Acquire locks a free folder in parent. It moves the files to keep from all other free folders
// into it, so that no abandoned folder takes room for ever.
func Acquire(parent string, leftovers Leftovers) (*Dir, error) {
	var taken *Dir
	for n := 0; ; n++ {
		path := filepath.Join(parent, strconv.Itoa(n))
		if _, err := os.Stat(path); err != nil && taken != nil {
			return taken, nil
		}
		switch d, err := tryAcquire(path, leftovers); {
		case err == nil && taken == nil:
			taken = d
			d.clean(d.Path)
		case err == nil:
			d.clean(taken.Path)
			d.Release()
		case taken == nil && !errors.Is(err, errInUse):
			return nil, fault.Denied.Errorf("no local folder is available for copies (%w); name one with %s", err, fault.Setting("disk_dir"))
		}
	}
}

// Clean handles the leftovers in parent's free folders, as Acquire would. It does not create parent.
func Clean(parent string, leftovers Leftovers) {
	if _, err := os.Stat(parent); err != nil {
		return
	}
	if d, err := Acquire(parent, leftovers); err == nil {
		d.Release()
	}
}

func tryAcquire(path string, leftovers Leftovers) (*Dir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil { // private, since it holds rows from a bucket
		return nil, err
	}
	lock := flock.New(path + ".lock")
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = errInUse
	}
	return &Dir{path, leftovers, lock}, err
}

// clean deletes or moves the leftovers. It ignores errors, since the next user tries again.
func (d *Dir) clean(keepIn string) {
	entries, _ := os.ReadDir(d.Path)
	for _, e := range entries {
		if path := filepath.Join(d.Path, e.Name()); endsIn(path, d.leftovers.Delete) {
			_ = os.Remove(path)
		} else if endsIn(path, d.leftovers.Keep) && keepIn != d.Path {
			_ = os.Rename(path, filepath.Join(keepIn, e.Name()))
		}
	}
}

// Release deletes the leftovers that are not to be kept, and unlocks the folder.
func (d *Dir) Release() {
	d.clean(d.Path)
	_ = d.lock.Close()
}
