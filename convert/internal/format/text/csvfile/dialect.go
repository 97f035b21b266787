// Package csvfile finds the dialect of a CSV or TSV file, and reads its rows.
//
// It does not use encoding/csv, which cannot tell an empty cell from "", and rewrites line ends inside quotes.
package csvfile

import (
	"fmt"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/chunk"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/lex"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/scalar"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/word"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// Dialect is how one file writes its table. It is saved as JSON.
type Dialect struct {
	Delimiter byte
	Doubled   bool `json:",omitzero"` // the delimiter is written twice, as in ::
	CRIsText  bool `json:",omitzero"`
	Quote     string
	Padded    bool     `json:",omitzero"` // any spaces after a delimiter are part of it; if that is a space, tabs count as spaces
	Header    bool     `json:",omitzero"`
	Names     []string // of the columns
	MinCells  int      `json:"Least"`
	MaxCells  int      `json:"Most"`      // the cells beyond the names must be empty
	SkipEmpty bool     `json:",omitzero"` // a row of empty cells counts as a blank line
}

// isAligned reports whether any run of spaces and tabs separates the cells.
func (d *Dialect) isAligned() bool { return d.Padded && d.Delimiter == ' ' }

func (d *Dialect) isDelimiter(c byte) bool { return c == d.Delimiter || (c == '\t' && d.isAligned()) }

// QuoteError is an error that another way of quoting may avoid.
type QuoteError struct {
	error
	opening, closing int // the offsets of the cell's quotes; closing is -1 if there is none
}

func (e QuoteError) Unwrap() error { return e.error }

// closingQuote returns the index of the quote that ends a cell, or -1, and whether the cell has escapes.
func (d *Dialect) closingQuote(s string) (at int, escaped bool) {
	if d.Quote == reading.Backslash {
		at = lex.ClosingQuote(s, '"')
		return at, at > 0 && strings.Contains(s[:at], `\`)
	}
	for from := 0; ; from, escaped = at+2, true {
		if at = from + strings.IndexByte(s[from:], '"'); at < from {
			return -1, false
		} else if at+1 == len(s) || s[at+1] != '"' {
			return at, escaped
		}
	}
}

// Cut returns the length of the whole records at the start of data. A quote counts only at the start of a cell.
func (d *Dialect) Cut(data string) int {
	data = strings.TrimRight(data, "\r") // a line feed may follow
	var from, to int                     // the last unquoted text that has a line end
	for at := 0; at < len(data); {
		quote := at + strings.IndexByte(data[at:], '"')
		if quote < at || d.Quote == reading.NoQuotes {
			quote = len(data)
		}
		if text := data[at:quote]; strings.IndexByte(text, '\n') >= 0 || (!d.CRIsText && strings.IndexByte(text, '\r') >= 0) {
			from, to = at, quote
		}
		if at = quote + 1; quote < len(data) && d.opensCell(data, quote) {
			length, _ := d.closingQuote(data[at:])
			if length < 0 {
				break
			}
			at += length + 1
		}
	}
	for to > from && data[to-1] != '\n' && (data[to-1] != '\r' || d.CRIsText) {
		to--
	}
	return to
}

// opensCell reports whether the quote at an offset stands at the start of a cell.
func (d *Dialect) opensCell(data string, quote int) bool {
	i := quote - 1
	for d.Padded && d.Delimiter != ' ' && i >= 0 && data[i] == ' ' {
		i--
	}
	return i < 0 || d.isDelimiter(data[i]) || data[i] == '\n' || (data[i] == '\r' && !d.CRIsText)
}

// isPlainEnd is the fast path of endsCell, for a delimiter that is not doubled.
func isPlainEnd(c, delimiter byte) bool { return c == delimiter || c == '\n' }

// records splits text into records, and those into cells.
type records struct {
	*Dialect
	data      string
	start, at int // of the current record, and of the next
	cells     []scalar.Cell
}

func (r *records) more() bool { return r.at < len(r.data) }

// endsCell reports whether a delimiter or a line end starts at i.
func (r *records) endsCell(i int) bool {
	if c := r.data[i]; r.isDelimiter(c) {
		return !r.Doubled || (i+1 < len(r.data) && r.data[i+1] == c)
	}
	return chunk.LineEndLength(r.data[i:], r.CRIsText) > 0
}

// endsShort is a faster endsCell for the end of a scalar.Short, which more bytes follow. It misses CR CR LF.
func (r *records) endsShort(i int) bool {
	c := r.data[i]
	return isPlainEnd(c, r.Delimiter) || (c == '\r' && (!r.CRIsText || r.data[i+1] == '\n'))
}

func (r *records) hasDelimiterAt(i int) bool { return i < len(r.data) && r.data[i] == r.Delimiter }

func (r *records) next() error {
	r.start, r.cells = r.at, r.cells[:0]
	for i := r.at; len(r.cells) <= schema.MaxColumns; i++ {
		c, end, err := r.cellAt(i)
		if err != nil {
			return err
		}
		if r.cells, i = append(r.cells, c), end; i == len(r.data) || !r.isDelimiter(r.data[i]) {
			if r.isAligned() && c.IsEmpty() && len(r.cells) > 1 { // the line ends in spaces
				r.cells = r.cells[:len(r.cells)-1]
			}
			r.endRecord(i)
			return nil
		} else if r.Doubled {
			i++
		}
	}
	return fmt.Errorf("it has over %d cells, which is the limit; write the values as arrays", schema.MaxColumns)
}

// endRecord moves past the line end at i.
func (r *records) endRecord(i int) {
	if r.at = min(i+1, len(r.data)); i < len(r.data) && r.data[i] == '\r' {
		r.at = i + chunk.LineEndLength(r.data[i:], r.CRIsText)
	}
}

// cellAt returns the cell that starts at i, and where it ends.
func (r *records) cellAt(i int) (scalar.Cell, int, error) {
	data, delimiter := r.data, r.Delimiter
	for r.Padded && i < len(data) && (data[i] == ' ' || (data[i] == '\t' && r.isAligned())) {
		i++
	}
	if i < len(data) && data[i] == '"' && r.Quote != reading.NoQuotes {
		return r.quotedCellAt(i)
	}
	from := i
	if r.isAligned() {
		for i < len(data) && !r.endsCell(i) {
			i++
		}
		return scalar.Cell{Text: data[from:i]}, i, nil
	}
	for ; ; i++ {
		if i = nextBreak(data, i, delimiter); i == len(data) || (isPlainEnd(data[i], delimiter) && !r.Doubled) || r.endsCell(i) {
			return scalar.Cell{Text: data[from:i]}, i, nil
		}
	}
}

// nextBreak returns the offset of the first delimiter, LF or CR from i on, or the length of data.
func nextBreak(data string, i int, delimiter byte) int {
	for ; i+8 <= len(data); i += 8 {
		w := word.At(data, i)
		if found := w.Equal(delimiter) | w.Equal('\n') | w.Equal('\r'); found != 0 {
			return i + found.First()
		}
	}
	for i < len(data) && !isPlainEnd(data[i], delimiter) && data[i] != '\r' {
		i++
	}
	return i
}

var unescapeBackslashes = strings.NewReplacer(`\"`, `"`, `\\`, `\`)

func (r *records) quotedCellAt(i int) (c scalar.Cell, end int, _ error) {
	rest := r.data[i+1:]
	length, escaped := r.closingQuote(rest)
	if length < 0 {
		return c, 0, QuoteError{fault.Errorf("a quote is never closed; if the file is whole and quotes are plain text in it, pass %s", fault.Option("quote", "none")), i, -1}
	}
	c.Text, c.Quoted, end = rest[:length], true, i+length+2
	if escaped && r.Quote == reading.Backslash {
		c.Text = unescapeBackslashes.Replace(c.Text)
	} else if escaped {
		c.Text = undoubleQuotes(c.Text)
	}
	for end < len(r.data) && r.data[end] == ' ' && r.Delimiter != ' ' {
		end++
	}
	if end < len(r.data) && !r.endsCell(end) {
		return c, 0, QuoteError{fault.Errorf(`text follows the closing quote of %.40q; inside quotes, write a quote as "", or pass %s`, c.Text, either("quote", "backslash", "none")), i, i + 1 + length}
	}
	return c, end, nil
}

// undoubleQuotes is a faster strings.ReplaceAll, for text whose quotes are all doubled.
func undoubleQuotes(s string) string {
	var text strings.Builder
	text.Grow(len(s))
	for at := strings.IndexByte(s, '"'); at >= 0; at = strings.IndexByte(s, '"') {
		text.WriteString(s[:at+1])
		s = s[at+2:]
	}
	text.WriteString(s)
	return text.String()
}

func either(option string, a, b any) fault.Text {
	return fault.Textf("%s or %s", fault.Option(option, a), fault.Option(option, b))
}
