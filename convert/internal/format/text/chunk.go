package text

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
)

const chunkBytes = 1 << 20

// chunk is a run of whole records.
type chunk struct {
	data        string
	start, line int64
	first, last bool   // of the file's rows
	noun        string // what a line is to the user

	counted      int // the bytes whose line ends are known
	countedLines int64
}

func countLines(s string) int64 {
	return int64(max(strings.Count(s, "\n"), strings.Count(s, "\r"))) // mixed line ends are counted roughly
}

func (c *chunk) lineAt(offset int) int64 {
	if offset < c.counted {
		c.counted, c.countedLines = 0, 0
	}
	c.counted, c.countedLines = offset, c.countedLines+countLines(c.data[c.counted:offset])
	return c.line + c.countedLines
}

func (c *chunk) blame(offset int, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %d: %w", c.noun, c.lineAt(offset), err)
}

// chunker cuts a stream into chunks. Their ends depend only on its bytes.
type chunker struct {
	from    io.Reader
	buffer  []byte // what has been read and not yet cut
	atEOF   bool
	next    chunk // but for its data
	hasRest bool  // the stream ends before the file does
}

// fill reads until the buffer holds size bytes, or the stream ends.
func (k *chunker) fill(size int) error {
	for len(k.buffer) < size && !k.atEOF {
		if len(k.buffer) == cap(k.buffer) {
			k.buffer = append(make([]byte, 0, min(size, max(16*cap(k.buffer), 4<<10))), k.buffer...)
		}
		n, err := k.from.Read(k.buffer[len(k.buffer):min(size, cap(k.buffer))])
		if k.buffer, k.atEOF = k.buffer[:len(k.buffer)+n], errors.Is(err, io.EOF); err != nil && !k.atEOF {
			return err
		}
	}
	return nil
}

// peek reads on until enough finds a chunk's length in the buffer, or the stream ends. It consumes nothing.
func (k *chunker) peek(enough func(string) int) (*chunk, error) {
	for size := max(chunkBytes, len(k.buffer)); ; size *= 2 {
		if err := k.fill(size); err != nil {
			return nil, err
		}
		c := k.next
		if c.data = string(k.buffer); len(k.buffer) < size {
			c.last = !k.hasRest
			return &c, nil
		}
		if c.data = c.data[:enough(c.data)]; c.data != "" {
			return &c, nil
		}
		if size >= reading.MaxRecordBytes {
			return nil, k.next.blame(0, fmt.Errorf("the record is longer than the limit of %d MiB; is a quote or a bracket left open?", reading.MaxRecordBytes>>20))
		}
	}
}

func (k *chunker) consume(s string) {
	k.next.start, k.next.line = k.next.start+int64(len(s)), k.next.line+countLines(s)
	k.buffer = k.buffer[:copy(k.buffer, k.buffer[len(s):])]
}

// each calls fn with every chunk: at least one.
func (k *chunker) each(cut func(string) int, fn func(*chunk) error) error {
	for {
		c, err := k.peek(cut)
		if err != nil {
			return err
		}
		k.consume(c.data)
		k.next.first = false
		if err := fn(c); err != nil || (k.atEOF && len(k.buffer) == 0) {
			return err
		}
	}
}
