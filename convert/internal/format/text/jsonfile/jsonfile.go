// Package jsonfile reads the rows of a JSON file.
package jsonfile

import (
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/build"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/chunk"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/lex"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/stats"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
)

// Dialect says whether the rows are in one array, or follow each other as in JSON Lines.
type Dialect struct{ InArray bool }

// Sniff finds the dialect from the start of a file, and the offset of the rows.
func Sniff(data string) (*Dialect, int) {
	rest, inArray := strings.CutPrefix(strings.TrimLeft(data, " \t\r\n"), "[")
	if !inArray {
		return &Dialect{}, 0
	}
	return &Dialect{InArray: true}, len(data) - len(rest)
}

// Cut returns the length of the whole rows at the start of data.
func (d *Dialect) Cut(data string) int {
	if d.InArray {
		return lastObjectEnd(data)
	}
	// Only between rows does a { follow a } on a later line.
	for end := strings.LastIndexByte(data, '\n'); end >= 0; end = strings.LastIndexByte(data[:end], '\n') {
		before := strings.TrimRight(data[:end], " \t\r\n")
		if before == "" || (strings.HasSuffix(before, "}") && strings.HasPrefix(strings.TrimLeft(data[end:], " \t\r\n"), "{")) {
			return end + 1
		}
		end = len(before)
	}
	return 0
}

func lastObjectEnd(data string) (end int) {
	for i, depth := 0, 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			length := lex.ClosingQuote(data[i+1:], '"')
			if length < 0 {
				return end
			}
			i += length + 1
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				end = i + 1
			}
		}
	}
	return end
}

// each calls read with l at the start of each row.
func (d *Dialect) each(c *chunk.Chunk, l *lex.Lexer, read func() error) error {
	l.Data = c.Data
	for n := 0; l.Err == nil; n++ {
		if d.InArray && c.Last && l.Take(']') {
			_ = l.Finish() // returned below
			break
		}
		if l.AtEnd() && (!d.InArray || !c.Last) {
			break
		}
		if d.InArray && (n > 0 || !c.First) && !l.Take(',') {
			l.Expected("a comma or ]")
		}
		if l.Peek() != '{' {
			l.Expected("a row's object")
			break
		}
		start := l.At
		if err := read(); err != nil {
			return err
		}
		// A truncated line fails only at the start of the next. Report the truncated one.
		if l.Err != nil && !d.InArray && (l.ErrAt >= len(c.Data) || strings.HasSuffix(c.Data[:l.ErrAt], "\n")) {
			l.ErrAt = start
		}
	}
	if l.Err != nil {
		return c.Errorf(l.ErrAt, "%w", l.Err)
	}
	return nil
}

// Scan adds the values of a chunk to row, and counts the rows.
func (d *Dialect) Scan(c *chunk.Chunk, r *reading.Rules, row *stats.ColumnStats) (rows int64, _ error) {
	o := &stats.Observer{Rules: r}
	o.Line = func() int64 { return c.LineAt(o.At) }
	err := d.each(c, &o.Lexer, func() error {
		rows++
		o.Object(row, 0)
		return nil
	})
	return rows, err
}

// Append converts the rows of a chunk, and calls added with the size of each.
func (d *Dialect) Append(c *chunk.Chunk, _ *reading.Rules, row *build.ColumnBuilder, added func(bytes int) error) error {
	var l lex.Lexer
	return d.each(c, &l, func() error {
		start := l.At
		nulls := row.AppendRow(&l)
		if l.Err != nil {
			return nil // each reports it
		}
		return added(l.At - start + 8*nulls)
	})
}
