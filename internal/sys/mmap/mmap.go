// Package mmap maps files read-only, and allocates anonymous memory.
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
	if err == nil && m.stat.Size > 0 { // mmap rejects a length of zero
		m.Data, err = unix.Mmap(int(f.Fd()), 0, int(m.stat.Size), unix.PROT_READ, unix.MAP_SHARED)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "mmap", Path: path, Err: err}
	}
	return m, nil
}

// UseHugePages makes random reads faster. But each page fault then reads megabytes from the disk,
// so use it only for a file that is read whole and fits in memory.
func (m *File) UseHugePages() { adviseHugePages(m.Data) }

// Changed reports whether the file has been written, replaced or removed since it was mapped.
func (m *File) Changed() bool {
	var now unix.Stat_t
	then := &m.stat
	return unix.Stat(m.path, &now) != nil || now.Dev != then.Dev || now.Ino != then.Ino ||
		now.Size != then.Size || now.Mtim != then.Mtim || now.Ctim != then.Ctim
}

// DropPages removes the pages read so far from the process's resident size. Data stays readable.
func (m *File) DropPages() { _ = unix.Madvise(m.Data, unix.MADV_DONTNEED) }

// Close unmaps the file. Nothing may read Data afterwards: another file could be mapped there.
func (m *File) Close() {
	if m.Data != nil {
		_ = unix.Munmap(m.Data) // fails only for a slice that is not a mapping
		m.Data = nil
	}
}

// Anonymous allocates memory for random access. Unlike Go's heap, it uses huge pages where the
// system has them, and returns to the system as soon as it is freed.
func Anonymous(size int) (memory []byte, free func(), _ error) {
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, nil, os.NewSyscallError("mmap", err)
	}
	adviseHugePages(memory)
	return memory, func() { _ = unix.Munmap(memory) }, nil
}
