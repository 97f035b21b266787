package pages

import (
	"os"

	"github.com/flightsrv/flightsrv/internal/sys/mmap"
)

// largePage is the size from which a page needs more memory than its reader has reserved.
const largePage = 4 << 20

// Resources is what a ColumnReader may use for large pages, and to read ahead. Without any, it uses the heap.
type Resources struct {
	Borrow  func(bytes int64) (release func()) // returns nil if the memory is not free
	Scratch func() (*os.File, error)
	Ahead   []int // for each leaf of the file, how many pages other goroutines may decompress before they are needed
}

// ScratchError is a failure to find room for a page. The Parquet file is not at fault.
type ScratchError struct{ Err error }

func (e ScratchError) Error() string { return e.Err.Error() }
func (e ScratchError) Unwrap() error { return e.Err }

// buffer is memory that pages are decompressed into.
type buffer struct {
	data []byte
	free func() // nil if the garbage collector frees it
}

func (b *buffer) release() {
	if b.free != nil {
		b.free()
	}
	*b = buffer{}
}

// withSlack leaves room for the next page, which may be a little larger.
func withSlack(size int) int { return size + size/8 }

// fit makes b hold a page, and may lose its contents. A page of 1,024 photos, as pyarrow writes them, can be larger
// than the whole budget. It then goes to a scratch file.
func (r Resources) fit(b *buffer, size int) (err error) {
	if b.data != nil && size <= len(b.data) {
		return nil
	}
	b.release()
	if size < largePage || r.Borrow == nil {
		b.data = make([]byte, withSlack(size))
		return nil
	}
	size = withSlack(size)
	if *b, err = r.borrowed(size); b.data == nil && err == nil {
		*b, err = r.onDisk(size)
	}
	if err != nil {
		return ScratchError{err}
	}
	return nil
}

// borrowed returns no data if the budget has no room.
func (r Resources) borrowed(size int) (buffer, error) {
	release := r.Borrow(int64(size))
	if release == nil {
		return buffer{}, nil
	} else if size < largePage {
		return buffer{make([]byte, size), release}, nil
	}
	data, unmap, err := mmap.Anonymous(size)
	if err != nil {
		release()
		return buffer{}, err
	}
	return buffer{data, func() { unmap(); release() }}, nil
}

func (r Resources) onDisk(size int) (b buffer, _ error) {
	f, err := r.Scratch()
	if err != nil {
		return b, err
	}
	defer os.Remove(f.Name())
	defer f.Close()
	b.data, b.free, err = mmap.Scratch(f, size)
	return b, err
}
