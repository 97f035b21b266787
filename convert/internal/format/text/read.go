package text

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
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
	rows  sync.Pool // of empty builders, whose buffers have grown

	// A file that is not seekable is decoded once, into a scratch file for each span.
	mu     sync.Mutex
	stream *stream
	copies []string
	err    error
}

// Open takes the path of the table's file. The caller must Close it.
func (t *Table) Open(local string) *Reader {
	newRow := func() any { return build.NewRow(t.Schema.Fields(), t.rules, t.Locales) }
	return &Reader{table: t, local: local, rows: sync.Pool{New: newRow}}
}

// Close may be called more than once.
func (r *Reader) Close() {
	if r.stream != nil {
		r.stream.Close()
		r.stream = nil
	}
}

// Read emits the rows of span i in batches, each with the fraction of the span that is done.
func (r *Reader) Read(ctx context.Context, i int, scratch func() (*os.File, error), emit func([]arrow.Array, float64) error) (err error) {
	t, path := r.table, r.local
	if t.Survey.Rows == 0 && t.Survey.Skipped > 0 { // its schema is another file's
		return nil
	}
	span := t.Survey.Spans[i]
	fileStart, size := int64(0), span.End-span.Start // fileStart is the offset in the text at which the file starts
	if !t.Survey.Seekable {
		if path, err = r.copyOf(i, scratch); err != nil {
			return err
		}
		defer os.Remove(path)
		fileStart = span.Start
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()

	d, row := t.Survey.dialect(), r.rows.Get().(*build.ColumnBuilder)
	var pending int
	var done float64
	var emitErr error
	flush := func() error {
		pending = 0
		emitErr = build.Emit(row.Members(), func(arrays []arrow.Array) error { return emit(arrays, done) })
		return emitErr
	}
	added := func(bytes int) error {
		if pending += bytes; pending < chunk.Size {
			return nil
		}
		return flush()
	}
	next := chunk.Chunk{Start: span.Start, Line: span.Line, First: i == 0, Noun: t.Survey.lineNoun(t.rules), CRIsText: t.Survey.CRIsText}
	for n, gap := range slices.Concat(span.Gaps, []Gap{{Start: span.End}}) {
		chunks := &chunk.Cutter{From: io.NewSectionReader(file, next.Start-fileStart, gap.Start-next.Start), Next: next,
			Partial: i < len(t.Survey.Spans)-1 || n < len(span.Gaps)}
		err = chunks.Each(d.Cut, func(c *chunk.Chunk) error {
			done = float64(c.Start-span.Start) / float64(size+1)
			err := d.Append(c, t.rules, row, added)
			if err == nil {
				c.Release()
			} else if emitErr == nil {
				err = t.Survey.explain(err, c, t.rules)
			}
			return errors.Join(err, ctx.Err())
		})
		if err != nil {
			return err
		}
		next.Start, next.Line, next.First = gap.End, gap.NextLine, false
	}
	done = 1
	defer r.rows.Put(row)
	return flush()
}

// copyOf decodes the text up to the end of span i, and returns the scratch file of that span.
func (r *Reader) copyOf(i int, scratch func() (*os.File, error)) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.table.Survey
	if r.stream == nil && r.err == nil {
		if r.stream, r.err = s.open(r.local, r.table.rules); r.err == nil {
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
