// Package lex reads the tokens of JSON, including NaN and Infinity, and of the arrays in CSV cells.
package lex

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/kind"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/scalar"
	"github.com/flightsrv/flightsrv/internal/fault"
)

// Lexer keeps its first error, and from then on acts as if the data had ended.
type Lexer struct {
	Data   string
	At     int
	Python bool // read arrays as Python and NumPy print them
	Elided bool // such an array had ... in it
	Err    error
	ErrAt  int
}

// Failf sets the error, unless there is one.
func (l *Lexer) Failf(format string, args ...any) {
	if l.Err == nil {
		l.Err, l.ErrAt, l.At = fault.Errorf(format, args...), l.At, len(l.Data)
	}
}

// Expected fails with a syntax error.
func (l *Lexer) Expected(what string) {
	if l.At >= len(l.Data) {
		l.Failf("the JSON ends where %s should follow; is the file truncated?", what)
		return
	}
	found, _, _ := strings.Cut(l.Data[l.At:], "\n")
	l.Failf("it is not valid JSON: %.30q stands where %s should", found, what)
}

func isSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\n' || c == '\r' || c == '\t') }

// Peek skips white space and returns the next byte, or 0 at the end.
func (l *Lexer) Peek() byte {
	for ; l.At < len(l.Data); l.At++ {
		if c := l.Data[l.At]; !isSpace(c) {
			return c
		}
	}
	return 0
}

// Take consumes c if it comes next.
func (l *Lexer) Take(c byte) bool {
	found := l.Peek() == c
	if found {
		l.At++
	}
	return found
}

// AtEnd reports whether only white space is left.
func (l *Lexer) AtEnd() bool { return l.Peek() == 0 && l.At == len(l.Data) }

// Finish expects the end, and returns Err.
func (l *Lexer) Finish() error {
	if !l.AtEnd() {
		l.Expected("the end")
	}
	return l.Err
}

// More moves to item i of an array or object, if there is one. For item 0, l must be at the opening bracket.
func (l *Lexer) More(i int, closing byte) bool {
	if i == 0 {
		l.At++
	}
	before := l.At
	if l.Take(closing) {
		return false
	}
	if i > 0 && !l.Take(',') && (!l.Python || l.At == before) { // NumPy separates with spaces
		l.Expected("a comma or " + string(closing))
	}
	return l.Err == nil
}

// IsQuote reports whether c starts a string.
func (l *Lexer) IsQuote(c byte) bool { return c == '"' || (l.Python && c == '\'') }

// ClosingQuote returns the index of the first quote that no backslash escapes, or -1.
func ClosingQuote(s string, quote byte) int {
	for from := 0; ; {
		at := from + strings.IndexByte(s[from:], quote)
		if at < from {
			return -1
		}
		if at == 0 || s[at-1] != '\\' || (at-len(strings.TrimRight(s[:at], `\`)))%2 == 0 {
			return at
		}
		from = at + 1
	}
}

// RawText consumes a string, and returns it with its escapes.
func (l *Lexer) RawText() string {
	rest := l.Data[l.At+1:]
	end := ClosingQuote(rest, l.Data[l.At])
	if end < 0 || strings.IndexByte(rest[:end], '\n') >= 0 {
		l.Failf("a string is not closed on its line; is the file truncated?")
		return ""
	}
	l.At += end + 2
	return rest[:end]
}

// Text consumes a string, and returns its value.
func (l *Lexer) Text() string {
	s := l.RawText()
	if strings.IndexByte(s, '\\') < 0 {
		return s
	}
	return string(l.appendUnescaped(make([]byte, 0, len(s)), s))
}

// AppendText consumes a string, and appends its value.
func (l *Lexer) AppendText(dst []byte) []byte { return l.appendUnescaped(dst, l.RawText()) }

// appendUnescaped appends nothing if it fails.
func (l *Lexer) appendUnescaped(dst []byte, s string) []byte {
	for text := dst; ; {
		at := strings.IndexByte(s, '\\')
		if at < 0 {
			return append(text, s...)
		}
		after := s[at+1:]
		r, n := l.unescape(after)
		if !utf8.ValidRune(r) {
			l.Failf(`%#.13q in a string stands for no character; mend it`, `\`+after)
			return dst
		}
		text, s = utf8.AppendRune(append(text, s[:at]...), r), after[n:]
	}
}

// unescape reads what follows a backslash. It returns an invalid rune for a bad escape.
func (l *Lexer) unescape(s string) (r rune, length int) {
	switch i := strings.IndexByte(`"\/'bfnrt`, s[0]); {
	case i >= 0:
		return rune("\"\\/'\b\f\n\r\t"[i]), 1
	case s[0] == 'u':
		if r = hex(s[1:], 4); utf16.IsSurrogate(r) && strings.HasPrefix(s[5:], `\u`) {
			if pair := utf16.DecodeRune(r, hex(s[7:], 4)); pair != utf8.RuneError {
				return pair, 11
			}
		}
		return r, 5
	case s[0] == 'x' && l.Python:
		return hex(s[1:], 2), 3
	case s[0] == 'U' && l.Python:
		return hex(s[1:], 8), 9
	}
	return -1, 0
}

func hex(s string, digits int) rune {
	n, err := strconv.ParseUint(s[:min(digits, len(s))], 16, 31)
	if err != nil || len(s) < digits {
		return -1
	}
	return rune(n)
}

// Key consumes a key and its colon.
func (l *Lexer) Key() string {
	if l.Peek() != '"' {
		l.Expected("a key in double quotes")
		return ""
	}
	key := l.Text()
	if !l.Take(':') {
		l.Expected("a colon")
	}
	return key
}

// TakeKey is a faster More and Key, for member i of an object. It consumes nothing unless that has the expected key,
// which must be IsSimpleKey.
func (l *Lexer) TakeKey(i int, key string) bool {
	data, at := l.Data, l.At+1
	if at >= len(data) || (i > 0 && data[at-1] != ',') {
		return false
	}
	for at < len(data) && isSpace(data[at]) {
		at++
	}
	rest, end := data[at:], len(key)+1
	found := len(rest) > end+1 && rest[0] == '"' && rest[end:end+2] == `":` && rest[1:end] == key
	if found {
		l.At = at + end + 2
	}
	return found
}

// IsSimpleKey reports whether a key can be written without escapes.
func IsSimpleKey(key string) bool { return !strings.ContainsAny(key, "\"\\\n") }

func endsWord(c byte) bool { return c <= ' ' || c == ',' || c == ']' || c == '}' }

// EndsWord reports whether a number may end before the byte at an offset.
func (l *Lexer) EndsWord(at int) bool { return endsWord(l.Data[at]) }

// Word consumes a number, a boolean or null, whose kind is Empty.
func (l *Lexer) Word() (string, kind.Set) {
	data, start, end := l.Data, l.At, l.At
	for end < len(data) && !endsWord(data[end]) {
		end++
	}
	s := data[start:end]
	if l.At = end; l.Python && strings.HasPrefix(s, "np.") { // NumPy 2 prints np.float32(1.5) and np.True_
		s = strings.TrimRight(s[max(strings.IndexByte(s, '('), 2)+1:], ")_")
	}
	switch k := scalar.NumberKind(s); {
	case k != 0 && k != kind.Code:
		return s, k.WithPoint()
	case s == "null", l.Python && (s == "None" || s == "<NA>" || s == "NULL"):
		return s, kind.Empty
	case s == "true", s == "false", l.Python && (s == "True" || s == "False"):
		return s, kind.Bool
	case l.Python && (s == "..." || s == "…"):
		l.Elided = true
		return s, kind.Empty
	}
	l.At = start
	l.Expected("a value")
	return "", kind.Empty
}

// Skip consumes any value, and returns it as written.
func (l *Lexer) Skip() string { return l.skip(0) }

func (l *Lexer) skip(depth int) string {
	const maxDepth = 1000
	c, start := l.Peek(), l.At
	switch {
	case depth > maxDepth:
		l.Failf("a value is nested more than %d deep; flatten it", maxDepth)
	case c == '[':
		for i := 0; l.More(i, ']'); i++ {
			l.skip(depth + 1)
		}
	case c == '{':
		for i := 0; l.More(i, '}'); i++ {
			l.Key()
			l.skip(depth + 1)
		}
	case l.IsQuote(c):
		l.RawText()
	default:
		l.Word()
	}
	return l.Data[start:l.At]
}
