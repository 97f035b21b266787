package local

import (
	"io"
	"os"
)

// writebackBytes is large enough for a disk's full speed, and small enough to take it only milliseconds.
const writebackBytes = 8 << 20

// NewEagerWriter returns a writer to an empty file. It asks the system to write the bytes to disk as they
// come, and does not wait. Only a sync makes them durable, and reports a disk's errors.
func NewEagerWriter(f *os.File) io.Writer { return &eagerWriter{file: f} }

type eagerWriter struct {
	file             *os.File
	written, started int64
}

func (w *eagerWriter) Write(data []byte) (int, error) {
	n, err := w.file.Write(data)
	if w.written += int64(n); w.written-w.started >= writebackBytes {
		startWriteback(w.file, w.started, w.written-w.started)
		w.started = w.written
	}
	return n, err
}
