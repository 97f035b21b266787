//go:build !amd64

package gather

// copyAhead fills dst from src, and prefetches next.
func copyAhead(dst, src, next []byte) {
	const burst = 256 // some CPUs drop prefetches beyond this many bytes at once
	for ; len(next) > 0; next = next[min(burst, len(next)):] {
		prefetch(next[:min(burst, len(next))])
		n := copy(dst[:min(burst, len(dst))], src)
		dst, src = dst[n:], src[n:]
	}
	copy(dst, src)
}
