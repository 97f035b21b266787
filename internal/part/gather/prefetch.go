//go:build amd64 || arm64

package gather

// prefetch asks the CPU to load bytes that will be read once. Unlike a read, it neither waits nor faults.
//
//go:noescape
func prefetch(b []byte)
