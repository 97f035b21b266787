package text

import (
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

var errManyKeys = fault.Errorf("the objects have over %d different keys; put them under one key, and pass %s", schema.MaxColumns, typeFlag("KEY", schema.JSON))

// objects is the syntax of JSON objects: one after another, as in JSON Lines, or in one array.
type objects struct{ InArray bool }

// sniffJSON returns where the first object may start.
func sniffJSON(sample string) (*objects, int) {
	rest, inArray := strings.CutPrefix(strings.TrimLeft(sample, " \t\r\n"), "[")
	if !inArray {
		return &objects{}, 0
	}
	return &objects{InArray: true}, len(sample) - len(rest)
}

func (o *objects) cut(data string) int {
	if o.InArray {
		return lastElementEnd(data)
	}
	// Nowhere inside a value does a { follow a } on a later line.
	for end := strings.LastIndexByte(data, '\n'); end >= 0; end = strings.LastIndexByte(data[:end], '\n') {
		before := strings.TrimRight(data[:end], " \t\r\n")
		if len(before) == 0 || (before[len(before)-1] == '}' && strings.HasPrefix(strings.TrimLeft(data[end:], " \t\r\n"), "{")) {
			return end + 1
		}
		end = len(before)
	}
	return 0
}

func lastElementEnd(data string) (end int) {
	for i, depth := 0, 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			length, _ := closingQuote(data[i+1:], true)
			if length < 0 {
				return end
			}
			i += length + 1
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				end = i + 1
			}
		}
	}
	return end
}

// each calls read at the start of each of a chunk's objects.
func (o *objects) each(c *chunk, p *parser, read func() error) error {
	for n := 0; p.problem == nil; n++ {
		if o.InArray && c.last && p.take(']') {
			p.finish()
			break
		}
		if p.atEnd() && (!o.InArray || !c.last) {
			break
		}
		if o.InArray && (n > 0 || !c.first) && !p.take(',') {
			p.expected("a comma or ]")
		}
		if p.peek() != '{' {
			p.expected("a row's object")
			break
		}
		start := p.at
		if err := read(); err != nil {
			return err
		}
		// A line that is cut short shows only at the start of the next.
		if rest := c.data[min(p.problemAt, len(c.data)):]; p.problem != nil && !o.InArray && (rest == "" || strings.HasSuffix(c.data[:p.problemAt], "\n")) {
			p.problemAt = start
		}
	}
	return c.blame(p.problemAt, p.problem)
}

func (o *objects) scan(c *chunk, r *reading.Rules) (t tally, _ error) {
	p := &parser{data: c.data, rules: r}
	p.line = func() int64 { return c.lineAt(p.at) }
	err := o.each(c, p, func() error {
		t.rows++
		p.noteMembers(&t.row, 0)
		return nil
	})
	return t, err
}

func (o *objects) appender(t *Table) ([]*Value, appendChunk) {
	row := &Value{rules: t.rules}
	row.setMembers(t.Schema.Fields(), "", styleOf(t.rules))
	return row.members, func(c *chunk, added func(int) error) error {
		p := &parser{data: c.data, rules: t.rules}
		return o.each(c, p, func() error {
			start := p.at
			p.absent = 0
			if row.readMembers(p); p.problem != nil {
				return nil
			}
			return added(p.at - start + 8*p.absent)
		})
	}
}
