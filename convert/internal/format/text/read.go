package text

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/internal/source/discover"
)

// Reader reads the spans of a table, each once. It is safe for concurrent use.
type Reader struct {
	table *Table
	local string

	// Text that cannot be sought in is decoded once, and each span waits in a scratch file for its reader.
	mu     sync.Mutex
	stream *stream
	copies []string
	err    error
}

// Open returns a Reader for the table's bytes. The caller must Close it.
func (t *Table) Open(local string) *Reader { return &Reader{table: t, local: local} }

// Close may be called more than once.
func (r *Reader) Close() {
	if r.stream != nil {
		_ = r.stream.file.Close()
		r.stream = nil
	}
}

// Read emits the rows of the ith span, with the fraction of it that has been read.
func (r *Reader) Read(ctx context.Context, i int, scratch func() (*os.File, error), emit func([]arrow.Array, float64) error) (err error) {
	t, path := r.table, r.local
	span := t.Survey.Spans[i]
	offset, size := span.Start, span.End-span.Start
	if !t.Survey.Seekable {
		if path, err = r.copyOf(i, scratch); err != nil {
			return err
		}
		defer os.Remove(path)
		offset = 0
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()

	columns, add := t.Survey.syntax().appender(t)
	var pending int
	var done float64
	flush := func() error {
		pending = 0
		return Emit(columns, func(arrays []arrow.Array) error { return emit(arrays, done) })
	}
	added := func(bytes int) error {
		if pending += bytes; pending < chunkBytes {
			return nil
		}
		return flush()
	}
	chunks := &chunker{from: io.NewSectionReader(file, offset, size), hasRest: i < len(t.Survey.Spans)-1,
		next: chunk{line: span.Line, first: i == 0, noun: lineNoun(t.rules)}}
	err = chunks.each(t.Survey.syntax().cut, func(c *chunk) error {
		done = float64(c.start) / float64(size+1)
		return errors.Join(add(c, added), ctx.Err())
	})
	if err != nil {
		return err
	}
	done = 1
	return flush()
}

// copyOf decodes the text up to the end of the ith span, and returns the file that holds that span.
func (r *Reader) copyOf(i int, scratch func() (*os.File, error)) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.table.Survey
	if r.stream == nil && r.err == nil {
		if r.stream, r.err = openStream(r.local, r.table.rules); r.err == nil {
			_, r.err = io.CopyN(io.Discard, r.stream, s.Spans[0].Start)
		}
	}
	for r.err == nil && len(r.copies) <= i {
		var file *os.File
		if file, r.err = scratch(); r.err == nil {
			span := s.Spans[len(r.copies)]
			_, err := io.CopyN(file, r.stream, span.End-span.Start)
			r.copies, r.err = append(r.copies, file.Name()), errors.Join(err, file.Close())
		}
	}
	if errors.Is(r.err, io.EOF) {
		return "", discover.ErrChanged
	} else if r.err != nil {
		return "", r.err
	}
	return r.copies[i], nil
}
