// Package database writes the result of a query as JSON Lines, which is then converted like any file.
// That keeps the transaction short, and lets the cache recognize a result that it has seen.
package database

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"unicode/utf8"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

var errLongRow = fmt.Errorf("the row is over the limit of %d MiB; select less of it", reading.MaxRecordBytes>>20)

// Dump writes the rows of one result.
type Dump struct {
	// Fields holds the names of the columns, and their dtypes, unless those must be inferred.
	Fields []schema.Field

	out      *bufio.Writer
	progress func(rows int64)
	keys     [][]byte
	line     []byte
	rows     atomic.Int64
}

// NewDump returns a Dump that reports its rows to progress.
func NewDump(out io.Writer, progress func(rows int64)) *Dump {
	return &Dump{out: bufio.NewWriterSize(out, 256<<10), progress: progress}
}

func (d *Dump) begin(fields []schema.Field) error {
	if len(fields) == 0 {
		return fault.Errorf("the query gives no columns; give %s a SELECT", fault.Option("query"))
	}
	names := schema.Names(fields)
	for i, name := range names {
		if slices.Index(names, name) < i {
			return fmt.Errorf("the query gives two columns the name %q; rename one with AS", name)
		}
		d.keys = append(d.keys, append(appendString(nil, name), ':'))
	}
	d.Fields = fields
	return nil
}

// add writes a row. value appends the JSON of each of its columns.
func (d *Dump) add(value func(line []byte, column int) ([]byte, error)) (err error) {
	const progressEvery = 1024
	row := d.rows.Add(1)
	d.line = append(d.line[:0], '{')
	for i, key := range d.keys {
		start := len(d.line) + len(key)
		if d.line, err = value(append(d.line, key...), i); err == nil && !utf8.Valid(d.line[start:]) {
			err = fmt.Errorf("%.40q is not UTF-8; cast it to a binary type", d.line[start:])
		} else if len(d.line) > reading.MaxRecordBytes {
			err = errLongRow
		}
		if err != nil {
			return fmt.Errorf("result row %d: column %q: %w", row, d.Fields[i].Name, err)
		}
		d.line = append(d.line, ',')
	}
	if d.line = append(d.line[:len(d.line)-1], "}\n"...); row%progressEvery == 0 {
		d.progress(progressEvery)
	}
	_, err = d.out.Write(d.line)
	return err
}

// appendString keeps invalid UTF-8, for add to refuse; encoding/json would replace it.
func appendString(line []byte, s string) []byte {
	line = append(line, '"')
	for _, c := range []byte(s) {
		switch {
		case c == '"', c == '\\':
			line = append(line, '\\', c)
		case c < ' ':
			line = fmt.Appendf(line, `\u%04x`, c)
		default:
			line = append(line, c)
		}
	}
	return append(line, '"')
}

func appendBytes(line, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(line, '"'), data), '"')
}
