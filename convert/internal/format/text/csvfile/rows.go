package csvfile

import (
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/build"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/chunk"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/kind"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/scalar"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/stats"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage"
)

func allEmpty(cells []scalar.Cell) bool {
	return !slices.ContainsFunc(cells, func(c scalar.Cell) bool { return !c.IsEmpty() })
}

func isBlankLine(cells []scalar.Cell) bool {
	return len(cells) == 1 && !cells[0].Quoted && scalar.Trim(strings.TrimSuffix(cells[0].Text, "\x1a")) == "" // DOS ends a file with 1A
}

// rowReader goes through the rows of a chunk.
type rowReader struct {
	records
	chunk *chunk.Chunk
	rules *reading.Rules
}

// each calls one of two functions for each row. fast parses an ordinary row at r.at, and reports whether it
// had one cell for each name. Any other row is split into r.cells, one for each name, before slow is called.
func (r *rowReader) each(fast func() (bool, error), slow func() error) error {
	n := len(r.Names)
	isRegular := r.MinCells == n && r.MaxCells == n && !r.Padded && !r.Doubled && len(r.rules.Null) == 0 && strings.IndexByte(",;\t|", r.Delimiter) >= 0
	for r.data = r.chunk.Data; r.more(); {
		r.start = r.at
		// An ordinary row starts with visible ASCII, so it is not blank, and does not start as the header does.
		if first := r.data[r.at]; isRegular && first-'!' < 0x5e && first != r.Delimiter && !strings.HasPrefix(strings.TrimPrefix(r.data[r.at:], `"`), r.Names[0]) {
			if fits, err := fast(); err != nil {
				return err
			} else if fits {
				continue
			}
		}
		if err := r.next(); err != nil {
			return r.rowError(err)
		}
		if isRow, err := r.fitCells(); err != nil {
			return err
		} else if !isRow {
			continue
		}
		if err := slow(); err != nil {
			return err
		}
	}
	return nil
}

// fits reports whether a record has a cell for each name, and no other values.
func (d *Dialect) fits(cells []scalar.Cell) bool {
	return d.MinCells <= len(cells) && len(cells) <= d.MaxCells && allEmpty(cells[min(len(cells), len(d.Names)):])
}

// fitCells leaves one cell for each name. It returns false for a blank line.
func (r *rowReader) fitCells() (isRow bool, _ error) {
	n, cells := len(r.Names), len(r.cells)
	if cells == n { // so in a file of one column, a blank line is a null
		return true, nil
	}
	inRange := r.MinCells <= cells && cells <= r.MaxCells
	switch {
	case isBlankLine(r.cells), allEmpty(r.cells) && !inRange:
		return false, nil
	case r.Header && cells == n+1 && cells == r.MaxCells && !r.fits(r.cells):
		return false, r.chunk.Errorf(r.start, "it has %d cells where the header has %d; if that lacks a name, as R's does for row names, give all with %s",
			cells, n, fault.Option("column_names"))
	case !r.fits(r.cells):
		return false, r.rowError(fault.Errorf("the table has %d columns, but this row has %d; mend it, quote any cell that holds %q, or pass %s or %s",
			n, cells, r.Delimiter, fault.Option("delimiter"), fault.Option("skip")))
	}
	r.cells = append(r.cells, make([]scalar.Cell, max(0, n-cells))...)[:n]
	return true, nil
}

// rowError adds the line to an error, and a remedy if the row may belong to the header or a footer.
func (r *rowReader) rowError(err error) error {
	var advice fault.Text
	if c := r.chunk; c.First && r.start == 0 && r.Header {
		advice = fault.Textf("; if the line belongs to the header, pass %s", fault.Option("skip_after_header", r.rules.SkipAfterHeader+1))
	} else if c.Last {
		advice = FooterAdvice(r.rules, c.LineAt(r.start), lastLine(c))
	}
	return r.chunk.Errorf(r.start, "%w%s", err, advice)
}

type scanner struct {
	rowReader
	*Findings
	observer stats.Observer
	columns  []stats.ColumnStats
	rows     int64
	typedAt  int // the start of the last row with a typed cell, or -1
}

// Scan adds the values of a chunk to row, fills in found, and counts the rows that are not empty.
func (d *Dialect) Scan(c *chunk.Chunk, r *reading.Rules, row *stats.ColumnStats, found *Findings) (int64, error) {
	s := &scanner{rowReader: rowReader{records{Dialect: d}, c, r}, Findings: found, typedAt: -1}
	s.observer = stats.Observer{Rules: r, Line: func() int64 { return c.LineAt(s.start) }}
	s.columns, s.sums = make([]stats.ColumnStats, len(d.Names)), make([]sum, len(d.Names))
	for i, name := range d.Names {
		s.columns[i] = stats.ColumnStats{Name: name, Opaque: r.TypeOf(name).IsBytes() || !r.Keeps(name)}
		row.Members = append(row.Members, &s.columns[i])
	}
	if err := s.each(s.fast, s.slow); err != nil {
		return 0, err
	}
	if s.at = s.typedAt; s.at >= 0 && s.next() == nil {
		s.setLastTyped(s.cells[:min(len(s.cells), len(d.Names))], c.Data[:s.start])
		s.Ending.LastTyped = c.LineAt(s.start)
	}
	s.Ending.Last = lastLine(c)
	return s.rows, nil
}

func (s *scanner) observe(column int, c scalar.Cell) {
	if k := s.observer.Cell(&s.columns[column], c); k.Has(kind.Typed) {
		s.typedAt = s.start
		s.sums[column].add(s.approximateValue(c.Text, k))
	}
	if c.Quoted && s.Delimiter == '\t' && s.SuspectQuote == 0 && strings.Contains(c.Text, "\t") && strings.Contains(c.Text, "\n") {
		s.SuspectQuote = s.chunk.LineAt(s.start)
	} else if s.Quote == reading.NoQuotes && strings.HasPrefix(c.Text, `"`) {
		if end, _ := s.closingQuote(c.Text[1:]); end >= 0 && end == len(c.Text)-2 {
			s.wellQuoted++
		} else {
			s.badlyQuoted++
		}
	}
}

func (s *scanner) fast() (bool, error) {
	for i, at := 0, s.at; ; i, at = i+1, at+1 {
		column := &s.columns[i]
		if column.Kinds.Has(kind.Numbers) {
			n, ok := scalar.ShortAt(s.data, at)
			if k := n.Kind(); ok && k.Only(column.Kinds) && (k != kind.MaybePoint || s.Delimiter != ';') && s.endsShort(n.End) {
				s.sums[i].add(n.Approximate())
				column.Typed++
				if s.typedAt, at = s.start, n.End; i+1 < len(s.columns) && s.data[at] == s.Delimiter {
					continue
				}
				return s.endRow(i, at), nil
			}
		}
		c, end, err := s.cellAt(at)
		if at = end; err != nil {
			return false, nil // each finds the error again
		}
		if s.observe(i, c); i+1 == len(s.columns) || !s.hasDelimiterAt(at) {
			return s.endRow(i, at), nil
		}
	}
}

// endRow counts the row, if it rightly ends at an offset after the cell of a column.
func (s *scanner) endRow(column, at int) bool {
	if column+1 < len(s.columns) || s.hasDelimiterAt(at) {
		return false
	}
	s.endRecord(at)
	s.rows++
	return true
}

func (s *scanner) slow() error {
	if allEmpty(s.cells) {
		s.EmptyRows++
		return nil
	}
	isName := func(c scalar.Cell, name string) bool { return strings.Trim(scalar.Trim(c.Text), chunk.BOM+`"`) == name }
	if n := s.MinCells; s.Header && n > 1 && slices.EqualFunc(s.cells[:n], s.Names[:n], isName) {
		return s.chunk.Errorf(s.start, "it repeats the header; remove it, or pass %s if the first line is a row too", fault.Option("header", false))
	}
	for i, c := range s.cells {
		s.observe(i, c)
	}
	s.rows++
	return nil
}

type appender struct {
	rowReader
	columns []*build.ColumnBuilder // nil for one that is left out
	added   func(bytes int) error
}

// Append converts the rows of a chunk that has been scanned, and calls added with the size of each.
func (d *Dialect) Append(c *chunk.Chunk, r *reading.Rules, row *build.ColumnBuilder, added func(bytes int) error) error {
	a := &appender{rowReader: rowReader{records{Dialect: d}, c, r}, added: added}
	for _, name := range d.Names {
		a.columns = append(a.columns, row.Member(name))
	}
	return a.each(a.fast, a.slow)
}

func (a *appender) fast() (bool, error) {
	for i, at := 0, a.at; ; i, at = i+1, at+1 {
		column := a.columns[i]
		var n scalar.Short
		isShort := column != nil && column.TakesShorts()
		if isShort {
			n, isShort = scalar.ShortAt(a.data, at)
		}
		if isShort && a.endsShort(n.End) && column.AppendShort(n) {
			at = n.End
		} else {
			c, end, err := a.cellAt(at)
			if at = end; err == nil && column != nil {
				err = column.AppendCell(c)
			}
			if err != nil {
				return false, a.rowError(err)
			}
		}
		if hasMore := a.hasDelimiterAt(at); hasMore != (i+1 < len(a.columns)) {
			return false, storage.ErrChanged
		} else if !hasMore {
			a.endRecord(at)
			return true, a.added(a.at - a.start)
		}
	}
}

func (a *appender) slow() error {
	if a.SkipEmpty && allEmpty(a.cells) {
		return nil
	}
	for i, column := range a.columns {
		if column == nil {
			continue
		}
		if err := column.AppendCell(a.cells[i]); err != nil {
			return a.rowError(err)
		}
	}
	return a.added(max(a.at-a.start, 4*len(a.columns))) // a short row is filled with nulls
}
