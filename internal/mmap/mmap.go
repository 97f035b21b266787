// Package mmap maps files into memory, read-only.
package mmap

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// File is a mapped file. It holds no file descriptor.
type File struct {
	Data []byte
	stat unix.Stat_t
	path string
}

// Open maps the whole of a file.
func Open(path string) (*File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	m := &File{path: path}
	err = unix.Fstat(int(f.Fd()), &m.stat)
	if err == nil && m.stat.Size > 0 { // else nothing can be mapped, and nothing need be
		m.Data, err = unix.Mmap(int(f.Fd()), 0, int(m.stat.Size), unix.PROT_READ, unix.MAP_SHARED)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "mmap", Path: path, Err: err}
	}
	return m, nil
}

// Fate is what has become of a file since it was mapped.
type Fate int

// The fates.
const (
	Untouched Fate = iota
	Written        // so Data may have changed
	Gone           // removed or replaced, which leaves Data as it was
)

// Fate looks at the file again.
func (m *File) Fate() Fate {
	var now unix.Stat_t
	switch err := unix.Stat(m.path, &now); {
	case err != nil, now.Dev != m.stat.Dev, now.Ino != m.stat.Ino:
		return Gone
	case now.Size != m.stat.Size, now.Mtim != m.stat.Mtim, now.Ctim != m.stat.Ctim:
		return Written
	}
	return Untouched
}

// Forget takes the pages read so far out of the process's resident size. Data stays readable.
func (m *File) Forget() { _ = unix.Madvise(m.Data, unix.MADV_DONTNEED) }

// Close unmaps the file. Nothing may read Data afterwards: another file could be mapped there.
func (m *File) Close() {
	if m.Data != nil {
		_ = unix.Munmap(m.Data) // fails only for a slice that is not a mapping
		m.Data = nil
	}
}
