package source

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightsrv/flightsrv/internal/files"
)

// delimited is the syntax of CSV and TSV. encoding/csv will not do: it cannot tell an empty cell
// from an empty quoted string, and it rewrites line ends inside quotes.
type delimited struct {
	delimiter byte
	header    []string
}

type cell struct {
	text   string
	quoted bool
}

// readHeader makes t a delimited file, and takes the header off rest.
func (t *textFile) readHeader(ctx context.Context, rest *span) error {
	// The first pass reads a bare line to choose the delimiter, which the second needs.
	d := &delimited{}
	firstRecord := func(fn func(record string, after span) error) error {
		err := t.records(ctx, *rest, func(record []byte, after span) error {
			if err := fn(string(record), after); err != nil {
				return err
			}
			return io.EOF
		})
		if err == nil {
			return errors.New("it is empty, without even a header")
		} else if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	}
	t.syntax = d
	err := firstRecord(func(line string, _ span) error {
		d.delimiter = chooseDelimiter(line, t.Format)
		return nil
	})
	if err != nil {
		return err
	}
	return firstRecord(func(record string, after span) error {
		*rest = after
		return d.setHeader(record)
	})
}

// chooseDelimiter takes the one that is most common in the header, outside quotes.
func chooseDelimiter(header string, format files.Format) byte {
	if format == files.TSV {
		return '\t'
	}
	var counts [256]int
	quoted := false
	for _, c := range []byte(header) {
		if quoted = quoted != (c == '"'); !quoted {
			counts[c]++
		}
	}
	best := byte(',')
	for _, c := range []byte(";\t|") {
		if counts[c] > counts[best] {
			best = c
		}
	}
	return best
}

func (d *delimited) setHeader(record string) error {
	cells, err := d.cells(nil, record)
	if err != nil {
		return err
	}
	numbers, counting := 0, true // pandas names unnamed columns 0, 1, 2
	named := false
	for i, c := range cells {
		name := strings.TrimSpace(c.text)
		switch {
		case !c.quoted && strings.Contains(name, "\r"):
			return badRecordf("lines end in a bare carriage return; save the file with LF or CRLF line ends")
		case strings.HasPrefix(name, "sep="), name == "" && named && i < len(cells)-1: // a spreadsheet pads a title
			return badRecordf("it looks like a title, not a header; the first line must name every column")
		case name == "":
			name = fmt.Sprintf("column_%d", i+1)
		case numberKind(name) != 0:
			counting = counting && name == strconv.Itoa(numbers)
			numbers++
		}
		d.header, named = append(d.header, name), named || c.text != ""
	}
	if numbers == len(cells) && !counting {
		return badRecordf("it holds only numbers, so the header seems to be missing; add a first line of column names")
	}
	return nil
}

// blank is false in a file of one column, where writers leave an empty line for a null.
func (d *delimited) blank(record []byte) bool {
	return len(d.header) != 1 && len(bytes.TrimLeft(record, " ")) == 0
}

// split ends a record at a line end outside quotes. A quote counts only at the start of a cell.
func (d *delimited) split(data []byte, atEOF bool) (int, []byte, error) {
	end := -1
	for at := 0; d.delimiter != 0; {
		if end < at {
			if end = at + bytes.IndexByte(data[at:], '\n'); end < at {
				end = len(data)
			}
		}
		quote := at + bytes.IndexByte(data[at:end], '"')
		if quote < at {
			if end == len(data) && (!atEOF || end == 0) {
				return 0, nil, nil
			}
			return min(end+1, len(data)), bytes.TrimSuffix(data[:end], []byte("\r")), nil
		}
		if at = quote + 1; quote > 0 && data[quote-1] != d.delimiter {
			continue
		}
		length := quotedLength(data[at:])
		if length < 0 && atEOF {
			return 0, nil, errors.New("a quote is never closed; is the file truncated?")
		} else if length < 0 {
			return 0, nil, nil
		}
		at += length + 1
	}
	return bufio.ScanLines(data, atEOF)
}

// quotedLength returns the index of the quote that closes a cell, or -1.
func quotedLength[T string | []byte](s T) int {
	for i := 0; i < len(s); i++ {
		if s[i] == '"' {
			if i+1 == len(s) || s[i+1] != '"' {
				return i
			}
			i++
		}
	}
	return -1
}

// cells appends the cells of a record that split has passed.
func (d *delimited) cells(dst []cell, record string) ([]cell, error) {
	for more := true; more; {
		var c cell
		end := strings.IndexByte(record, d.delimiter)
		if c.quoted = strings.HasPrefix(record, `"`); c.quoted {
			length := quotedLength(record[1:])
			c.text, record = strings.ReplaceAll(record[1:1+length], `""`, `"`), record[length+2:]
			if end = strings.IndexByte(record, d.delimiter); record != "" && end != 0 {
				return nil, badRecordf(`text follows the closing quote of %.40q; inside quotes, write a quote as ""`, c.text)
			}
		} else if c.text = record; end >= 0 {
			c.text = record[:end]
		}
		dst, more, record = append(dst, c), end >= 0, record[end+1:]
	}
	return dst, nil
}

// eachCell returns a function that passes a record's cells to fn.
func (d *delimited) eachCell(fn func(column int, c cell) error) func([]byte) error {
	var cells []cell
	return func(record []byte) (err error) {
		if cells, err = d.cells(cells[:0], string(record)); err != nil {
			return err
		}
		if len(cells) != len(d.header) {
			return badRecordf("it has %d cells, but the header has %d; the first line must name the columns, and a cell that holds %q must be quoted",
				len(cells), len(d.header), d.delimiter)
		}
		for i, c := range cells {
			if err := fn(i, c); err != nil {
				return err
			}
		}
		return nil
	}
}

func (d *delimited) surveyor(row *guess) func([]byte) error {
	columns := make([]*guess, len(d.header))
	for i, name := range d.header {
		columns[i] = row.member(name)
	}
	return d.eachCell(func(i int, c cell) error {
		if columns[i].Kinds&kindText == 0 {
			columns[i].Kinds |= cellKind(c)
		}
		return nil
	})
}

func (d *delimited) columns(row *guess) []arrow.Field { return row.fields(d.header) }

func (d *delimited) appender(b *array.RecordBuilder) func([]byte) error {
	return d.eachCell(func(i int, c cell) error {
		if !appendCell(b.Field(i), c) {
			return badRecordf("column %q: %.40q does not fit its type, %s", d.header[i], c.text, b.Field(i).Type())
		}
		return nil
	})
}
