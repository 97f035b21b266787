package text

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/schema"
)

// maxLoad bounds the values of one row, nulls included: a short line may leave out very many keys.
const maxLoad = schema.MaxRowBytes / 8

// Value appends cells or JSON values to a builder.
type Value struct {
	builder array.Builder
	rules   *reading.Rules
	name    string
	path    string
	leaves  int

	// Just one of these four is set.
	scalar  scalar
	text    *array.StringBuilder
	element *Value
	members []*Value

	index           map[string]int
	objects, lastIn int // it has read so many objects, and was last a member of this one of its parent's
}

// NewValue returns a Value for a column whose type Settle has given.
func NewValue(b array.Builder, column string, r *reading.Rules) *Value {
	return newValue(b, column, r, style{})
}

func newValue(b array.Builder, path string, r *reading.Rules, how style) *Value {
	v := &Value{builder: b, rules: r, path: path, leaves: 1}
	switch b := b.(type) {
	case *array.StringBuilder:
		v.text = b
	case *array.ListBuilder:
		v.element = newValue(b.ValueBuilder(), path, r, style{MonthFirst: how.MonthFirst})
	case *array.StructBuilder:
		v.setMembers(b.Type().(*arrow.StructType).Fields(), b.FieldBuilder, path+".", how)
	default:
		how.Base64 = r.TypeOf(path) == reading.Base64
		v.scalar = newScalar(b, how)
	}
	return v
}

func (v *Value) setMembers(fields []arrow.Field, builder func(int) array.Builder, prefix string, how style) {
	v.index, v.members = make(map[string]int, len(fields)), make([]*Value, len(fields))
	for i, f := range fields {
		member := newValue(builder(i), prefix+f.Name, v.rules, how)
		member.name, v.index[f.Name], v.members[i], v.leaves = f.Name, i, member, v.leaves+member.leaves
	}
}

// Append adds the value that some JSON spells.
func (v *Value) Append(json string) error {
	p := parser{data: json, rules: v.rules}
	v.read(&p)
	p.finish()
	return p.problem
}

func (v *Value) appendCell(c cell) error {
	switch {
	case c == (cell{}) || isNull(v.rules, c.text):
		v.builder.AppendNull()
	case v.text != nil:
		v.text.Append(c.text)
	case v.element != nil:
		return v.appendArray(trim(c.text))
	case !v.scalar(trim(c.text)):
		return v.nullOrMisfit(trim(c.text))
	}
	return nil
}

func (v *Value) appendArray(s string) error {
	if !strings.HasPrefix(s, "[") {
		return v.nullOrMisfit(s)
	}
	p := parser{data: s, loose: true, rules: v.rules}
	v.read(&p)
	p.finish()
	return p.problem
}

func (v *Value) nullOrMisfit(s string) error {
	if isNullWord(s) || numberKind(s) == kindNaN {
		v.builder.AppendNull()
		return nil
	}
	dtype, _ := schema.DTypeOf(v.builder.Type())
	if v.element != nil || v.members != nil {
		dtype = schema.DType(v.builder.Type().Name())
	}
	remedy := "pass " + typeFlag(v.path, "TYPE") + " with a type that holds it"
	if len(s) <= 20 && scalarKind(s) == kindText {
		remedy += ", or --null " + shellWord(s) + " if it marks a missing value"
	}
	return fmt.Errorf("column %q: %.60q is no %s value; %s", v.path, s, dtype, remedy)
}

// read appends the parser's next value.
func (v *Value) read(p *parser) {
	if p.load += v.leaves; p.load > maxLoad {
		p.failf("the row holds over %d values, with the keys that its objects lack; split it", maxLoad)
	}
	switch c := p.peek(); {
	case c == '[' && v.element != nil:
		v.builder.(*array.ListBuilder).Append(true)
		for i := 0; p.more(i, ']'); i++ {
			v.element.read(p)
		}
	case c == '{' && v.members != nil:
		v.builder.(*array.StructBuilder).Append(true)
		v.readMembers(p)
	case c == '[' || c == '{':
		v.put(p, p.skip(0))
	case p.isQuote(c):
		v.put(p, p.text())
	default:
		if word, k := p.word(); k == kindEmpty {
			v.builder.AppendNull()
		} else {
			v.put(p, word)
		}
	}
}

func (v *Value) put(p *parser, s string) {
	switch {
	case isNull(v.rules, s):
		v.builder.AppendNull()
	case v.text != nil:
		v.text.Append(s)
	case v.scalar == nil || !v.scalar(s):
		if err := v.nullOrMisfit(s); err != nil {
			p.failf("%w", err)
		}
	}
}

func (v *Value) readMembers(p *parser) {
	v.objects++
	found := 0
	for i, next := 0, 0; p.more(i, '}'); i++ {
		key, known := p.key(), true
		if next >= len(v.members) || v.members[next].name != key {
			next, known = v.index[key]
		}
		switch {
		case !known: // a column that is left out
			p.skip(0)
		case v.members[next].lastIn == v.objects:
			p.failf("an object has the key %.60q twice; keep one", key)
		default:
			v.members[next].lastIn = v.objects
			v.members[next].read(p)
			found, next = found+1, next+1
		}
	}
	for i := 0; found < len(v.members) && i < len(v.members); i++ {
		if member := v.members[i]; member.lastIn != v.objects {
			member.builder.AppendNull()
		}
	}
}
