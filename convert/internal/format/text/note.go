package text

import (
	"slices"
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
	isFirst := g.lacks(k)
	if isFirst {
		g.add(k, p.line(), p.data[start:max(p.at, start+1)])
	}
	switch {
	case k == kindList:
		p.noteElements(g.elements(), depth+1)
	case k == kindObject && !g.Struct && slices.ContainsFunc(p.path, isChatKey):
		g.keepAsJSON()
		p.skip(0)
	case k == kindObject:
		known := len(g.Members)
		if keys := p.noteMembers(g, depth+1); !isFirst && !g.Struct && (keys != known || len(g.Members) != known) {
			g.keepAsJSON()
		}
	}
}

// isChatKey reports whether chat templates print the objects under a key as JSON, so that 1 must not become 1.0.
func isChatKey(key string) bool {
	return key == "tools" || key == "tool_calls" || key == "function_call"
}

func (p *parser) checkDepth(depth int) bool {
	if depth > schema.MaxDepth {
		column := strings.Join(p.path[:min(1, len(p.path))], "")
		p.failf("column %.60q is nested more than %d deep; flatten it, or pass %s", column, schema.MaxDepth, typeFlag(column, schema.JSON))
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

// noteMembers returns how many keys the object has.
func (p *parser) noteMembers(g *Guess, depth int) (keys int) {
	if !p.checkDepth(depth) {
		return 0
	}
	steps := len(p.path)
	for next := 0; p.more(keys, '}'); keys, next = keys+1, next+1 {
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
	return keys
}

// place returns the index in g of the member that the path ends in.
func (p *parser) place(g *Guess, key string) int {
	i, isNew := g.place(key)
	if isNew {
		path := strings.Join(p.path, ".")
		m, declared := g.Members[i], p.rules.TypeOf(path)
		m.isPlain, m.opaque, m.Struct = !needsEscapes(key), declared.IsBytes() || !p.rules.Keeps(p.path[0]), declared == schema.Struct
		if len(p.path) > 1 && len(path) > schema.MaxPathBytes {
			p.failf("the keys %.60q… are over %d bytes together; shorten them, or pass %s", path, schema.MaxPathBytes, typeFlag("COLUMN", schema.JSON))
		}
		if p.fields++; p.fields > schema.MaxColumns {
			p.failf("%w", errManyKeys)
		}
	}
	return i
}
