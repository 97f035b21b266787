package mmap

import "golang.org/x/sys/unix"

// adviseHugePages avoids most TLB misses of a shuffled read. The kernel may ignore it.
func adviseHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) }
