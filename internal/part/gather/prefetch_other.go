//go:build !amd64 && !arm64

package gather

func prefetch([]byte) {}
