package filter

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"strings"
	"time"

	"github.com/expr-lang/expr/ast"

	"github.com/flightsrv/flightsrv/internal/column/cast"
	"github.com/flightsrv/flightsrv/internal/fault"
)

func nullIfEither[A, R any](left, right value[A], op func(r *row, a, b A) (R, bool)) value[R] {
	return func(r *row) (result R, known bool) {
		if a, known := left(r); known {
			if b, known := right(r); known {
				return op(r, a, b)
			}
		}
		return result, false
	}
}

func (c *compiler) mismatch(n *ast.BinaryNode, left, right term) error {
	return fault.Errorf("in %s, the left is %s and the right is %s, which %s does not take; check the column's dtype with %s",
		c.text.quote(n), left.kind, right.kind, n.Operator, fault.Action("inspect"))
}

// common returns the kind in which two terms are compared, or "" if they cannot be.
func common(a, b kind) kind {
	switch {
	case a == other || b == other:
	case a == b || b == null:
		return a
	case a == null:
		return b
	case a.isNumber() && b.isNumber():
		return float
	}
	return ""
}

func (c *compiler) compare(n *ast.BinaryNode, left, right term) (_ term, err error) {
	isEquality := n.Operator == "==" || n.Operator == "!="
	for _, pair := range [][2]term{{left, right}, {right, left}} {
		if pair[0].kind == null && pair[0].ref == nil && isEquality {
			return conditionOf(nullTest(pair[1], n.Operator == "==")), nil
		} else if pair[0].kind == null && pair[0].ref == nil {
			return term{}, fmt.Errorf("%s is never true; test for a null with == or !=", c.text.quote(n))
		}
	}
	if left, err = coerce(left, right); err == nil {
		right, err = coerce(right, left)
	}
	if err != nil {
		return term{}, err
	}
	// The results for less, equal and greater.
	holds := [3]bool{n.Operator[0] == '<' || n.Operator == "!=", strings.HasSuffix(n.Operator, "=") && n.Operator != "!=", n.Operator[0] == '>' || n.Operator == "!="}
	switch k := common(left.kind, right.kind); {
	case k == null:
		return term{kind: null, ref: left.ref, isNull: constant(true)}, nil
	case k == integer:
		return ordered(as[cast.Integer](left), as[cast.Integer](right), cast.Integer.Compare, holds), nil
	case k == text:
		return ordered(as[string](left), as[string](right), strings.Compare, holds), nil
	case k == instant || k == duration || k == timeOfDay:
		return ordered(as[time.Time](left), as[time.Time](right), time.Time.Compare, holds), nil
	case k == float:
		return conditionOf(nullIfEither(asFloat(left), asFloat(right), func(_ *row, a, b float64) (bool, bool) {
			if math.IsNaN(a) || math.IsNaN(b) {
				return holds[0] && holds[2], true
			}
			return holds[cmp.Compare(a, b)+1], true
		})), nil
	case k == boolean && isEquality:
		return conditionOf(nullIfEither(as[bool](left), as[bool](right), func(_ *row, a, b bool) (bool, bool) { return (a == b) == holds[1], true })), nil
	}
	return term{}, c.mismatch(n, left, right)
}

// ordered compiles a comparison. holds has its result for less, equal and greater.
func ordered[T any](left, right value[T], compare func(a, b T) int, holds [3]bool) term {
	return conditionOf(nullIfEither(left, right, func(_ *row, a, b T) (bool, bool) { return holds[compare(a, b)+1], true }))
}

func nullTest(t term, want bool) value[bool] {
	isNull := t.isNull
	switch {
	case isNull != nil:
	case t.kind.isNumber():
		isNull = unknown(asFloat(t))
	case t.kind == boolean:
		isNull = unknown(as[bool](t))
	default:
		isNull = constant(t.kind == null)
	}
	return func(r *row) (bool, bool) {
		is, _ := isNull(r)
		return is == want, true
	}
}

func unknown[T any](v value[T]) value[bool] {
	return func(r *row) (bool, bool) {
		_, known := v(r)
		return !known, true
	}
}

func (c *compiler) membership(n *ast.BinaryNode, left term) (term, error) {
	list, ok := n.Right.(*ast.ArrayNode)
	if !ok {
		return term{}, fmt.Errorf("in %s, the right is no list; write one such as [1, 2]", c.text.quote(n))
	}
	k, members := left.kind, make([]term, len(list.Nodes))
	for i, node := range list.Nodes {
		member, isLiteral := c.literal(node)
		if !isLiteral || member.kind == null {
			return term{}, fmt.Errorf("a list holds %s; it takes only numbers, text in quotes, true and false, so test for anything else with ==", c.text.quote(node))
		}
		var err error
		if members[i], err = coerce(member, left); err != nil {
			return term{}, err
		} else if k = common(k, members[i].kind); k == "" {
			return term{}, c.mismatch(n, left, members[i])
		}
	}
	switch k {
	case integer:
		return inSet(left, members, as[cast.Integer]), nil
	case float:
		return inSet(left, members, asFloat), nil
	case text:
		return inSet(left, members, as[string]), nil
	case instant, duration, timeOfDay:
		return inSet(left, members, as[time.Time]), nil
	case boolean, null:
		return inSet(left, members, as[bool]), nil
	}
	return term{}, c.mismatch(n, left, term{kind: "a list"})
}

func inSet[T comparable](t term, members []term, read func(term) value[T]) term {
	set, get := make(map[T]bool, len(members)), read(t)
	for _, member := range members {
		x, _ := read(member)(nil)
		set[x] = true
	}
	return conditionOf(func(r *row) (bool, bool) {
		x, known := get(r)
		return set[x], known
	})
}

func (c *compiler) search(n *ast.BinaryNode, left, right term) (term, error) {
	if common(left.kind, right.kind) != text {
		return term{}, c.mismatch(n, left, right)
	}
	finds := map[string]func(s, part string) bool{"startsWith": strings.HasPrefix, "endsWith": strings.HasSuffix, "contains": strings.Contains}[n.Operator]
	return conditionOf(nullIfEither(as[string](left), as[string](right), func(_ *row, s, part string) (bool, bool) { return finds(s, part), true })), nil
}

// arithmetic follows Python: / gives a float, and % has the sign of its right. Dividing by 0 gives null.
func (c *compiler) arithmetic(n *ast.BinaryNode, left, right term) (term, error) {
	k, op := common(left.kind, right.kind), n.Operator[0]
	if k == integer && op != '/' {
		return termOf(integer, nullIfEither(as[cast.Integer](left), as[cast.Integer](right), func(r *row, a, b cast.Integer) (cast.Integer, bool) {
			result, fits := calculate(op, a, b)
			r.overflowed = r.overflowed || !fits
			return result, op != '%' || b.Magnitude != 0
		})), nil
	} else if !k.isNumber() || op == '%' {
		return term{}, c.mismatch(n, left, right)
	}
	return termOf(float, nullIfEither(asFloat(left), asFloat(right), func(_ *row, a, b float64) (float64, bool) {
		switch op {
		case '+':
			return a + b, true
		case '-':
			return a - b, true
		case '*':
			return float64(a * b), true // the conversion prevents a fused multiply-add
		}
		return a / b, b != 0
	})), nil
}

func calculate(op byte, a, b cast.Integer) (n cast.Integer, fits bool) {
	var excess uint64
	if op == '-' {
		b.Negative = !b.Negative
	}
	switch {
	case op == '*':
		excess, n.Magnitude = bits.Mul64(a.Magnitude, b.Magnitude)
		n.Negative = a.Negative != b.Negative
	case op == '%':
		if n = (cast.Integer{Magnitude: a.Magnitude % max(b.Magnitude, 1), Negative: b.Negative}); n.Magnitude != 0 && a.Negative != b.Negative {
			n.Magnitude = b.Magnitude - n.Magnitude
		}
	case a.Negative == b.Negative:
		n.Magnitude, excess = bits.Add64(a.Magnitude, b.Magnitude, 0)
		n.Negative = a.Negative
	case a.Magnitude >= b.Magnitude:
		n = cast.Integer{Magnitude: a.Magnitude - b.Magnitude, Negative: a.Negative}
	default:
		n = cast.Integer{Magnitude: b.Magnitude - a.Magnitude, Negative: b.Negative}
	}
	n.Negative = n.Negative && n.Magnitude != 0
	return n, excess == 0
}
