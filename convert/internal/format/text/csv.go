package text

import (
	"fmt"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// dialect is the syntax of one CSV or TSV file. encoding/csv will not do: it cannot tell an empty
// cell from an empty quoted string, and it rewrites line ends inside quotes.
type dialect struct {
	Delimiter byte
	Quote     string
	Padded    bool     `json:",omitzero"` // spaces follow each delimiter; if that is a space, a run of them separates two cells
	Header    bool     `json:",omitzero"`
	Names     []string // of the columns
	Least     int      // cells in a row
	Most      int      // those beyond the names are empty
	SkipEmpty bool     `json:",omitzero"` // a row of empty cells is a blank line
}

// quoteError may go away under another way of quoting.
type quoteError struct{ error }

func (e quoteError) Unwrap() error { return e.error }

// closingQuote returns the index of the quote that ends a cell, or -1, and whether any is escaped before it.
func closingQuote(s string, backslash bool) (at int, escaped bool) {
	for from := 0; ; from, escaped = at+1, true {
		if at = from + strings.IndexByte(s[from:], '"'); at < from {
			return -1, false
		}
		if backslash && !isEscaped(s, at) {
			return at, strings.Contains(s[:at], `\`)
		} else if !backslash {
			if at++; at == len(s) || s[at] != '"' {
				return at - 1, escaped
			}
		}
	}
}

// isEscaped reports whether an odd number of backslashes stands before s[i].
func isEscaped(s string, i int) bool { return (i-len(strings.TrimRight(s[:i], `\`)))%2 == 1 }

var unescapeBackslashes = strings.NewReplacer(`\"`, `"`, `\\`, `\`)

// cut returns where the last line end outside quotes is. A quote counts only at the start of a cell.
func (d *dialect) cut(data string) (end int) {
	data = strings.TrimSuffix(data, "\r") // a line feed may follow
	for at := 0; ; {
		quote := at + strings.IndexByte(data[at:], '"')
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
		if at = quote + 1; d.Padded && d.Delimiter != ' ' {
			before = strings.TrimRight(before, " ")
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

func (r *records) next() error {
	r.start, r.cells = r.at, r.cells[:0]
	for i := r.at; len(r.cells) <= schema.MaxColumns; i++ {
		c, end, err := r.cellAt(i)
		if err != nil {
			return err
		}
		if r.cells, i = append(r.cells, c), end; i == len(r.data) || r.data[i] != r.Delimiter {
			if r.Padded && r.Delimiter == ' ' && c == (cell{}) && len(r.cells) > 1 { // the line ends in spaces
				r.cells = r.cells[:len(r.cells)-1]
			}
			r.endRecord(i)
			return nil
		}
	}
	return fmt.Errorf("it has over %d cells, which is the limit; write the values as arrays", schema.MaxColumns)
}

// endRecord takes where the last cell ends.
func (r *records) endRecord(i int) {
	if strings.HasPrefix(r.data[i:], "\r\n") {
		i++
	}
	r.at = min(i+1, len(r.data))
}

func endsCell(c, delimiter byte) bool { return c == delimiter || c == '\n' || c == '\r' }

// cellAt returns the cell that starts at i, and where it ends.
func (r *records) cellAt(i int) (cell, int, error) {
	data, delimiter := r.data, r.Delimiter
	for r.Padded && i < len(data) && data[i] == ' ' {
		i++
	}
	if i < len(data) && data[i] == '"' && r.Quote != reading.NoQuotes {
		return r.quoted(i)
	}
	from := i
	for i < len(data) && !endsCell(data[i], delimiter) {
		i++
	}
	return cell{text: data[from:i]}, i, nil
}

// quoted returns the cell that starts at i, and where it ends.
func (r *records) quoted(i int) (cell, int, error) {
	rest := r.data[i+1:]
	length, escaped := closingQuote(rest, r.Quote == reading.Backslash)
	if length < 0 {
		return cell{}, 0, quoteError{fault.Errorf("a quote is never closed; if the file is whole and quotes are plain text in it, pass %s", fault.Option("quote", reading.NoQuotes))}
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
	if end < len(r.data) && !endsCell(r.data[end], r.Delimiter) {
		return c, 0, quoteError{fault.Errorf(`text follows the closing quote of %.40q; inside quotes, write a quote as "", or pass %s or %s`,
			c.text, fault.Option("quote", reading.Backslash), fault.Option("quote", reading.NoQuotes))}
	}
	return c, end, nil
}
