// Package chunk decodes a file to UTF-8, and cuts it into chunks of whole records.
package chunk

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"unsafe"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
)

// Size is the usual size of a chunk, in bytes.
const Size = 1 << 20

// Chunk is a run of whole records.
type Chunk struct {
	Data        string
	Start, Line int64  // where it starts in the text
	First, Last bool   // among the file's chunks
	Noun        string // what errors call a line
	Decoded     bool   // the file is not in UTF-8
	CRIsText    bool   // a CR that no LF follows does not end a line

	counted      int // LineAt has counted the lines up to this offset
	countedLines int64
	buffer       []byte // holds Data, if the chunk is from Each
}

// buffers holds unused buffers of Size bytes. New ones would cost more than parsing long strings does.
var buffers = sync.Pool{New: func() any { return new([Size]byte) }}

// newBuffer returns a copy of data that has room for size bytes.
func newBuffer(data []byte, size int) []byte {
	if size == Size {
		return append(buffers.Get().(*[Size]byte)[:0], data...)
	}
	return append(make([]byte, 0, size), data...)
}

// Release lets a later chunk overwrite Data. It is optional, and right only if no part of Data is kept, as in an error.
func (c *Chunk) Release() {
	if cap(c.buffer) == Size {
		buffers.Put((*[Size]byte)(c.buffer[:Size]))
	}
	c.Data, c.buffer = "", nil
}

// LineAt returns the line number of an offset in Data.
func (c *Chunk) LineAt(offset int) int64 {
	if offset < c.counted {
		c.counted, c.countedLines = 0, 0
	}
	c.counted, c.countedLines = offset, c.countedLines+c.countLines(c.Data[c.counted:offset])
	return c.Line + c.countedLines
}

// Errorf returns an error that starts with the line number of an offset.
func (c *Chunk) Errorf(offset int, format string, args ...any) error {
	return fmt.Errorf("%s %d: %w", c.Noun, c.LineAt(offset), fault.Errorf(format, args...))
}

// Slice returns some of the chunk's records as a chunk.
func (c *Chunk) Slice(start, end int) *Chunk {
	return &Chunk{Data: c.Data[start:end], Start: c.Start + int64(start), Line: c.LineAt(start), First: c.First && start == 0,
		Last: c.Last && end == len(c.Data), Noun: c.Noun, Decoded: c.Decoded, CRIsText: c.CRIsText}
}

// BadRow is a record that cannot be read. The records before and after it can be read without it.
type BadRow struct {
	Start, End int // in the chunk's Data
	Err        error
}

// ErrLongRecord is the error for a record over reading.MaxRecordBytes.
var ErrLongRecord = fmt.Errorf("the record is longer than the limit of %d MiB; is a quote or a bracket left open?", reading.MaxRecordBytes>>20)

// Cutter cuts a stream into chunks. Where they end depends only on the bytes.
type Cutter struct {
	From    io.Reader
	Next    Chunk // the next chunk, without its Data
	Partial bool  // the stream ends before the file does

	// Watch, if set, returns a Watcher of the ends that Each's cut finds. With it, a record that is too long is refused in little memory.
	Watch func() Watcher

	buffer []byte // read, and not yet consumed
	atEOF  bool
}

// fill reads until the buffer holds size bytes, or the stream ends.
func (k *Cutter) fill(size int) error {
	for len(k.buffer) < size && !k.atEOF {
		if len(k.buffer) == cap(k.buffer) { // start small, as many files are
			k.buffer = newBuffer(k.buffer, min(size, max(16*cap(k.buffer), 4<<10)))
		}
		n, err := k.From.Read(k.buffer[len(k.buffer):min(size, cap(k.buffer))])
		k.buffer, k.atEOF = k.buffer[:len(k.buffer)+n], errors.Is(err, io.EOF)
		if err != nil && !k.atEOF {
			return err
		}
	}
	return nil
}

// Peek returns the next chunk without consuming it. cut returns its length, or 0 if it needs more data.
func (k *Cutter) Peek(cut func(string) int) (*Chunk, error) {
	c, err := k.view(cut, k.checkLastLine)
	if err == nil {
		c.Data = strings.Clone(c.Data)
	}
	return c, err
}

// view is Peek, but the chunk's Data lies in the buffer. It calls check before that grows large.
func (k *Cutter) view(cut func(string) int, check func(*Chunk) error) (*Chunk, error) {
	for size := max(Size, len(k.buffer)); ; size *= 2 {
		if err := k.fill(size); err != nil {
			return nil, err
		}
		c := k.Next
		if c.Data = unsafe.String(unsafe.SliceData(k.buffer), len(k.buffer)); len(k.buffer) < size {
			c.Last = !k.Partial
			return &c, nil
		}
		if end := cut(c.Data); end > 0 {
			c.Data = c.Data[:end]
			return &c, nil
		}
		if size >= reading.MaxRecordBytes {
			return nil, c.Errorf(0, "%w", ErrLongRecord)
		} else if size < LongRecord {
			continue
		}
		if err := check(&c); err != nil {
			return nil, err
		}
	}
}

// checkRecord fails if the record at the start of the buffer has no end within the limit.
func (k *Cutter) checkRecord(c *Chunk) error {
	if k.Watch == nil || strings.HasSuffix(c.Data, "\r") { // only the next byte shows whether a CR is an end
		return nil
	}
	mayEnd := k.Watch()
	mayEnd(k.buffer) // cut has rejected these
	return k.checkAhead(c, 0, mayEnd)
}

// checkLastLine fails if the last line in the buffer has no end within the limit.
func (k *Cutter) checkLastLine(c *Chunk) error {
	return k.checkAhead(c, strings.LastIndexAny(c.Data, "\r\n")+1, WatchLines(false))
}

func (k *Cutter) checkAhead(c *Chunk, start int, mayEnd Watcher) error {
	if LookAhead(&k.From).Runs(mayEnd, int64(reading.MaxRecordBytes-(len(c.Data)-start))) {
		return c.Errorf(start, "%w", ErrLongRecord)
	}
	return nil
}

// Consume drops s, which is the start of what Peek returned.
func (k *Cutter) Consume(s string) {
	k.advance(s)
	k.buffer = k.buffer[:copy(k.buffer, k.buffer[len(s):])]
}

func (k *Cutter) advance(s string) {
	k.Next.Start, k.Next.Line = k.Next.Start+int64(len(s)), k.Next.Line+k.Next.countLines(s)
}

// SkipTo consumes the text before an offset.
func (k *Cutter) SkipTo(offset int64) error {
	for k.Next.Start < offset {
		if err := k.fill(Size); err != nil || len(k.buffer) == 0 {
			return err
		}
		k.Consume(string(k.buffer[:min(int64(len(k.buffer)), offset-k.Next.Start)]))
	}
	return nil
}

// Each calls fn with every chunk. There is at least one.
func (k *Cutter) Each(cut func(string) int, fn func(*Chunk) error) error {
	for {
		c, err := k.view(cut, k.checkRecord)
		if err != nil {
			return err
		}
		k.advance(c.Data)
		rest := k.buffer[len(c.Data):]
		if c.buffer, k.buffer, k.Next.First = k.buffer, nil, false; len(rest) > 0 || !k.atEOF {
			k.buffer = newBuffer(rest, max(Size, len(rest)))
		}
		if err := fn(c); err != nil || (k.atEOF && len(k.buffer) == 0) {
			return err
		}
	}
}
