// Package linefile reads plain text, with a row for each line or each paragraph.
package linefile

import (
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/build"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/chunk"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/scalar"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
)

// Column is the name of the only column.
const Column = "text"

// Dialect says what a row is. It is saved as JSON.
type Dialect struct {
	Paragraphs bool `json:",omitzero"` // a row is the lines between two blank ones
	CRIsText   bool `json:",omitzero"`
}

func isBlank(line string) bool { return strings.Trim(line, " \t\r") == "" }

// Cut returns the length of the whole rows at the start of data.
func (d *Dialect) Cut(data string) (end int) {
	if data = chunk.WholeLines(data, d.CRIsText); !d.Paragraphs {
		return len(data)
	}
	for at := 0; at < len(data); {
		line, length := chunk.FirstLine(data[at:], d.CRIsText)
		if at += length; isBlank(line) {
			end = at
		}
	}
	return end
}

// Watch returns a Watcher of the line ends at which Cut ends a row.
func (d *Dialect) Watch() chunk.Watcher {
	if !d.Paragraphs {
		return chunk.WatchLines(d.CRIsText)
	}
	isBlank, afterCR := true, false
	return func(piece []byte) (mayEnd bool) {
		for _, c := range piece {
			switch {
			case c == '\n' && afterCR: // the line has ended already
			case c == '\n', c == '\r' && !d.CRIsText:
				isBlank, mayEnd = true, mayEnd || isBlank
			case c != ' ' && c != '\t' && c != '\r':
				isBlank = false
			}
			afterCR = c == '\r' && !d.CRIsText
		}
		return mayEnd
	}
}

// each calls fn with every row, and where it starts and ends. A paragraph's lines are joined by LF.
func (d *Dialect) each(data string, fn func(text string, start, end int) error) error {
	for at := 0; at < len(data); {
		start := at
		text, length := chunk.FirstLine(data[at:], d.CRIsText)
		if at += length; d.Paragraphs {
			if isBlank(text) {
				continue
			}
			text, at = d.paragraphAt(data, start)
		}
		if err := fn(text, start, at); err != nil {
			return err
		}
	}
	return nil
}

func (d *Dialect) paragraphAt(data string, at int) (text string, end int) {
	var lines []string
	for {
		line, length := chunk.FirstLine(data[at:], d.CRIsText)
		if isBlank(line) {
			return strings.Join(lines, "\n"), at
		}
		lines, at = append(lines, line), at+length
	}
}

// cellOf returns a cell that is never null, unless the option "null" says so.
func cellOf(text string) scalar.Cell { return scalar.Cell{Text: text, Quoted: true} }

// Count counts the rows of a chunk.
func (d *Dialect) Count(c *chunk.Chunk) (rows int64) {
	_ = d.each(c.Data, func(string, int, int) error { // only this function could fail
		rows++
		return nil
	})
	return rows
}

// Screen returns the rows of a chunk that cannot be read.
func (d *Dialect) Screen(c *chunk.Chunk, r *reading.Rules) (bad []chunk.BadRow, _ error) {
	checker := build.NewChecker(r, false)
	err := d.each(c.Data, func(text string, start, end int) error {
		if err := c.CheckText(start, end); err != nil {
			bad = append(bad, chunk.BadRow{Start: start, End: end, Err: err})
		} else if err := checker.Cell(Column, cellOf(text)); err != nil {
			bad = append(bad, chunk.BadRow{Start: start, End: end, Err: c.Errorf(start, "%w", err)})
		}
		return nil
	})
	return bad, err
}

// Append converts the rows of a chunk, and calls added with the size of each.
func (d *Dialect) Append(c *chunk.Chunk, _ *reading.Rules, row *build.ColumnBuilder, added func(bytes int) error) error {
	column := row.Member(Column)
	return d.each(c.Data, func(text string, start, end int) error {
		if err := column.AppendCell(cellOf(text)); err != nil {
			return c.Errorf(start, "%w", err)
		}
		return added(end - start + 4) // with its offset
	})
}
