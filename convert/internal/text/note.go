package text

import (
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/schema"
)

// NoteMember adds the JSON of one member of the nth row to what a row has shown.
func (g *Guess) NoteMember(r *reading.Rules, name, json string, n int64) error {
	p := parser{data: json, rules: r, line: func() int64 { return n }, path: []string{name}}
	i := p.place(g, name)
	p.note(g.Members[i], 0)
	p.finish()
	return p.problem
}

// note adds the next value to what g has shown.
func (p *parser) note(g *Guess, depth int) {
	c, start := p.peek(), p.at
	if n, ok := p.plain(); ok && !g.lacks(n.kind().withPoint()) {
		p.at = n.end
		return
	}
	var k kinds
	switch {
	case g.opaque:
		p.skip(0)
		return
	case c == '[':
		k = kindList
	case c == '{' && !p.loose:
		k = kindObject
	case p.isQuote(c) && (p.loose || len(p.rules.Null) > 0):
		if k = kindText; isNull(p.rules, p.text()) {
			return
		}
	case c == '"':
		k = kindText
		p.raw()
	default:
		var word string
		if word, k = p.word(); k == kindEmpty || isNull(p.rules, word) {
			return
		}
	}
	if g.lacks(k) {
		g.add(k, p.line(), p.data[start:max(p.at, start+1)])
	}
	switch k {
	case kindList:
		p.noteElements(g.elements(), depth+1)
	case kindObject:
		p.noteMembers(g, depth+1)
	}
}

func (p *parser) checkDepth(depth int) bool {
	if depth > schema.MaxDepth {
		column := strings.Join(p.path[:min(1, len(p.path))], "")
		p.failf("column %.60q is nested more than %d deep; flatten it, or keep it as text with %s", column, schema.MaxDepth, typeFlag(column, "string"))
	}
	return p.problem == nil
}

func (p *parser) noteElements(g *Guess, depth int) {
	if p.checkDepth(depth) {
		for i := 0; p.more(i, ']'); i++ {
			p.note(g, depth)
		}
	}
}

func (p *parser) noteMembers(g *Guess, depth int) {
	if !p.checkDepth(depth) {
		return
	}
	steps := len(p.path)
	for i, next := 0, 0; p.more(i, '}'); i, next = i+1, next+1 {
		// Most objects have the keys of the last.
		if next < len(g.Members) && g.Members[next].isPlain && p.takeKey(g.Members[next].Name) {
			p.path = append(p.path[:steps], g.Members[next].Name)
		} else {
			key := p.key()
			p.path = append(p.path[:steps], key)
			next = p.place(g, key)
		}
		p.note(g.Members[next], depth)
	}
	p.path = p.path[:steps]
}

// place returns the index in g of the member that the path ends in.
func (p *parser) place(g *Guess, key string) int {
	i, isNew := g.place(key)
	if isNew {
		path := strings.Join(p.path, ".")
		g.Members[i].isPlain, g.Members[i].opaque = !needsEscapes(key), p.rules.TypeOf(path).IsBytes() || !p.rules.Keeps(p.path[0])
		if len(p.path) > 1 && len(path) > schema.MaxPathBytes {
			p.failf("the keys %.60q… are over %d bytes together; shorten them, or keep the column as text with --type COLUMN=string", path, schema.MaxPathBytes)
		}
		if p.fields++; p.fields > schema.MaxColumns {
			p.failf("%w", errManyKeys)
		}
	}
	return i
}
