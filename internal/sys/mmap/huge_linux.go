package mmap

import "golang.org/x/sys/unix"

// adviseHugePages saves a shuffled read most of its misses in the table of pages. It is only advice.
func adviseHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) }
