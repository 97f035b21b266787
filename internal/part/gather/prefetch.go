//go:build amd64 || arm64

package gather

// prefetch asks the processor for bytes that will be read once. Unlike any statement of Go, it neither
// waits for them nor faults.
//
//go:noescape
func prefetch(b []byte)
