package gather

// copyAhead fills dst from src, and prefetches next.
func copyAhead(dst, src, next []byte) {
	done := len(dst) - copyLines(dst, src[:len(dst)], next)
	copy(dst[done:], src[done:])
}

// copyLines prefetches next, and copies a cache line for each that it prefetches, which keeps the most reads in flight.
// It returns how many bytes of dst are left to fill.
//
//go:noescape
func copyLines(dst, src, next []byte) (left int)
