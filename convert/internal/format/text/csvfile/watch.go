package csvfile

import (
	"github.com/flightsrv/flightsrv/convert/internal/format/text/chunk"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
)

// Watch returns a Watcher of the line ends at which Cut ends a record.
func (d *Dialect) Watch() chunk.Watcher {
	if d.Quote == reading.NoQuotes {
		return chunk.WatchLines(d.CRIsText)
	}
	const (
		atCell = iota
		inPlain
		inQuotes
		afterBackslash
		afterQuote // which closes the cell, unless it is doubled
	)
	state, hasBackslashes, isPadded := atCell, d.Quote == reading.Backslash, d.Padded && d.Delimiter != ' '
	return func(piece []byte) (mayEnd bool) {
		for _, c := range piece {
			switch {
			case state == inQuotes && c == '"':
				state = afterQuote
			case state == inQuotes && c == '\\' && hasBackslashes:
				state = afterBackslash
			case state == inQuotes, state == afterBackslash, c == '"' && (state == atCell || (state == afterQuote && !hasBackslashes)):
				state = inQuotes
			case c == '\n', c == '\r' && !d.CRIsText:
				state, mayEnd = atCell, true
			case d.isDelimiter(c), state == atCell && c == ' ' && isPadded:
				state = atCell
			default:
				state = inPlain
			}
		}
		return mayEnd
	}
}
