package build

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/kind"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/lex"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/scalar"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// maxMissing limits the nulls that one row gets for missing keys, since a short line may lack very many.
const maxMissing = 1 << 24

// input is the JSON of one row.
type input struct {
	*lex.Lexer
	missing int // nulls added for missing keys
}

// AppendCell adds a cell of CSV.
func (c *ColumnBuilder) AppendCell(cell scalar.Cell) error {
	switch {
	case cell.IsEmpty() || scalar.IsAmong(c.rules.Null, cell.Text):
		c.AppendNull()
		return nil
	case c.isText:
		c.appendText(cell.Text)
		return nil
	case c.isJSON:
		return c.appendRawJSON(cell.Text)
	}
	s := scalar.Trim(cell.Text)
	if c.element != nil && strings.HasPrefix(s, "[") {
		return c.readAll(&lex.Lexer{Data: s, Python: true})
	}
	return c.appendScalar(s, c.encode)
}

// Append adds a value that is written in JSON.
func (c *ColumnBuilder) Append(value string) error { return c.readAll(&lex.Lexer{Data: value}) }

// AppendRow adds the next object to the members of c. It returns how many nulls it added for missing keys.
func (c *ColumnBuilder) AppendRow(l *lex.Lexer) int {
	in := input{Lexer: l}
	c.readMembers(&in)
	return in.missing
}

func (c *ColumnBuilder) readAll(l *lex.Lexer) error {
	c.read(&input{Lexer: l})
	return l.Finish()
}

// nonFinite turns what Python writes into standard JSON, so that it can be validated.
var nonFinite = strings.NewReplacer("NaN", "0", "Infinity", "0")

// appendRawJSON drops the white space between tokens, so that indenting a file changes no value.
func (c *ColumnBuilder) appendRawJSON(s string) error {
	values := bytes.NewBuffer(c.values)
	if err := json.Compact(values, []byte(s)); err != nil {
		if !json.Valid([]byte(nonFinite.Replace(s))) {
			return fault.Errorf("column %q: %.60q is not valid JSON: %w; mend it, or pass %s", c.path, s, err, kind.Declare(c.path, schema.String))
		}
		values.WriteString(s)
	}
	c.values = values.Bytes()
	c.endValue()
	return nil
}

func (c *ColumnBuilder) appendScalar(s string, encode scalar.Encoder) error {
	if encode != nil {
		if values, ok := encode(c.values, s); ok {
			c.values = values
			c.endValue()
			return nil
		}
	}
	if !scalar.Kind(s).Has(kind.NullWord | kind.NaN) {
		return c.mismatch(s)
	}
	c.AppendNull()
	return nil
}

// mismatch returns the error for a value that the column's type does not hold.
func (c *ColumnBuilder) mismatch(s string) error {
	if options := c.locale.Ambiguity(s); options != nil && c.width > 0 {
		if _, fits := (scalar.Locale{Decimal: ".", Dates: "dmy"}).Encoder(c.dataType)(nil, s); fits {
			return fault.Errorf("column %q: %q can be read in two ways; pass %s", c.path, s, options)
		}
	}
	dtype, _ := schema.DTypeOf(c.dataType)
	if c.children() != nil {
		dtype = schema.DType(c.dataType.Name())
	}
	err := fault.Errorf("column %q: %.60q is no %s value; pass %s with a type that holds it", c.path, s, dtype, kind.Declare(c.path, "TYPE"))
	if len(s) <= 20 && scalar.Kind(s).Has(kind.Text|kind.Float) && !strings.ContainsAny(s, "0123456789") { // a word, or inf
		return fault.Errorf("%w, or %s if it marks a missing value", err, fault.Option("null", []string{s}))
	}
	return err
}

// read adds the next value.
func (c *ColumnBuilder) read(in *input) {
	first := in.Peek()
	if c.TakesShorts() {
		if n, ok := scalar.ShortAt(in.Data, in.At); ok && in.EndsWord(n.End) && c.AppendShort(n) {
			in.At = n.End
			return
		}
	}
	switch {
	case c.isJSON:
		c.readRawJSON(in)
	case first == '[' && c.element != nil:
		for i := 0; in.More(i, ']'); i++ {
			c.element.read(in)
		}
		c.endValue()
	case first == '{' && c.members != nil:
		c.readMembers(in)
		c.endValue()
	case first == '[' || first == '{':
		c.put(in, in.Skip(), nil)
	case first == '"' && c.isText && len(c.rules.Null) == 0:
		c.values = in.AppendText(c.values)
		c.endValue()
	case in.IsQuote(first):
		c.put(in, in.Text(), c.encode)
	default:
		if word, k := in.Word(); k == kind.Empty {
			c.putNull(in, c.fields-1)
		} else {
			c.put(in, word, c.encodeWord)
		}
	}
}

func (c *ColumnBuilder) readRawJSON(in *input) {
	var s string
	if in.Peek() == '"' && c.rules.Stated != nil { // a database gives its JSON as a string
		s = in.Text()
	} else {
		s = in.Skip()
	}
	if s == "null" || scalar.IsAmong(c.rules.Null, strings.Trim(s, `"`)) {
		c.AppendNull()
	} else if err := c.appendRawJSON(s); err != nil {
		in.Failf("%w", err)
	}
}

func (c *ColumnBuilder) readMembers(in *input) {
	c.objects++
	found := 0
	for i, next := 0, 0; ; i++ {
		// Keys usually come in the same order.
		known := next < len(c.members) && c.members[next].simpleKey && in.TakeKey(i, c.members[next].name)
		if !known {
			if !in.More(i, '}') {
				break
			}
			next, known = c.index[in.Key()]
		}
		switch {
		case !known: // a column that is left out
			in.Skip()
		case c.members[next].lastSeen == c.objects:
			failRepeated(in.Lexer, c.members[next].name)
		default:
			c.members[next].lastSeen = c.objects
			c.members[next].read(in)
			found, next = found+1, next+1
		}
	}
	for i := 0; found < len(c.members) && i < len(c.members); i++ {
		if member := c.members[i]; member.lastSeen != c.objects {
			member.putNull(in, member.fields)
		}
	}
}

func failRepeated(l *lex.Lexer, key string) {
	l.Failf("an object has the key %.60q twice; keep one", key)
}

// put adds a value that has been consumed.
func (c *ColumnBuilder) put(in *input, s string, encode scalar.Encoder) {
	if scalar.IsAmong(c.rules.Null, s) {
		c.putNull(in, c.fields-1)
	} else if c.isText {
		c.appendText(s)
	} else if err := c.appendScalar(s, encode); err != nil {
		in.Failf("%w", err)
	}
}

func (c *ColumnBuilder) putNull(in *input, missing int) {
	if in.missing += missing; in.missing > maxMissing {
		in.Failf("the row's objects lack over %d keys that others have; pass %s", maxMissing, kind.Declare("COLUMN", schema.JSON))
		return
	}
	c.AppendNull()
}
