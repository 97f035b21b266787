package local

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/sys/machine"
)

// Touch updates the file in place, which keeps any lock on it. It replaces a file of another user.
func (s *Store) Touch(_ context.Context, name string) error {
	path := s.Path(name)
	switch err := unix.Utimes(path, nil); { // with no time given, a file server uses its own clock
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrPermission):
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	case !errors.Is(err, fs.ErrNotExist):
		return &fs.PathError{Op: "touch", Path: path, Err: err}
	}
	if err := s.MakeFolder(filepath.Dir(name)); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	return f.Close()
}

// LockForProcess locks the file, and then writes this host's identity into it. So a file with that
// identity and no lock belongs to a dead process. Other hosts cannot tell, since locks may not reach them.
func (s *Store) LockForProcess(name string) (unlock func()) {
	lock := flock.New(s.Path(name), flock.SetFlag(os.O_RDWR))
	if lock.Lock() == nil {
		if f, err := os.OpenFile(lock.Path(), os.O_WRONLY, 0); err == nil {
			_, _ = f.WriteString(thisHost()) // on a full disk, others go by the file's time
			_ = f.Close()
		}
	}
	return func() { _ = lock.Close() }
}

// ProcessState reports Unknown for a file that another host has locked.
func (s *Store) ProcessState(name string) storage.ProcessState {
	if host, err := os.ReadFile(s.Path(name)); err != nil || string(host) != thisHost() {
		return storage.Unknown
	}
	lock := flock.New(s.Path(name), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	if free, err := lock.TryRLock(); err != nil {
		return storage.Unknown
	} else if free {
		return storage.Dead
	}
	return storage.Alive
}

func thisHost() string {
	name, _ := os.Hostname()
	return name + " " + machine.KernelID() + "\n"
}
