package text

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// maxAbsent bounds the nulls that a row gets for the keys it leaves out, since a short line may lack very many.
const maxAbsent = 1 << 24

// Value gathers the cells or the JSON values of a column, or of a field inside one.
type Value struct {
	buffers
	dataType   arrow.DataType
	width      int // of each value, if that is fixed
	rules      *reading.Rules
	name, path string
	style      style
	leaves     int

	// At most one of these five is set.
	scalar  scalar
	isText  bool
	isJSON  bool
	element *Value
	members []*Value

	bare            scalar     // for a word of JSON, whose decimal mark is always a point
	quick           arrow.Type // of a column that takes plain numbers as they stand
	isPlain         bool       // its name needs no escapes
	index           map[string]int
	objects, lastIn int // it has read so many objects, and was last a member of this one of its parent's
}

// NewValue returns a Value for a column of binary, or of a type that Settle has given.
func NewValue(t arrow.DataType, column string, r *reading.Rules) *Value {
	return newValue(t, column, r, styleOf(r))
}

func newValue(t arrow.DataType, path string, r *reading.Rules, how style) *Value {
	v := &Value{dataType: t, width: widthOf(t), rules: r, path: path, style: how, leaves: 1}
	switch t := t.(type) {
	case *extensions.JSONType:
		v.offsets, v.isJSON = []int32{0}, true
	case arrow.BinaryDataType:
		if v.offsets, v.isText = []int32{0}, r.TypeOf(path) != reading.Base64; !v.isText {
			v.scalar, v.bare = fromBase64, fromBase64
		}
	case *arrow.ListType:
		v.offsets, v.element = []int32{0}, newValue(t.Elem(), path, r, how)
	case *arrow.StructType:
		v.setMembers(t.Fields(), path+".", how)
	default:
		v.scalar, v.bare = newScalar(t, how), newScalar(t, style{Dates: how.Dates})
		if how.Decimal != "," || t.ID() == arrow.INT64 {
			v.quick = t.ID()
		}
	}
	return v
}

func (v *Value) setMembers(fields []arrow.Field, prefix string, how style) {
	v.index, v.members = make(map[string]int, len(fields)), make([]*Value, len(fields))
	for i, f := range fields {
		member := newValue(f.Type, prefix+f.Name, v.rules, how)
		member.name, member.isPlain = f.Name, !needsEscapes(f.Name)
		v.index[f.Name], v.members[i], v.leaves = i, member, v.leaves+member.leaves
	}
}

// Append adds the value that some JSON spells.
func (v *Value) Append(spelled string) error {
	p := parser{data: spelled, rules: v.rules}
	v.read(&p)
	p.finish()
	return p.problem
}

func (v *Value) appendCell(c cell) error {
	switch {
	case c == (cell{}) || isNull(v.rules, c.text):
		v.AppendNull()
	case v.isText:
		v.appendText(c.text)
	case v.isJSON:
		return v.appendJSON(c.text)
	case v.element != nil:
		return v.appendArray(trim(c.text))
	default:
		return v.appendScalar(trim(c.text), v.scalar)
	}
	return nil
}

// nonFinite makes standard JSON of what Python writes, for checking it.
var nonFinite = strings.NewReplacer("NaN", "0", "Infinity", "0")

// appendJSON drops the white space between tokens, so that indenting a file changes no value.
func (v *Value) appendJSON(s string) error {
	values := bytes.NewBuffer(v.values)
	if err := json.Compact(values, []byte(s)); err != nil {
		if !json.Valid([]byte(nonFinite.Replace(s))) {
			return fault.Errorf("column %q: %.60q is not valid JSON: %w; mend it, or pass %s", v.path, s, err, typeFlag(v.path, schema.String))
		}
		values.WriteString(s)
	}
	v.values = values.Bytes()
	v.endValue()
	return nil
}

// readJSON appends the parser's next value as it is written. A database gives its JSON as a string.
func (v *Value) readJSON(p *parser) {
	var s string
	if p.peek() == '"' && v.rules.Stated != nil {
		s = p.text()
	} else {
		s = p.skip(0)
	}
	if s == "null" || isNull(v.rules, strings.Trim(s, `"`)) {
		v.AppendNull()
	} else if err := v.appendJSON(s); err != nil {
		p.failf("%w", err)
	}
}

func (v *Value) appendScalar(s string, parse scalar) error {
	if parse != nil {
		if values, ok := parse(v.values, s); ok {
			v.values = values
			v.endValue()
			return nil
		}
	}
	return v.nullOrMisfit(s)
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
		v.AppendNull()
		return nil
	}
	dtype, _ := schema.DTypeOf(v.dataType)
	if v.element != nil || v.members != nil {
		dtype = schema.DType(v.dataType.Name())
	}
	if flags := v.style.doubt(s); flags != nil && v.width > 0 {
		if _, fits := newScalar(v.dataType, style{".", "dmy"})(nil, s); fits {
			return fault.Errorf("column %q: %q can be read in two ways; pass %s", v.path, s, flags)
		}
	}
	remedy := fault.Textf("pass %s with a type that holds it", typeFlag(v.path, "TYPE"))
	if len(s) <= 20 && (scalarKind(s) == kindText || specialKind(strings.TrimPrefix(s, "-")) != 0) && !strings.ContainsAny(s, "0123456789") {
		remedy = fault.Textf("%s, or %s if it marks a missing value", remedy, fault.Option("null", []string{s}))
	}
	return fault.Errorf("column %q: %.60q is no %s value; %s", v.path, s, dtype, remedy)
}

// read appends the parser's next value.
func (v *Value) read(p *parser) {
	c := p.peek()
	if n, ok := p.plain(); ok && v.appendPlain(n) {
		p.at = n.end
		return
	}
	switch {
	case v.isJSON:
		v.readJSON(p)
	case c == '[' && v.element != nil:
		for i := 0; p.more(i, ']'); i++ {
			v.element.read(p)
		}
		v.endValue()
	case c == '{' && v.members != nil:
		v.readMembers(p)
		v.endValue()
	case c == '[' || c == '{':
		v.put(p, p.skip(0), nil)
	case p.isQuote(c):
		v.put(p, p.text(), v.scalar)
	default:
		if word, k := p.word(); k == kindEmpty {
			v.putNull(p, v.leaves-1)
		} else {
			v.put(p, word, v.bare)
		}
	}
}

func (v *Value) putNull(p *parser, absent int) {
	if p.absent += absent; p.absent > maxAbsent {
		p.failf("the row's objects lack over %d keys that others have; pass %s", maxAbsent, typeFlag("COLUMN", schema.JSON))
		return
	}
	v.AppendNull()
}

func (v *Value) put(p *parser, s string, parse scalar) {
	switch {
	case isNull(v.rules, s):
		v.putNull(p, v.leaves-1)
	case v.isText:
		v.appendText(s)
	default:
		if err := v.appendScalar(s, parse); err != nil {
			p.failf("%w", err)
		}
	}
}

func (v *Value) readMembers(p *parser) {
	v.objects++
	found := 0
	for i, next := 0, 0; p.more(i, '}'); i++ {
		known := next < len(v.members) && v.members[next].isPlain && p.takeKey(v.members[next].name)
		if !known {
			next, known = v.index[p.key()]
		}
		switch {
		case !known: // a column that is left out
			p.skip(0)
		case v.members[next].lastIn == v.objects:
			p.failf("an object has the key %.60q twice; keep one", v.members[next].name)
		default:
			v.members[next].lastIn = v.objects
			v.members[next].read(p)
			found, next = found+1, next+1
		}
	}
	for i := 0; found < len(v.members) && i < len(v.members); i++ {
		if member := v.members[i]; member.lastIn != v.objects {
			member.putNull(p, member.leaves)
		}
	}
}
