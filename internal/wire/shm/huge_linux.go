package shm

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// slowHugePage is several times what the same memory takes in small pages.
const slowHugePage = 4 * time.Millisecond

// allocateHugePages gives an empty file as many whole huge pages as fit in size. They are about ten times as quick to
// allocate, map and free as small ones. It stops, and returns false, if the kernel has none or is slow to find one.
func allocateHugePages(fd, size int) bool {
	// The kernel makes a huge page only through a mapping that is aligned to it.
	room, err := unix.Mmap(-1, 0, 2*hugePage, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return false
	}
	defer unmap(room)
	page := room[-uintptr(unsafe.Pointer(&room[0]))%hugePage:][:hugePage]
	for at := int64(0); at+hugePage <= int64(size); at += hugePage {
		began := time.Now()
		if _, err = unix.Pwrite(fd, []byte{0}, at+hugePage-1); err == nil { // it needs one small page to start from
			_, err = unix.MmapPtr(fd, at, unsafe.Pointer(&page[0]), hugePage, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_FIXED)
		}
		if err != nil || unix.Madvise(page, unix.MADV_COLLAPSE) != nil || time.Since(began) > slowHugePage {
			return false
		}
	}
	return true
}
