package mmap

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Scratch is Anonymous, for memory that the system can move to an empty file when it runs short. The caller may
// close and remove the file at once.
func Scratch(f *os.File, size int) (memory []byte, free func(), _ error) {
	// Filling the file reserves its room. Otherwise a full disk would show as a memory fault.
	zeros := make([]byte, 2<<20)
	for left := size; left > 0; left -= len(zeros) {
		if _, err := f.Write(zeros[:min(left, len(zeros))]); err != nil {
			return nil, nil, err
		}
	}
	memory, err := unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, nil, &fs.PathError{Op: "mmap", Path: f.Name(), Err: err}
	}
	return memory, func() { _ = unix.Munmap(memory) }, nil
}
