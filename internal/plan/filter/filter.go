// Package filter checks an expression against a dataset's fields, and tests rows with it.
//
// The expr library only parses. Evaluation is our own, because stored tickets depend on it and it must
// not change with a library's version. Nulls follow SQL, integers are exact, and there are no loops.
package filter

import (
	"fmt"
	"slices"

	"github.com/expr-lang/expr/ast"

	"github.com/flightsrv/flightsrv/internal/part/scan"
	"github.com/flightsrv/flightsrv/schema"
)

// Filter is a compiled expression. It is safe for concurrent use.
type Filter struct {
	Refs []scan.Ref // the fields that it reads
	test value[bool]
}

// Test evaluates the expression for each row. A null result counts as false.
func (f *Filter) Test(b scan.Block) ([]bool, error) {
	kept, at := make([]bool, b.Rows), &row{cells: b.Cells}
	for at.i = range kept {
		is, known := f.test(at)
		if kept[at.i] = is && known; at.overflowed {
			return nil, fmt.Errorf("in row %d its integers overflow 64 bits; make one a float, as in x * 1.0", b.Stored+int64(at.i))
		}
	}
	return kept, nil
}

// row is the row being evaluated.
type row struct {
	cells      []*scan.Cells
	i          int
	overflowed bool
}

// value evaluates a term. known is false for a null.
type value[T any] func(*row) (_ T, known bool)

func constant[T any](x T) value[T] { return func(*row) (T, bool) { return x, true } }

// compiler turns the nodes of an expression into terms.
type compiler struct {
	fields []schema.Field
	text   expression
	refs   []scan.Ref
	terms  int
}

// Compile parses an expression, and checks its names and types.
func Compile(text string, fields []schema.Field) (*Filter, error) {
	node, source, err := parse(text)
	if err != nil {
		return nil, err
	}
	c := &compiler{fields: fields, text: source}
	t, err := c.condition(node)
	if err != nil {
		return nil, err
	}
	return &Filter{c.refs, t}, nil
}

// addRef records that a field is read, and returns the index of its cells.
func (c *compiler) addRef(ref scan.Ref, values bool) int {
	i := slices.IndexFunc(c.refs, func(r scan.Ref) bool { return r.Name == ref.Name })
	if i < 0 {
		i, c.refs = len(c.refs), append(c.refs, ref)
	}
	c.refs[i].Values = c.refs[i].Values || values
	return i
}

// name returns the dotted path of a node that names a field.
func (c *compiler) name(node ast.Node) (string, bool) {
	switch n := node.(type) {
	case *ast.IdentifierNode:
		return n.Value, true
	case *ast.StringNode:
		return n.Value, c.text[n.Location().From] == '`'
	case *ast.MemberNode:
		outer, ok := c.name(n.Node)
		if member, isName := n.Property.(*ast.StringNode); ok && isName && !n.Method {
			return outer + "." + member.Value, true
		}
	}
	return "", false
}

func (c *compiler) compile(node ast.Node) (term, error) {
	if c.terms++; c.terms > maxTerms {
		return term{}, errManyTerms
	}
	if t, ok := c.literal(node); ok {
		return t, nil
	}
	if name, ok := c.name(node); ok {
		ref, err := scan.Find(c.fields, name)
		return c.column(ref), err
	}
	switch n := node.(type) {
	case *ast.UnaryNode:
		return c.unary(n)
	case *ast.BinaryNode:
		return c.binary(n)
	case *ast.BuiltinNode:
		if n.Name == "len" && len(n.Arguments) == 1 {
			return c.length(n.Arguments[0])
		}
	}
	return term{}, c.unsupported(node)
}

func (c *compiler) unsupported(node ast.Node) error {
	return fmt.Errorf("%s is not supported; %s", c.text.quote(node), language)
}

func (c *compiler) condition(node ast.Node) (value[bool], error) {
	t, err := c.compile(node)
	if err == nil && t.kind != boolean && t.kind != null {
		err = fmt.Errorf("%s is %s, not true or false; compare it with something", c.text.quote(node), t.kind)
	}
	if err != nil {
		return nil, err
	}
	return as[bool](t), nil
}

func (c *compiler) unary(n *ast.UnaryNode) (term, error) {
	if n.Operator == "-" || n.Operator == "+" {
		zero, difference := &ast.IntegerNode{}, &ast.BinaryNode{Operator: n.Operator, Right: n.Node}
		zero.SetLocation(n.Location())
		difference.SetLocation(n.Location())
		difference.Left = zero
		return c.binary(difference)
	}
	test, err := c.condition(n.Node)
	return conditionOf(func(r *row) (bool, bool) {
		is, known := test(r)
		return !is, known
	}), err
}

func (c *compiler) binary(n *ast.BinaryNode) (term, error) {
	switch n.Operator {
	case "and", "&&":
		return c.logic(n, false)
	case "or", "||":
		return c.logic(n, true)
	}
	left, err := c.compile(n.Left)
	if err != nil {
		return term{}, err
	}
	right := term{literal: n.Right}
	if _, isList := n.Right.(*ast.ArrayNode); !isList || n.Operator != "in" {
		if right, err = c.compile(n.Right); err != nil {
			return term{}, err
		}
	}
	if slices.Contains([]string{"+", "-", "*", "/", "%"}, n.Operator) {
		return c.arithmetic(n, left, right)
	} else if left.isConstant() && right.isConstant() {
		return term{}, fmt.Errorf("%s compares two constants; write a column's name without quotes, or in `backticks`", c.text.quote(n))
	}
	switch n.Operator {
	case "in":
		return c.membership(n, left)
	case "==", "!=", "<", "<=", ">", ">=":
		return c.compare(n, left, right)
	case "startsWith", "endsWith", "contains":
		return c.search(n, left, right)
	}
	return term{}, c.unsupported(n)
}

// logic compiles "and" or "or". deciding is the value of one operand that decides the result.
func (c *compiler) logic(n *ast.BinaryNode, deciding bool) (term, error) {
	left, err := c.condition(n.Left)
	if err != nil {
		return term{}, err
	}
	right, err := c.condition(n.Right)
	return conditionOf(func(r *row) (bool, bool) {
		a, knowsA := left(r)
		if knowsA && a == deciding {
			return deciding, true
		}
		b, knowsB := right(r)
		if knowsB && b == deciding {
			return deciding, true
		}
		return !deciding, knowsA && knowsB
	}), err
}
