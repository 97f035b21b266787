package text

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/schema"
)

// dialect is the syntax of one CSV or TSV file. encoding/csv will not do: it cannot tell an empty
// cell from an empty quoted string, and it rewrites line ends inside quotes.
type dialect struct {
	Delimiter byte
	Quote     string
	Padded    bool     `json:",omitzero"` // spaces follow each delimiter
	Header    bool     `json:",omitzero"`
	Names     []string // of the columns
	Least     int      // cells in a row
	Most      int      // those beyond the names are empty
	SkipEmpty bool     `json:",omitzero"` // a row of empty cells is a blank line
}

// quoteError may go away under another way of quoting.
type quoteError struct{ error }

// closingQuote returns the index of the quote that ends a cell, or -1, and whether any is escaped before it.
func closingQuote[T string | []byte](s T, backslash bool) (at int, escaped bool) {
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '"' && (backslash || i+1 == len(s) || s[i+1] != '"'):
			return i, escaped
		case c == '"', c == '\\' && backslash:
			escaped = true
			i++
		}
	}
	return -1, false
}

var unescapeBackslashes = strings.NewReplacer(`\"`, `"`, `\\`, `\`)

// cut returns where the last line end outside quotes is. A quote counts only at the start of a cell.
func (d *dialect) cut(data []byte) (end int) {
	data = bytes.TrimSuffix(data, []byte("\r")) // a line feed may follow
	for at := 0; ; {
		quote := at + bytes.IndexByte(data[at:], '"')
		if quote < at || d.Quote == reading.NoQuotes {
			quote = len(data)
		}
		for i := quote - 1; i >= at && end <= i; i-- {
			if data[i] == '\n' || data[i] == '\r' {
				end = i + 1
			}
		}
		if quote == len(data) {
			return end
		}
		before := data[:quote]
		if at = quote + 1; d.Padded {
			before = bytes.TrimRight(before, " ")
		}
		if n := len(before); n == 0 || before[n-1] == d.Delimiter || before[n-1] == '\n' || before[n-1] == '\r' {
			length, _ := closingQuote(data[at:], d.Quote == reading.Backslash)
			if length < 0 {
				return end
			}
			at += length + 1
		}
	}
}

// records cuts text into records, and those into cells.
type records struct {
	*dialect
	data      string
	start, at int // of the latest record, and of the next
	cells     []cell
}

func (r *records) more() bool { return r.at < len(r.data) }

func (r *records) next() (err error) {
	data, i, delimiter, quotes := r.data, r.at, r.Delimiter, r.Quote != reading.NoQuotes
	r.start, r.cells = i, r.cells[:0]
	for ; ; i++ {
		for r.Padded && i < len(data) && data[i] == ' ' {
			i++
		}
		var c cell
		if from := i; i < len(data) && data[i] == '"' && quotes {
			if c, i, err = r.quoted(i); err != nil {
				return err
			}
		} else {
			for i < len(data) && data[i] != delimiter && (data[i] > '\r' || (data[i] != '\n' && data[i] != '\r')) {
				i++
			}
			c.text = data[from:i]
		}
		if r.cells = append(r.cells, c); i == len(data) || data[i] != delimiter {
			break
		} else if len(r.cells) > schema.MaxColumns {
			return fmt.Errorf("it has over %d cells, which is the limit; write the values as arrays", schema.MaxColumns)
		}
	}
	if strings.HasPrefix(data[i:], "\r\n") {
		i++
	}
	r.at = min(i+1, len(data))
	return nil
}

// quoted returns the cell that starts at i, and where it ends.
func (r *records) quoted(i int) (cell, int, error) {
	rest := r.data[i+1:]
	length, escaped := closingQuote(rest, r.Quote == reading.Backslash)
	if length < 0 {
		return cell{}, 0, quoteError{fmt.Errorf("a quote is never closed; if the file is whole and quotes are plain text in it, pass --quote none")}
	}
	c, end := cell{rest[:length], true}, i+length+2
	if escaped && r.Quote == reading.Backslash {
		c.text = unescapeBackslashes.Replace(c.text)
	} else if escaped {
		c.text = strings.ReplaceAll(c.text, `""`, `"`)
	}
	for end < len(r.data) && r.data[end] == ' ' && r.Delimiter != ' ' {
		end++
	}
	if end < len(r.data) && r.data[end] != r.Delimiter && r.data[end] != '\n' && r.data[end] != '\r' {
		return c, 0, quoteError{fmt.Errorf(`text follows the closing quote of %.40q; inside quotes, write a quote as "", or pass --quote backslash or none`, c.text)}
	}
	return c, end, nil
}

func isEmpty(cells []cell) bool {
	return !slices.ContainsFunc(cells, func(c cell) bool { return c != cell{} })
}

func isBlankLine(cells []cell) bool {
	return len(cells) == 1 && !cells[0].quoted && trim(strings.TrimSuffix(cells[0].text, "\x1a")) == "" // DOS ends a file so
}

// each calls fn with the rows of a chunk. Each has a cell for every name.
func (d *dialect) each(c *chunk, fn func(r *records) error) error {
	for r := (&records{dialect: d, data: c.data}); r.more(); {
		err := r.next()
		if n, columns := len(r.cells), len(d.Names); err == nil && n != columns {
			switch {
			case isBlankLine(r.cells), isEmpty(r.cells) && (n < d.Least || n > d.Most):
				continue // but in a file of one column, that is how a null is written
			case n < d.Least || n > d.Most || !isEmpty(r.cells[min(n, columns):]):
				err = fmt.Errorf("it has %d cells where the table has %d; mend it, quote any cell that holds %q, or pass --delimiter or --skip", n, columns, d.Delimiter)
			default:
				r.cells = append(r.cells, make([]cell, max(0, columns-n))...)[:columns]
			}
		}
		if err != nil {
			return c.blame(r.start, err)
		}
		if err := fn(r); err != nil {
			return err
		}
	}
	return nil
}

func (d *dialect) scan(c *chunk, rules *reading.Rules) (t tally, _ error) {
	columns := make([]Guess, len(d.Names))
	for i, name := range d.Names {
		columns[i] = Guess{Name: name, opaque: rules.TypeOf(name).IsBytes() || !rules.Keeps(name)}
		t.row.Members = append(t.row.Members, &columns[i])
	}
	var start int
	line := func() int64 { return c.lineAt(start) }
	err := d.each(c, func(r *records) error {
		if start = r.start; isEmpty(r.cells) {
			t.empty++
			return nil
		}
		if d.Header && d.Least > 1 && slices.EqualFunc(r.cells[:d.Least], d.Names[:d.Least], func(c cell, name string) bool { return trim(c.text) == name }) {
			return c.blame(start, fmt.Errorf("it repeats the header; remove it, or pass --header no if the first line is a row too"))
		}
		for i, c := range r.cells {
			noteCell(&columns[i], c, rules, line)
		}
		t.rows++
		return nil
	})
	return t, err
}

func (d *dialect) appender(b *array.RecordBuilder, t *Table) func(c *chunk, added func(bytes int) error) error {
	values := make([]*Value, len(t.Places))
	for i, place := range t.Places {
		values[i] = newValue(b.Field(i), d.Names[place], t.rules, t.Styles[i])
	}
	return func(c *chunk, added func(int) error) error {
		return d.each(c, func(r *records) error {
			if d.SkipEmpty && isEmpty(r.cells) {
				return nil
			}
			for i, v := range values {
				if err := v.appendCell(r.cells[t.Places[i]]); err != nil {
					return c.blame(r.start, err)
				}
			}
			return added(r.at - r.start)
		})
	}
}
