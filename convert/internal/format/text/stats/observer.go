package stats

import (
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/kind"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/lex"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/scalar"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// ErrManyKeys is the error for rows with more keys than a dataset may have columns.
var ErrManyKeys = fault.Errorf("the objects have over %d different keys; put them under one key, and pass %s", schema.MaxColumns, kind.Declare("KEY", schema.JSON))

// Observer adds values to the statistics of their columns.
type Observer struct {
	lex.Lexer
	Rules *reading.Rules
	Line  func() int64 // of the current value

	path   []string // the keys above the current value
	fields int      // seen so far
}

// ObserveMember adds the JSON of one member of row n.
func (c *ColumnStats) ObserveMember(r *reading.Rules, name, json string, n int64) error {
	o := Observer{Lexer: lex.Lexer{Data: json}, Rules: r, Line: func() int64 { return n }, path: []string{name}}
	i := o.member(c, name)
	o.value(c.Members[i], 0)
	return o.Finish()
}

func (o *Observer) value(c *ColumnStats, depth int) {
	first, start, nulls := o.Peek(), o.At, o.Rules.Null
	if c.Kinds.Has(kind.Numbers) && len(nulls) == 0 {
		if n, ok := scalar.ShortAt(o.Data, start); ok && o.EndsWord(n.End) && n.Kind().WithPoint().Only(c.Kinds) {
			o.At = n.End
			return
		}
	}
	k := kind.Text
	switch {
	case c.Opaque:
		o.Skip()
		return
	case first == '[':
		k = kind.List
	case first == '{' && !o.Python:
		k = kind.Object
	case o.IsQuote(first) && (o.Python || len(nulls) > 0):
		if scalar.IsAmong(nulls, o.Text()) {
			return
		}
	case first == '"':
		o.RawText()
	default:
		var word string
		if word, k = o.Word(); k == kind.Empty || scalar.IsAmong(nulls, word) {
			return
		}
	}
	isFirst := !k.Only(c.Kinds)
	if isFirst {
		c.addExample(k, o.Line(), o.Data[start:max(o.At, start+1)])
	}
	switch {
	case k == kind.List:
		o.array(c.Elements(), depth+1)
	case k == kind.Object && !c.Struct && slices.ContainsFunc(o.path, isChatKey):
		c.keepAsJSON()
		o.Skip()
	case k == kind.Object:
		known := len(c.Members)
		if keys := o.Object(c, depth+1); !isFirst && !c.Struct && (keys != known || len(c.Members) != known) {
			c.keepAsJSON()
		}
	}
}

// isChatKey reports whether chat templates print a key's objects as JSON. There, 1 must not become 1.0.
func isChatKey(key string) bool {
	return key == "tools" || key == "tool_calls" || key == "function_call"
}

func (o *Observer) checkDepth(depth int) bool {
	if depth > schema.MaxDepth {
		column := strings.Join(o.path[:min(1, len(o.path))], "")
		o.Failf("column %.60q is nested more than %d deep; flatten it, or pass %s", column, schema.MaxDepth, kind.Declare(column, schema.JSON))
	}
	return o.Err == nil
}

func (o *Observer) array(elements *ColumnStats, depth int) {
	if o.checkDepth(depth) {
		for i := 0; o.More(i, ']'); i++ {
			o.value(elements, depth)
		}
	}
}

// Object adds the members of the next object to c, and counts them. A row has the depth 0.
func (o *Observer) Object(c *ColumnStats, depth int) (keys int) {
	if !o.checkDepth(depth) {
		return 0
	}
	above := len(o.path)
	for next := 0; ; keys, next = keys+1, next+1 {
		// Keys usually come in the same order.
		if next < len(c.Members) && c.Members[next].simpleKey && o.TakeKey(keys, c.Members[next].Name) {
			o.path = append(o.path[:above], c.Members[next].Name)
		} else {
			if !o.More(keys, '}') {
				break
			}
			key := o.Key()
			o.path = append(o.path[:above], key)
			next = o.member(c, key)
		}
		o.value(c.Members[next], depth)
	}
	o.path = o.path[:above]
	return keys
}

// member returns the index in c of a key, which is the last of the path.
func (o *Observer) member(c *ColumnStats, key string) int {
	i, isNew := c.memberIndex(key)
	if !isNew {
		return i
	}
	path := strings.Join(o.path, ".")
	m, declared := c.Members[i], o.Rules.TypeOf(path)
	m.simpleKey, m.Struct = lex.IsSimpleKey(key), declared == schema.Struct
	m.Opaque = declared.IsBytes() || !o.Rules.Keeps(o.path[0])
	if len(o.path) > 1 && len(path) > schema.MaxPathBytes {
		o.Failf("the keys %.60q… are over %d bytes together; shorten them, or pass %s", path, schema.MaxPathBytes, kind.Declare("COLUMN", schema.JSON))
	}
	if o.fields++; o.fields > schema.MaxColumns {
		o.Failf("%w", ErrManyKeys)
	}
	return i
}

// Cell adds a cell to c, and returns its kind. It stops parsing once the column is clearly text.
func (o *Observer) Cell(c *ColumnStats, cell scalar.Cell) kind.Set {
	isText := c.Opaque || (len(c.Words) > maxNullWords && c.Texts >= c.Typed+16) || slices.Contains(c.Words, cell.Text)
	k := kind.Text
	if !isText || cell.IsEmpty() {
		if k = o.CellKind(c, cell); k == kind.Text {
			c.addWord(cell.Text)
		}
	}
	if k == kind.Text {
		c.Texts++
	} else if !k.Has(kind.Nulls) {
		c.Typed++
	}
	if !k.Only(c.Kinds) {
		c.addExample(k, o.Line(), cell.Text)
	}
	return k
}

// CellKind classifies a cell. If that is an array, it adds the elements to c.
func (o *Observer) CellKind(c *ColumnStats, cell scalar.Cell) kind.Set {
	if cell.IsEmpty() || scalar.IsAmong(o.Rules.Null, cell.Text) {
		return kind.Empty
	}
	s := scalar.Trim(cell.Text)
	if k := scalar.Kind(s); k != kind.List {
		return k
	}
	o.Lexer = lex.Lexer{Data: s, Python: true}
	if o.array(c.Elements(), 1); o.Finish() != nil {
		return kind.Text
	} else if o.Elided {
		return kind.List | kind.Elided
	}
	return kind.List
}
