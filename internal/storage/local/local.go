// Package local is the storage in a directory.
//
// To write a file, it writes a staged file, syncs it, renames it, and syncs the directory.
package local

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"
	"github.com/google/uuid"
	"golang.org/x/sys/unix"

	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/sys/machine"
)

// Save and Create stage their files as StagingDir + UUID + TempSuffix.
const (
	StagingDir = "staging/"
	TempSuffix = ".tmp"
)

// Store is a storage.Store.
type Store struct {
	Dir   string               // absolute; it need not exist yet
	Fsync func(*os.File) error // syncs a file or a directory; tests replace it
}

// New returns the store in dir.
func New(dir string) *Store { return &Store{dir, (*os.File).Sync} }

// Path returns where a file is on disk.
func (s *Store) Path(name string) string { return filepath.Join(s.Dir, name) }

//revive:disable:exported Package storage documents the methods of storage.Store.

func (s *Store) URL(name string) string {
	return (&url.URL{Scheme: "file", Path: s.Path(name)}).String()
}

func (s *Store) Load(_ context.Context, name string) ([]byte, error) {
	return os.ReadFile(s.Path(name))
}

func (s *Store) Open(_ context.Context, file storage.Entry, offset, length int64) (io.ReadCloser, error) {
	f, err := os.Open(s.Path(file.Name))
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && info.Size() != file.Size {
		err = storage.ErrWrongSize
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(f, offset, length), f}, nil
}

// Stat never sets SHA256, since a disk can corrupt a file silently.
func (s *Store) Stat(_ context.Context, name string) (storage.Entry, error) {
	info, err := os.Stat(s.Path(name))
	if err == nil && !info.Mode().IsRegular() {
		err = &fs.PathError{Op: "stat", Path: s.Path(name), Err: fs.ErrNotExist}
	}
	if err != nil {
		return storage.Entry{}, err
	}
	return storage.Entry{Name: name, Size: info.Size(), Modified: info.ModTime()}, nil
}

func (s *Store) List(ctx context.Context, folder string) (entries []storage.Entry, _ error) {
	found, err := os.ReadDir(s.Path(folder))
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Readlink(s.Path(folder)); err == nil { // a link to an unmounted disk is not an empty folder
			return nil, &fs.PathError{Op: "list", Path: s.Path(folder), Err: syscall.ENOLINK}
		}
	} else if err != nil {
		return nil, err
	}
	for _, f := range found {
		if entry, err := s.Stat(ctx, folder+f.Name()); err == nil {
			entries = append(entries, entry)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return entries, nil
}

// Stage creates a file in the staging folder. The caller removes or uploads it.
func (s *Store) Stage(base string) (*os.File, error) {
	if err := s.MakeFolder(StagingDir); err != nil {
		return nil, err
	}
	return os.OpenFile(s.Path(StagingDir+base), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
}

func (s *Store) Upload(_ context.Context, staged, name, _ string) error {
	return s.place(os.Rename, staged, name)
}

func (s *Store) Save(_ context.Context, name string, data []byte) error {
	return s.write(os.Rename, name, data)
}

func (s *Store) Create(_ context.Context, name string, data []byte) error {
	return s.write(linkOnce, name, data)
}

func (s *Store) RemoveNoSync(_ context.Context, names ...string) error {
	for _, name := range names {
		if err := os.Remove(s.Path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (s *Store) Remove(ctx context.Context, names ...string) error {
	if err := s.RemoveNoSync(ctx, names...); err != nil || len(names) == 0 {
		return err
	}
	return s.Sync(ctx, filepath.Dir(names[0]))
}

// AbortUploads has nothing to do, since a move is one step.
func (*Store) AbortUploads(context.Context, string) error { return nil }

func (s *Store) Sync(_ context.Context, folder string) error {
	if err := s.syncDir(s.Path(folder)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (s *Store) write(move func(from, to string) error, name string, data []byte) error {
	f, err := s.Stage(uuid.NewString() + TempSuffix)
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err = errors.Join(err, s.Fsync(f), f.Close()); err != nil {
		return err
	}
	return s.place(move, f.Name(), name)
}

func (s *Store) place(move func(from, to string) error, staged, name string) error {
	folder := filepath.Dir(name)
	if err := s.MakeFolder(folder); err != nil {
		return err
	}
	if err := move(staged, s.Path(name)); err != nil {
		return err
	}
	return s.syncDir(s.Path(folder))
}

// linkOnce gives a file the name to, unless that exists. Without hard links it checks and then renames,
// so racing writers may both succeed, and the last one's file stays.
func linkOnce(from, to string) error {
	err := os.Link(from, to)
	if err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	if _, err := os.Lstat(to); err == nil {
		return fs.ErrExist
	}
	return os.Rename(from, to)
}

// MakeFolder durably creates a folder and those above it. If that includes the store's own directory,
// only this user may enter it. The rest follows the umask, so a team can share an existing directory.
func (s *Store) MakeFolder(folder string) error { return s.makeDir(s.Path(folder)) }

// MakeFolders is MakeFolder with one sync, for folders directly inside the store's directory.
func (s *Store) MakeFolders(folders ...string) error {
	if err := s.makeDir(s.Dir); err != nil {
		return err
	}
	for _, folder := range folders {
		if err := os.Mkdir(s.Path(folder), 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return s.syncDir(s.Dir)
}

func (s *Store) makeDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if err := s.makeDir(parent); err != nil {
		return err
	}
	mode := fs.FileMode(0o777)
	if dir == filepath.Clean(s.Dir) {
		mode = 0o700
	}
	if err := os.Mkdir(dir, mode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return s.syncDir(parent)
}

func (s *Store) syncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(s.Fsync(d), d.Close())
}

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

// Share takes a shared lock on a file, which needs no right to write. It returns nil if it cannot.
func (s *Store) Share(name string) (unlock func()) {
	lock := flock.New(s.Path(name), flock.SetFlag(os.O_RDONLY))
	if lock.RLock() != nil {
		return nil
	}
	return func() { _ = lock.Close() }
}

// IsShared reports whether a process is known to hold a lock of Share.
func (s *Store) IsShared(name string) bool {
	lock := flock.New(s.Path(name), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryLock()
	return !free && err == nil
}

func thisHost() string {
	name, _ := os.Hostname()
	return name + " " + machine.KernelID() + "\n"
}
