package text

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/build"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/chunk"
	"github.com/flightsrv/flightsrv/internal/storage"
)

// Reader reads the spans of a table, each once. It is safe for concurrent use.
type Reader struct {
	table *Table
	local string

	// A file that is not seekable is decoded once, into a scratch file for each span.
	mu     sync.Mutex
	stream *chunk.Stream
	copies []string
	err    error
}

// Open takes the path of the table's file. The caller must Close it.
func (t *Table) Open(local string) *Reader { return &Reader{table: t, local: local} }

// Close may be called more than once.
func (r *Reader) Close() {
	if r.stream != nil {
		_ = r.stream.File.Close()
		r.stream = nil
	}
}

// Read emits the rows of span i in batches, each with the fraction of the span that is done.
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

	d, row := t.Survey.dialect(), build.NewRow(t.Schema.Fields(), t.rules, t.Locales)
	var pending int
	var done float64
	flush := func() error {
		pending = 0
		return build.Emit(row.Members(), func(arrays []arrow.Array) error { return emit(arrays, done) })
	}
	added := func(bytes int) error {
		if pending += bytes; pending < chunk.Size {
			return nil
		}
		return flush()
	}
	chunks := &chunk.Cutter{From: io.NewSectionReader(file, offset, size), Partial: i < len(t.Survey.Spans)-1,
		Next: chunk.Chunk{Line: span.Line, First: i == 0, Noun: lineNoun(t.rules)}}
	err = chunks.Each(d.Cut, func(c *chunk.Chunk) error {
		done = float64(c.Start) / float64(size+1)
		return errors.Join(d.Append(c, t.rules, row, added), ctx.Err())
	})
	if err != nil {
		return err
	}
	done = 1
	return flush()
}

// copyOf decodes the text up to the end of span i, and returns the scratch file of that span.
func (r *Reader) copyOf(i int, scratch func() (*os.File, error)) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.table.Survey
	if r.stream == nil && r.err == nil {
		if r.stream, r.err = chunk.Open(r.local, r.table.rules.Encoding); r.err == nil {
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
		return "", storage.ErrChanged
	} else if r.err != nil {
		return "", r.err
	}
	return r.copies[i], nil
}
