package text

import (
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/discover"
)

func isEmpty(cells []cell) bool {
	return !slices.ContainsFunc(cells, func(c cell) bool { return c != cell{} })
}

func isBlankLine(cells []cell) bool {
	return len(cells) == 1 && !cells[0].quoted && trim(strings.TrimSuffix(cells[0].text, "\x1a")) == "" // DOS ends a file so
}

// rowReader takes the rows of a CSV file. Most are read in place, and for those a column may take a
// number straight from the text. Any row that could be more than a run of cells is cut into cells first.
type rowReader interface {
	// inPlace takes the row at r.at, and reports whether it had a cell for each name.
	inPlace(r *records) (bool, error)
	// cut takes r.cells, which has one for each name.
	cut(r *records) error
}

func (d *dialect) each(c *chunk, rules *reading.Rules, rows rowReader) error {
	columns := len(d.Names)
	isRegular := d.Least == columns && d.Most == columns && !d.Padded && len(rules.Null) == 0 && strings.IndexByte(",;\t|", d.Delimiter) >= 0
	for r := (&records{dialect: d, data: c.data}); r.more(); {
		r.start = r.at
		if first := r.data[r.at]; isRegular && first-'!' < 0x5e && first != d.Delimiter && !strings.HasPrefix(strings.TrimPrefix(r.data[r.at:], `"`), d.Names[0]) {
			if fits, err := rows.inPlace(r); err != nil {
				return err
			} else if fits {
				continue
			}
			r.at = r.start // it fails below
		}
		err := r.next()
		if n := len(r.cells); err == nil && n != columns {
			switch {
			case isBlankLine(r.cells), isEmpty(r.cells) && (n < d.Least || n > d.Most):
				continue // but in a file of one column, that is how a null is written
			case d.Most == columns+1 && n == d.Most && d.Header && !isEmpty(r.cells[columns:]):
				return c.blame(r.start, fault.Errorf("it has %d cells where the header has %d; if that lacks a name, as R's does for row names, give all with %s", n, columns, fault.Option("column_names")))
			case n < d.Least || n > d.Most || !isEmpty(r.cells[min(n, columns):]):
				err = fault.Errorf("it has %d cells where the table has %d; mend it, quote any cell that holds %q, or pass %s or %s", n, columns, d.Delimiter, fault.Option("delimiter"), fault.Option("skip"))
			default:
				r.cells = append(r.cells, make([]cell, max(0, columns-n))...)[:columns]
			}
		}
		if err != nil {
			return d.blameRow(c, r.start, rules, err)
		}
		if err := rows.cut(r); err != nil {
			return err
		}
	}
	return nil
}

// rowScanner notes what the rows of one chunk hold.
type rowScanner struct {
	tally
	chunk   *chunk
	rules   *reading.Rules
	columns []Guess
	start   int // of the row at hand
	typedAt int // the start of the last row with a cell that is not text, or -1
	line    func() int64
}

func (d *dialect) scan(c *chunk, rules *reading.Rules) (tally, error) {
	s := &rowScanner{chunk: c, rules: rules, columns: make([]Guess, len(d.Names)), typedAt: -1}
	s.line = func() int64 { return c.lineAt(s.start) }
	for i, name := range d.Names {
		s.columns[i] = Guess{Name: name, opaque: rules.TypeOf(name).IsBytes() || !rules.Keeps(name)}
		s.row.Members = append(s.row.Members, &s.columns[i])
	}
	if err := d.each(c, rules, s); err != nil {
		return tally{}, err
	}
	if r := (records{dialect: d, data: c.data, at: s.typedAt}); s.typedAt >= 0 && r.next() == nil {
		s.lastTyped, s.ending.LastTyped = &finalRow{r.cells[:min(len(r.cells), len(d.Names))], c.data[:r.start]}, c.lineAt(r.start)
	}
	s.ending.Last = c.lastLine()
	return s.tally, nil
}

func (s *rowScanner) note(g *Guess, c cell, d *dialect) {
	if k := noteCell(g, c, s.rules, s.line); k&typedKinds != 0 {
		s.typedAt = s.start
		g.sum.add(d.amount(c.text, k))
	}
	if c.quoted && d.Delimiter == '\t' && s.joined == 0 && strings.Contains(c.text, "\t") && strings.Contains(c.text, "\n") {
		s.joined = s.line()
	}
}

func (s *rowScanner) inPlace(r *records) (bool, error) {
	data, at, delimiter := r.data, r.at, r.Delimiter
	s.start = at
	for i := range s.columns {
		g := &s.columns[i]
		if p, ok := plainAt(data, at); ok && !g.lacks(p.kind()) && endsCell(data[p.end], delimiter) && (delimiter != ';' || p.kind() != kindMaybePoint) {
			g.sum.add(p.roughly())
			g.Typed, s.typedAt, at = g.Typed+1, s.start, p.end
		} else {
			c, end, err := r.cellAt(at)
			if at = end; err != nil {
				return false, nil
			}
			s.note(g, c, r.dialect)
		}
		if goesOn := at < len(data) && data[at] == delimiter; goesOn != (i < len(s.columns)-1) {
			return false, nil
		}
		at++
	}
	r.endRecord(at - 1)
	s.rows++
	return true, nil
}

func (s *rowScanner) cut(r *records) error {
	if s.start = r.start; isEmpty(r.cells) {
		s.empty++
		return nil
	}
	if r.Header && r.Least > 1 && slices.EqualFunc(r.cells[:r.Least], r.Names[:r.Least], func(c cell, name string) bool { return strings.Trim(trim(c.text), byteOrderMark+`"`) == name }) {
		return s.chunk.blame(r.start, fault.Errorf("it repeats the header; remove it, or pass %s if the first line is a row too", fault.Option("header", false)))
	}
	for i, c := range r.cells {
		s.note(&s.columns[i], c, r.dialect)
	}
	s.rows++
	return nil
}

// rowAppender adds rows that have been scanned to their columns.
type rowAppender struct {
	chunk  *chunk
	rules  *reading.Rules
	values []*Value // nil for a cell that is left out
	added  func(bytes int) error
}

func (d *dialect) appender(t *Table) ([]*Value, appendChunk) {
	columns, values := make([]*Value, len(t.Places)), make([]*Value, len(d.Names))
	for i, place := range t.Places {
		columns[i] = newValue(t.Schema.Field(i).Type, d.Names[place], t.rules, t.Styles[i])
		values[place] = columns[i]
	}
	return columns, func(c *chunk, added func(int) error) error {
		return d.each(c, t.rules, &rowAppender{c, t.rules, values, added})
	}
}

func (a *rowAppender) inPlace(r *records) (bool, error) {
	data, at, delimiter := r.data, r.at, r.Delimiter
	for i, v := range a.values {
		if p, ok := plainAt(data, at); ok && v != nil && endsCell(data[p.end], delimiter) && v.appendPlain(p) {
			at = p.end
		} else {
			c, end, err := r.cellAt(at)
			if at = end; err == nil && v != nil {
				err = v.appendCell(c)
			}
			if err != nil {
				return false, r.blameRow(a.chunk, r.start, a.rules, err)
			}
		}
		if goesOn := at < len(data) && data[at] == delimiter; goesOn != (i < len(a.values)-1) {
			return false, discover.ErrChanged
		}
		at++
	}
	r.endRecord(at - 1)
	return true, a.added(r.at - r.start)
}

func (a *rowAppender) cut(r *records) error {
	if r.SkipEmpty && isEmpty(r.cells) {
		return nil
	}
	for i, v := range a.values {
		if v == nil {
			continue
		}
		if err := v.appendCell(r.cells[i]); err != nil {
			return r.blameRow(a.chunk, r.start, a.rules, err)
		}
	}
	return a.added(max(r.at-r.start, 4*len(a.values))) // a short row is filled with nulls
}
