package mmap

import (
	"os"

	"golang.org/x/sys/unix"
)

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
