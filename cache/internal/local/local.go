// Package local keeps the cache's files in a directory.
//
// A file appears whole or not at all, and is durable once the call that made it returns: it is
// written under a staging name, synced, moved, and then its directory is synced.
package local

import (
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/google/uuid"
)

const stagingDir = "staging"

// Store is the absolute path of a directory, which need not exist yet.
// The names of its files are relative to it.
type Store string

// Path returns where a file is on disk.
func (s Store) Path(name string) string { return filepath.Join(string(s), name) }

// URL returns a file's URL.
func (s Store) URL(name string) string {
	return (&url.URL{Scheme: "file", Path: s.Path(name)}).String()
}

// Load returns a file's contents.
func (s Store) Load(name string) ([]byte, error) { return os.ReadFile(s.Path(name)) }

// List returns the base names of the files in a folder, which need not exist.
func (s Store) List(folder string) ([]string, error) {
	entries, err := os.ReadDir(s.Path(folder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	return names, nil
}

// Stage creates a file that readers of the store do not see. The caller removes or adopts it.
func (s Store) Stage() (*os.File, error) {
	if err := makeDir(s.Path(stagingDir)); err != nil {
		return nil, err
	}
	return os.OpenFile(filepath.Join(s.Path(stagingDir), uuid.NewString()), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
}

// Adopt moves a staged file, already synced, to name. It replaces what is there.
func (s Store) Adopt(staged, name string) error { return s.place(os.Rename, staged, name) }

// Save writes a file. It replaces what is there.
func (s Store) Save(name string, data []byte) error { return s.write(os.Rename, name, data) }

// Create writes a file, or fails with fs.ErrExist.
func (s Store) Create(name string, data []byte) error { return s.write(linkOnce, name, data) }

// Remove durably deletes files of one folder. They need not exist.
func (s Store) Remove(names ...string) error {
	for _, name := range names {
		if err := os.Remove(s.Path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if len(names) == 0 {
		return nil
	}
	if err := s.Sync(names[0]); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Sync makes a file durable that another writer may only just have moved into place.
func (s Store) Sync(name string) error { return syncDir(filepath.Dir(s.Path(name))) }

func (s Store) write(move func(from, to string) error, name string, data []byte) error {
	f, err := s.Stage()
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return s.place(move, f.Name(), name)
}

func (s Store) place(move func(from, to string) error, staged, name string) error {
	if err := makeDir(filepath.Dir(s.Path(name))); err != nil {
		return err
	}
	if err := move(staged, s.Path(name)); err != nil {
		return err
	}
	return s.Sync(name)
}

// linkOnce makes to, unless it exists. Where there are no hard links it looks and then moves,
// so racing writers may both succeed; the last one's file stays, whole.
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

// makeDir is os.MkdirAll, but durable.
func makeDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(parent)
}

func syncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
