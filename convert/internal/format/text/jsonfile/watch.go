package jsonfile

import (
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/chunk"
)

// nesting follows the strings and brackets of a text, byte by byte.
type nesting struct {
	depth               int
	inString, isEscaped bool
}

// step reports whether a byte is part of a string, other than one of its quotes.
func (n *nesting) step(c byte) (isText bool) {
	switch {
	case n.isEscaped:
		n.isEscaped = false
		return true
	case c == '"':
		n.inString = !n.inString
	case n.inString:
		n.isEscaped = c == '\\'
		return true
	case c == '{', c == '[':
		n.depth++
	case c == '}', c == ']':
		n.depth--
	}
	return false
}

// Watch returns a Watcher of the places at which Cut ends a row.
func (d *Dialect) Watch() chunk.Watcher {
	if d.InArray {
		var n nesting
		return func(piece []byte) (mayEnd bool) {
			for _, c := range piece {
				mayEnd = (!n.step(c) && c == ',' && n.depth == 0) || mayEnd
			}
			return mayEnd
		}
	} else if d.IsOneRow {
		return func([]byte) bool { return false }
	}
	var before byte // the last that is no space; 0 at first
	var isNewLine bool
	return func(piece []byte) (mayEnd bool) {
		for _, c := range piece {
			switch c {
			case '\n':
				isNewLine, mayEnd = true, mayEnd || before == 0
			case ' ', '\t', '\r':
			default:
				mayEnd = mayEnd || (isNewLine && d.separatesRows(before, c))
				before, isNewLine = c, false
			}
		}
		return mayEnd
	}
}

// watchToken returns a Watcher of the end of what a walker reads at once: a value, a key or a separator.
// It also stops where a broken line may show, so that the lexer can word the error.
func watchToken() chunk.Watcher {
	var n nesting
	var before byte
	return func(piece []byte) (mayEnd bool) {
		for _, c := range piece {
			wasOutside := n.depth <= 0
			if n.step(c) {
				mayEnd = mayEnd || c == '\n'
			} else if c > ' ' {
				isMark := strings.IndexByte(`"{}[],:`, c) >= 0
				mayEnd = mayEnd || (isMark && (wasOutside || n.depth <= 0)) || (c == '{' && before != ',' && before != ':' && before != '[')
				before = c
			}
		}
		return mayEnd
	}
}
