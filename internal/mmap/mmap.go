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
	info fs.FileInfo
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
	if m.info, err = f.Stat(); err != nil {
		return nil, err
	}
	if m.info.Size() == 0 { // nothing can be mapped, and nothing need be
		return m, nil
	}
	if m.Data, err = unix.Mmap(int(f.Fd()), 0, int(m.info.Size()), unix.PROT_READ, unix.MAP_SHARED); err != nil {
		return nil, &fs.PathError{Op: "mmap", Path: path, Err: err}
	}
	return m, nil
}

// Changed reports whether the file has been written, replaced or removed since it was mapped.
func (m *File) Changed() bool {
	now, err := os.Stat(m.path)
	return err != nil || !os.SameFile(now, m.info) || now.Size() != m.info.Size() || !now.ModTime().Equal(m.info.ModTime())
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
