package source

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/internal/files"
	"github.com/flightsrv/flightsrv/schema"
)

const (
	textSegmentBytes = 32 << 20
	maxRecordBytes   = 256 << 20
	byteOrderMark    = "\xef\xbb\xbf"
)

// syntax is what differs between CSV and JSON Lines.
type syntax interface {
	// split is a bufio.SplitFunc that finds the end of a record.
	split(data []byte, atEOF bool) (advance int, record []byte, err error)
	// blank reports whether a record holds no row.
	blank(record []byte) bool
	// surveyor returns a function that notes a record's types in row.
	surveyor(row *guess) func(record []byte) error
	// columns picks the file's fields from a guess over all files.
	columns(row *guess) []arrow.Field
	// appender returns a function that adds a record to b.
	appender(b *array.RecordBuilder) func(record []byte) error
}

// textFile is read three times: alone to find where records end, then in parallel spans to
// settle the types, and again to convert.
type textFile struct {
	File
	syntax
	spans []span
}

// span is a run of whole records.
type span struct {
	Start, End     int64
	Line, FirstRow int64
}

func openText(ctx context.Context, f File) (*textFile, error) {
	t := &textFile{File: f, syntax: jsonLines{}}
	rest, err := wholeText(f)
	if err == nil && f.Format != files.JSONLines {
		err = t.readHeader(ctx, &rest)
	}
	if err != nil {
		return nil, err
	}
	open, rows := rest, int64(0)
	err = t.records(ctx, rest, func(_ []byte, after span) error {
		if rows++; after.Start-open.Start >= textSegmentBytes {
			open.End, after.FirstRow = after.Start, rows
			t.spans, open = append(t.spans, open), after
		}
		return nil
	})
	t.spans = append(t.spans, open)
	return t, err
}

func wholeText(f File) (span, error) {
	file, err := os.Open(f.Local)
	if err != nil {
		return span{}, err
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, 1024))
	whole := span{End: f.Size, Line: 1}
	if bytes.HasPrefix(head, []byte(byteOrderMark)) {
		whole.Start = int64(len(byteOrderMark))
	}
	if bytes.IndexByte(head, 0) >= 0 {
		return whole, errors.New("it is not UTF-8 text: it is binary, compressed or UTF-16; save it as plain UTF-8")
	}
	return whole, err
}

// records calls fn with each record that is not blank, and with what is left of s after it.
func (t *textFile) records(ctx context.Context, s span, fn func(record []byte, after span) error) error {
	file, err := os.Open(t.Local)
	if err != nil {
		return err
	}
	defer file.Close()
	scanner := bufio.NewScanner(io.NewSectionReader(file, s.Start, s.End-s.Start))
	scanner.Buffer(make([]byte, min(s.End-s.Start+1, batchBytes)), maxRecordBytes)
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		advance, record, err := t.split(data, atEOF)
		s.Start += int64(advance)
		return advance, record, err
	})
	for n := 0; scanner.Scan(); n++ {
		if n%1024 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		record, line := scanner.Bytes(), s.Line
		s.Line += 1 + int64(bytes.Count(record, []byte("\n")))
		if t.blank(record) {
			continue
		}
		if !utf8.Valid(record) {
			return fmt.Errorf("line %d is not UTF-8; save the file as UTF-8", line)
		}
		if err := fn(record, s); err != nil {
			if bad, ok := errors.AsType[badRecord](err); ok {
				return fmt.Errorf("line %d: %w", line, bad)
			}
			return err
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d: the record is longer than %d MiB; is a quote left open?", s.Line, maxRecordBytes>>20)
	} else if scanner.Err() != nil {
		return fmt.Errorf("line %d: %w", s.Line, scanner.Err())
	}
	return nil
}

// badRecord is a complaint that records gives a line number.
type badRecord struct{ error }

func badRecordf(format string, args ...any) error { return badRecord{fmt.Errorf(format, args...)} }

func (t *textFile) segments(columns *arrow.Schema) []Segment {
	segments := make([]Segment, len(t.spans))
	for i, s := range t.spans {
		segments[i] = Segment{
			Path: t.Path, Schema: columns, FirstRow: s.FirstRow, Size: s.End - s.Start, Memory: 4 * batchBytes,
			Read: func(ctx context.Context, _ Room, emit Emit) error { return t.read(ctx, s, columns, emit) },
		}
	}
	return segments
}

func (t *textFile) read(ctx context.Context, s span, columns *arrow.Schema, emit Emit) error {
	fields, err := schema.FromArrow(columns)
	if err != nil {
		return err
	}
	rowBytes := 0 // what a row takes in the builders, even if its record names no field
	for range schema.All(fields) {
		rowBytes += 4
	}
	builder := array.NewRecordBuilder(memory.DefaultAllocator, columns)
	defer builder.Release()
	add, pending := t.appender(builder), 0
	flush := func(done float64) error {
		batch := builder.NewRecordBatch()
		defer batch.Release()
		pending = 0
		return emit(batch.Columns(), done)
	}
	err = t.records(ctx, s, func(record []byte, after span) error {
		if err := add(record); err != nil {
			return err
		}
		if pending += max(len(record), rowBytes); pending >= batchBytes {
			return flush(float64(after.Start-s.Start) / float64(s.End-s.Start))
		}
		return nil
	})
	if err != nil {
		return err
	}
	return flush(1)
}
