package filter

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
	"unsafe"

	"github.com/expr-lang/expr/ast"

	"github.com/flightsrv/flightsrv/internal/column/cast"
	"github.com/flightsrv/flightsrv/internal/part/scan"
	"github.com/flightsrv/flightsrv/internal/ui/suggest"
	"github.com/flightsrv/flightsrv/schema"
)

// kind is a term's type, as messages name it.
type kind string

const (
	null      kind = "null"
	boolean   kind = "true or false"
	integer   kind = "an integer"
	float     kind = "a float"
	text      kind = "text"
	instant   kind = "a date or a timestamp"
	duration  kind = "a duration"
	timeOfDay kind = "a time of day"
	other     kind = "an array, a struct or the like"
)

// term is a part of an expression.
type term struct {
	kind kind
	// get returns a value[T]. It is lazy, so that a test for null reads no values.
	get     func() any
	isNull  value[bool] // if it can be known without the value
	ref     *scan.Ref   // if it is a column
	literal any         // if it is a constant, other than null
}

func (t term) isConstant() bool { return t.literal != nil || (t.kind == null && t.ref == nil) }

func termOf[T any](k kind, v value[T]) term { return term{kind: k, get: func() any { return v }} }

func conditionOf(v value[bool]) term { return termOf(boolean, v) }

func literalOf[T any](k kind, x T) term {
	t := termOf(k, constant(x))
	t.literal = x
	return t
}

// as returns a term's value. T must match its kind, unless that is null.
func as[T any](t term) value[T] {
	if t.kind == null {
		return func(*row) (zero T, _ bool) { return zero, false }
	}
	return t.get().(value[T])
}

func asFloat(t term) value[float64] {
	if t.kind != integer {
		return as[float64](t)
	}
	get := as[cast.Integer](t)
	return func(r *row) (float64, bool) {
		n, known := get(r)
		x, _ := n.Float()
		return x, known
	}
}

func (k kind) isNumber() bool { return k == integer || k == float }

func integerOf(n int) cast.Integer {
	return cast.Integer{Magnitude: uint64(max(n, -n)), Negative: n < 0}
}

// literal also accepts Python's None, True and False, unless a column has that name.
func (c *compiler) literal(node ast.Node) (term, bool) {
	switch n := node.(type) {
	case *ast.NilNode:
		return term{kind: null}, true
	case *ast.BoolNode:
		return literalOf(boolean, n.Value), true
	case *ast.IntegerNode:
		return literalOf(integer, integerOf(n.Value)), true
	case *ast.FloatNode:
		return literalOf(float, n.Value), true
	case *ast.StringNode:
		_, isName := c.name(n)
		return literalOf(text, n.Value), !isName
	case *ast.UnaryNode:
		if number, ok := n.Node.(*ast.IntegerNode); ok && n.Operator == "-" {
			return literalOf(integer, integerOf(-number.Value)), true
		} else if number, ok := n.Node.(*ast.FloatNode); ok && n.Operator == "-" {
			return literalOf(float, -number.Value), true
		}
	case *ast.IdentifierNode:
		switch {
		case slices.ContainsFunc(c.fields, func(f schema.Field) bool { return f.Name == n.Value }):
		case n.Value == "null" || n.Value == "None":
			return term{kind: null}, true
		case n.Value == "True" || n.Value == "False":
			return literalOf(boolean, n.Value == "True"), true
		}
	}
	return term{}, false
}

// cellsOf returns a term that reads a field. values is false if read needs only lengths.
func cellsOf[T any](c *compiler, ref scan.Ref, k kind, values bool, read func(*scan.Cells, int) T) term {
	index := c.addRef(ref, false)
	return term{kind: k, isNull: func(r *row) (bool, bool) { return r.cells[index].Null(r.i), true }, get: func() any {
		c.addRef(ref, values)
		return value[T](func(r *row) (x T, known bool) {
			if cells := r.cells[index]; !cells.Null(r.i) {
				return read(cells, r.i), true
			}
			return x, false
		})
	}}
}

func (c *compiler) column(ref scan.Ref) (t term) {
	switch dtype, unit := ref.DType, ref.Unit(); {
	case !ref.IsScalar(), dtype == schema.JSON:
		t = cellsOf(c, ref, other, false, (*scan.Cells).Null)
	case dtype == schema.Null:
		t = cellsOf(c, ref, null, false, (*scan.Cells).Null)
	case dtype == schema.Bool:
		t = cellsOf(c, ref, boolean, true, func(cells *scan.Cells, i int) bool { return cells.Bytes(i)[0] == 1 })
	case dtype.IsInteger():
		t = cellsOf(c, ref, integer, true, (*scan.Cells).Integer)
	case dtype.IsFloat() || ref.IsDecimal():
		t = cellsOf(c, ref, float, true, (*scan.Cells).Float)
	case dtype.IsBytes():
		t = cellsOf(c, ref, text, true, func(cells *scan.Cells, i int) string {
			return unsafe.String(unsafe.SliceData(cells.Bytes(i)), cells.Len(i))
		})
	case unit > 0:
		k := instant
		if strings.HasPrefix(string(dtype), "duration") {
			k = duration
		} else if strings.HasPrefix(string(dtype), "time") && !strings.HasPrefix(string(dtype), "timestamp") {
			k = timeOfDay
		}
		t = cellsOf(c, ref, k, true, func(cells *scan.Cells, i int) time.Time { return timeOf(cells.Integer(i).Int64(), unit) })
	default:
		t = cellsOf(c, ref, other, false, (*scan.Cells).Null)
	}
	t.ref = &ref
	return t
}

// timeOf counts units from 1970. Durations and times of day are compared in this form too.
func timeOf(n int64, unit time.Duration) time.Time {
	if unit >= time.Second {
		return time.Unix(n*int64(unit/time.Second), 0).UTC()
	}
	perSecond := int64(time.Second / unit)
	return time.Unix(n/perSecond, n%perSecond*int64(unit)).UTC()
}

func (c *compiler) length(node ast.Node) (term, error) {
	t, err := c.compile(node)
	switch {
	case err != nil:
		return t, err
	case t.ref != nil && t.ref.IsScalar() && t.ref.DType == schema.JSON:
		return t, fmt.Errorf("%s is json, whose length is not known; store that as a column of its own", c.text.quote(node))
	case t.ref != nil && t.ref.IsScalar() && t.ref.DType.IsText():
		return cellsOf(c, *t.ref, integer, true, func(cells *scan.Cells, i int) cast.Integer { return integerOf(utf8.RuneCount(cells.Bytes(i))) }), nil
	case t.ref != nil && (len(t.ref.Shape) > 0 || t.ref.DType.IsBytes() || t.ref.DType == schema.Map):
		return cellsOf(c, *t.ref, integer, false, func(cells *scan.Cells, i int) cast.Integer { return integerOf(cells.Len(i)) }), nil
	case t.kind == null:
		return t, nil
	}
	return t, fmt.Errorf("%s has no length; len takes a column of arrays or of text, without quotes", c.text.quote(node))
}

var timeLayouts = map[kind][]string{
	instant:   {time.DateOnly, time.RFC3339, "2006-01-02T15:04:05", "2006-01-02 15:04:05Z07:00", time.DateTime, "2006-01-02T15:04", "2006-01-02 15:04"},
	timeOfDay: {time.TimeOnly, "15:04"},
}

// coerce converts a constant to the type of the column that it is compared with.
func coerce(t, with term) (term, error) {
	if with.ref == nil {
		return t, nil
	}
	switch x := t.literal.(type) {
	case float64: // or else a float32 of 0.7 would be below 0.7
		switch with.ref.DType {
		case "float32":
			return literalOf(float, float64(float32(x))), nil
		case "float16":
			return literalOf(float, cast.FromFloat16(cast.ToFloat16(x))), nil
		}
	case string:
		return coerceText(x, t, with)
	}
	return t, nil
}

func coerceText(x string, t, with term) (term, error) {
	switch {
	case with.kind == integer && with.ref.Classes != nil:
		if class := slices.Index(with.ref.Classes, x); class >= 0 {
			return literalOf(integer, integerOf(class)), nil
		}
		return t, fmt.Errorf("%q has no class %.100q; %s", with.ref.Name, x, suggest.Among(x, "classes", with.ref.Classes))
	case with.kind == duration:
		if d, err := time.ParseDuration(x); err == nil {
			return literalOf(duration, timeOf(int64(d), 1)), nil
		}
	case with.kind == instant || with.kind == timeOfDay:
		for _, layout := range timeLayouts[with.kind] {
			if at, err := time.Parse(layout, x); err == nil && with.kind == timeOfDay {
				return literalOf(timeOfDay, at.AddDate(1970, 0, 0)), nil
			} else if err == nil {
				return literalOf(instant, at.UTC()), nil
			}
		}
	default:
		return t, nil
	}
	example := map[kind]string{instant: `"2024-03-01" or "2024-03-01T12:30:00Z"`, duration: `"90s" or "1h30m"`, timeOfDay: `"12:30:00"`}[with.kind]
	return t, fmt.Errorf("%.100q is not %s, as %q is; write one such as %s", x, with.kind, with.ref.Name, example)
}
