package jsonfile

import (
	"errors"
	"io"
	"strings"
	"unsafe"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/chunk"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/lex"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
)

// walker reads the tokens of a document that need not fit in memory.
type walker struct {
	lex.Lexer
	from      io.Reader
	step      int   // the fewest bytes to read at once
	dropped   int64 // the bytes before Data
	lines     int64 // in those bytes
	atEOF     bool
	readError error
}

func (w *walker) offset() int64 { return w.dropped + int64(w.At) }

// fill drops what has been consumed, and reads more.
func (w *walker) fill() {
	var data strings.Builder
	size := max(w.step, len(w.Data)-w.At)
	data.WriteString(w.Data[w.At:])
	_, err := io.CopyN(&data, w.from, int64(size))
	if w.atEOF = err != nil; !errors.Is(err, io.EOF) {
		w.readError = err
	}
	w.dropped, w.lines = w.offset(), w.lines+int64(strings.Count(w.Data[:w.At], "\n"))
	w.Lexer = lex.Lexer{Data: data.String()}
}

// retry calls read, and again with more data for as long as that may change its result.
func (w *walker) retry(read func()) {
	for w.Err == nil {
		start := w.At
		read()
		if w.atEOF || (w.Err == nil && w.At < len(w.Data)) || (w.Err != nil && strings.Contains(w.Data[w.ErrAt:], "\n")) {
			return
		} else if w.isTooLong(w.Data[start:]) {
			w.Err = nil // it only says that the data has ended
			w.Failf("%w", chunk.ErrLongRecord)
			return
		}
		w.At, w.Err = start, nil
		w.fill()
	}
}

// isTooLong reports whether the token that starts with these bytes has no end within the limit.
func (w *walker) isTooLong(start string) bool {
	if len(start) < chunk.LongRecord || len(start) >= reading.MaxRecordBytes {
		return len(start) >= reading.MaxRecordBytes
	}
	mayEnd := watchToken()
	mayEnd(unsafe.Slice(unsafe.StringData(start), len(start))) // the lexer has found no end there
	return chunk.LookAhead(&w.from).Runs(mayEnd, int64(reading.MaxRecordBytes-len(start)))
}

func (w *walker) peek() (first byte) {
	w.retry(func() { first = w.Peek() })
	return first
}

// more moves to item i of an array or an object, if there is one. It returns the key of an object's member.
func (w *walker) more(i int, of types) (key string, found bool) {
	w.retry(func() {
		if of == array {
			found = w.More(i, ']')
		} else if found = w.More(i, '}'); found {
			key = w.Key()
		}
	})
	return key, found && w.Err == nil
}

func (w *walker) skip() (value string) {
	w.retry(func() { value = w.Skip() })
	return value
}

// mayBeLines reports whether the error is one that a broken first line of JSON Lines would give.
func (w *walker) mayBeLines() bool {
	before, after := strings.TrimLeft(w.Data[:w.ErrAt], space), w.Data[w.ErrAt:]
	isInFirstLine := w.lines == 0 && !strings.Contains(before, "\n")
	return after != "" && (isInFirstLine || (after[0] == '{' && strings.HasSuffix(before, "\n")))
}

func (w *walker) failedInLastLine() bool {
	return w.atEOF && !strings.Contains(strings.TrimRight(w.Data[w.ErrAt:], space), "\n")
}

func (w *walker) err() error {
	if w.readError != nil || w.Err == nil {
		return w.readError
	}
	return fault.Errorf("line %d: %w", 1+w.lines+int64(strings.Count(w.Data[:w.ErrAt], "\n")), w.Err)
}
