package text

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
)

// parser reads JSON, with NaN and Infinity. After a problem, it acts as if the data had ended.
type parser struct {
	data  string
	at    int
	loose bool // it reads arrays as Python and NumPy print them, and no objects
	rules *reading.Rules
	line  func() int64

	path   []string // of the value that is being noted
	fields int      // that have been noted
	elided bool     // an array has had ... in it
	absent int      // the nulls of this row that its text does not spell

	problem   error
	problemAt int
}

func (p *parser) failf(format string, args ...any) {
	if p.problem == nil {
		p.problem, p.problemAt, p.at = fault.Errorf(format, args...), p.at, len(p.data)
	}
}

func (p *parser) expected(what string) {
	if p.at >= len(p.data) {
		p.failf("the JSON ends where %s should follow; is the file truncated?", what)
		return
	}
	found, _, _ := strings.Cut(p.data[p.at:], "\n")
	p.failf("it is not valid JSON: %.30q stands where %s should", found, what)
}

// peek returns the next byte that is not white space, or 0 at the end.
func (p *parser) peek() byte {
	for ; p.at < len(p.data); p.at++ {
		if c := p.data[p.at]; c > ' ' || (c != ' ' && c != '\n' && c != '\r' && c != '\t') {
			return c
		}
	}
	return 0
}

func (p *parser) take(c byte) bool {
	found := p.peek() == c
	if found {
		p.at++
	}
	return found
}

func (p *parser) atEnd() bool { return p.peek() == 0 && p.at == len(p.data) }

func (p *parser) finish() {
	if !p.atEnd() {
		p.expected("the end")
	}
}

// more moves to item i of an array or an object, and reports whether there is one. For item 0, it
// starts at the opening bracket.
func (p *parser) more(i int, closing byte) bool {
	if i == 0 {
		p.at++
	}
	before := p.at
	if p.take(closing) {
		return false
	}
	if i > 0 && !p.take(',') && (!p.loose || p.at == before) {
		p.expected("a comma or " + string(closing))
	}
	return p.problem == nil
}

func (p *parser) isQuote(c byte) bool { return c == '"' || (p.loose && c == '\'') }

// raw returns what stands between the quotes of a string.
func (p *parser) raw() string {
	rest, quote := p.data[p.at+1:], p.data[p.at]
	for from := 0; ; {
		end := from + strings.IndexByte(rest[from:], quote)
		if end < from || strings.IndexByte(rest[from:end], '\n') >= 0 {
			break
		}
		if from = end + 1; end == 0 || rest[end-1] != '\\' || !isEscaped(rest, end) {
			p.at += end + 2
			return rest[:end]
		}
	}
	p.failf("a string is not closed on its line; is the file truncated?")
	return ""
}

func (p *parser) text() string {
	s := p.raw()
	if strings.IndexByte(s, '\\') < 0 {
		return s
	}
	var text strings.Builder
	text.Grow(len(s))
	for {
		before, after, found := strings.Cut(s, `\`)
		if text.WriteString(before); !found {
			return text.String()
		}
		r, n := p.escape(after)
		if n == 0 {
			p.failf(`%.13q in a string stands for no character; mend it`, `\`+after)
			return ""
		}
		text.WriteRune(r)
		s = after[n:]
	}
}

// escape returns the character that follows a backslash, and how many bytes spell it: 0 if none do.
func (p *parser) escape(s string) (rune, int) {
	hex := func(s string, digits int) rune {
		n, err := strconv.ParseUint(s[:min(digits, len(s))], 16, 31)
		if err != nil || len(s) < digits {
			return -1
		}
		return rune(n)
	}
	r, n := rune(-1), 0
	switch i := strings.IndexByte(`"\/'bfnrt`, s[0]); {
	case i >= 0:
		return rune("\"\\/'\b\f\n\r\t"[i]), 1
	case s[0] == 'u':
		if r, n = hex(s[1:], 4), 5; utf16.IsSurrogate(r) && strings.HasPrefix(s[n:], `\u`) {
			if pair := utf16.DecodeRune(r, hex(s[n+2:], 4)); pair != utf8.RuneError {
				r, n = pair, 11
			}
		}
	case s[0] == 'x' && p.loose:
		r, n = hex(s[1:], 2), 3
	case s[0] == 'U' && p.loose:
		r, n = hex(s[1:], 8), 9
	}
	if !utf8.ValidRune(r) {
		return 0, 0
	}
	return r, n
}

func (p *parser) key() string {
	if p.peek() != '"' {
		p.expected("a key in double quotes")
		return ""
	}
	key := p.text()
	if !p.take(':') {
		p.expected("a colon")
	}
	return key
}

// takeKey is quicker than key, for one that is expected. The name must need no escapes.
func (p *parser) takeKey(name string) bool {
	p.peek()
	rest := p.data[p.at:]
	found := len(rest) > len(name)+2 && rest[0] == '"' && rest[len(name)+1:len(name)+3] == `":` && rest[1:len(name)+1] == name
	if found {
		p.at += len(name) + 3
	}
	return found
}

func needsEscapes(name string) bool { return strings.ContainsAny(name, "\"\\\n") }

func endsWord(c byte) bool { return c <= ' ' || c == ',' || c == ']' || c == '}' }

// plain returns the next value if it is a plain number, but does not move on.
func (p *parser) plain() (plain, bool) {
	n, ok := plainAt(p.data, p.at)
	return n, ok && endsWord(p.data[n.end]) && len(p.rules.Null) == 0
}

// word returns a number or a literal, and its kind, which is kindEmpty for null.
func (p *parser) word() (string, kinds) {
	data, start, end := p.data, p.at, p.at
	for end < len(data) && !endsWord(data[end]) {
		end++
	}
	s := data[start:end]
	if p.at = end; p.loose && strings.HasPrefix(s, "np.") { // NumPy 2 prints np.float32(1.5) and np.True_ in a list
		s = strings.TrimRight(s[max(strings.IndexByte(s, '('), 2)+1:], ")_")
	}
	switch k := numberKind(s); {
	case k != 0 && k != kindCode:
		return s, k.withPoint()
	case s == "null", p.loose && (s == "None" || s == "<NA>" || s == "NULL"):
		return s, kindEmpty
	case s == "true", s == "false", p.loose && (s == "True" || s == "False"):
		return s, kindBool
	case p.loose && (s == "..." || s == "…"):
		p.elided = true
		return s, kindEmpty
	}
	p.at = start
	p.expected("a value")
	return "", kindEmpty
}

// skip checks a value, and returns its JSON.
func (p *parser) skip(depth int) string {
	const maxDepth = 1000
	c, start := p.peek(), p.at
	switch {
	case depth > maxDepth:
		p.failf("a value is nested more than %d deep; flatten it", maxDepth)
	case c == '[':
		for i := 0; p.more(i, ']'); i++ {
			p.skip(depth + 1)
		}
	case c == '{':
		for i := 0; p.more(i, '}'); i++ {
			p.key()
			p.skip(depth + 1)
		}
	case p.isQuote(c):
		p.raw()
	default:
		p.word()
	}
	return p.data[start:p.at]
}
