package local

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/sys/filelock"
)

// Touch keeps the file, and so any lock on it, unless it is another user's.
func (s *Store) Touch(_ context.Context, name string) error {
	path := s.Path(name)
	switch err := unix.Utimes(path, nil); { // with no time given, a file server takes its own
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

// LockForProcess locks the file, and then writes this host's identity into it. So a file with that and no
// lock has lost its process. Other hosts do not judge, since locks may not reach them.
func (s *Store) LockForProcess(name string) (leave func()) {
	lock, err := filelock.Exclusive(s.Path(name))
	if err != nil {
		return func() {}
	}
	_, _ = lock.WriteString(thisHost()) // on a full disk, the file's time has to do
	return func() { _ = lock.Close() }
}

// ProcessState implements store.Store.
func (s *Store) ProcessState(name string) storage.ProcessState {
	if host, err := os.ReadFile(s.Path(name)); err != nil || string(host) != thisHost() {
		return storage.Unknown
	}
	lock, err := filelock.TryShared(s.Path(name))
	switch {
	case errors.Is(err, filelock.ErrHeld):
		return storage.Alive
	case err != nil:
		return storage.Unknown
	}
	_ = lock.Close()
	return storage.Dead
}

func thisHost() string {
	name, _ := os.Hostname()
	return name + " " + filelock.Host() + "\n"
}
