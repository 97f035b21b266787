// Package filter checks an expression against a dataset's fields, and tests rows with it.
//
// The expr library parses the text. What an expression means is settled here, since it chooses the
// rows that tickets stand for: nulls follow SQL, integers are exact, and none of it may change with
// a library's version. There are no loops, so a row costs at most the expression's size.
package filter

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"

	"github.com/flightsrv/flightsrv/internal/scan"
	"github.com/flightsrv/flightsrv/schema"
)

const (
	maxText  = 256 << 10
	maxTerms = 512 // the values of a list do not count, since they go into a set

	language = "a filter has ==, !=, <, <=, >, >=, in [1, 2], and, or, not, + - * / %, len(x), x == null, " +
		"and startsWith, endsWith and contains; a name with spaces goes in `backticks`"
)

// Filter is an expression that is true or not of each row. It is safe for concurrent use.
type Filter struct {
	Refs []scan.Ref // the fields that it reads
	test value[bool]
}

// Test returns whether the expression is true of each row. Where it is unknown, it is not.
func (f *Filter) Test(b scan.Block) ([]bool, error) {
	kept, at := make([]bool, b.Rows), &row{cells: b.Cells}
	for at.i = range kept {
		is, known := f.test(at)
		if kept[at.i] = is && known; at.overflowed {
			return nil, fmt.Errorf("in row %d its integers overflow 64 bits; make one a float, as in x * 1.0", b.First+int64(at.i))
		}
	}
	return kept, nil
}

// row is the one at hand.
type row struct {
	cells      []*scan.Cells
	i          int
	overflowed bool
}

// value gives a term's value in a row, unless it is null there.
type value[T any] func(*row) (_ T, known bool)

func constant[T any](x T) value[T] { return func(*row) (T, bool) { return x, true } }

// compiler turns the nodes of an expression into terms.
type compiler struct {
	fields []schema.Field
	source []rune
	refs   []scan.Ref
	terms  int
}

var sqlNullTest = regexp.MustCompile(`(?i)\bis\s+(not\s+)?(null|none)\b`)

// Compile parses an expression, and checks its names and types.
func Compile(text string, fields []schema.Field) (*Filter, error) {
	if len(text) > maxText {
		return nil, fmt.Errorf("it is over %d KiB long; give the rows a column that marks them", maxText>>10)
	}
	tree, err := parser.ParseWithConfig(text, &conf.Config{MaxNodes: maxText, DisableIfOperator: true})
	if e, ok := errors.AsType[*file.Error](err); ok {
		remedy := language
		if sqlNullTest.MatchString(text) {
			remedy = "test for a null with x == null or x != null"
		}
		return nil, fmt.Errorf("%.200s at character %d; %s", e.Message, e.From+1, remedy)
	} else if err != nil {
		return nil, err
	}
	c := &compiler{fields: fields, source: []rune(text)}
	t, err := c.condition(tree.Node)
	if err != nil {
		return nil, err
	}
	return &Filter{c.refs, t}, nil
}

// read returns the index of a field's cells.
func (c *compiler) read(ref scan.Ref, values bool) int {
	i := slices.IndexFunc(c.refs, func(r scan.Ref) bool { return r.Name == ref.Name })
	if i < 0 {
		i, c.refs = len(c.refs), append(c.refs, ref)
	}
	c.refs[i].Values = c.refs[i].Values || values
	return i
}

// name returns the dotted path that a node spells, if it does.
func (c *compiler) name(node ast.Node) (string, bool) {
	switch n := node.(type) {
	case *ast.IdentifierNode:
		return n.Value, true
	case *ast.StringNode:
		return n.Value, c.source[n.Location().From] == '`'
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
		return term{}, fmt.Errorf("it has over %d terms; test for one of many values with x in [1, 2, 3]", maxTerms)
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
	return term{}, unsupported(node)
}

func unsupported(node ast.Node) error {
	return fmt.Errorf("%.100s is not supported; %s", node.String(), language)
}

func (c *compiler) condition(node ast.Node) (value[bool], error) {
	t, err := c.compile(node)
	if err == nil && t.kind != truth && t.kind != null {
		err = fmt.Errorf("%.100s is %s, not true or false; compare it with something", node.String(), t.kind)
	}
	if err != nil {
		return nil, err
	}
	return as[bool](t), nil
}

func (c *compiler) unary(n *ast.UnaryNode) (term, error) {
	if n.Operator == "-" || n.Operator == "+" {
		return c.binary(&ast.BinaryNode{Operator: n.Operator, Left: &ast.IntegerNode{}, Right: n.Node})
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
	// The parser binds "not" closer than a comparison. Those who write Python or SQL mean otherwise.
	if not, ok := n.Left.(*ast.UnaryNode); ok && not.Operator == "not" && !c.isNegatedOperator(not) {
		return c.compile(&ast.UnaryNode{Operator: "not", Node: &ast.BinaryNode{Operator: n.Operator, Left: not.Node, Right: n.Right}})
	}
	left, err := c.compile(n.Left)
	if err != nil {
		return term{}, err
	} else if n.Operator == "in" {
		return c.membership(n, left)
	}
	right, err := c.compile(n.Right)
	if err != nil {
		return term{}, err
	}
	switch n.Operator {
	case "==", "!=", "<", "<=", ">", ">=":
		return compare(n, left, right)
	case "+", "-", "*", "/", "%":
		return arithmetic(n, left, right)
	case "startsWith", "endsWith", "contains":
		return search(n, left, right)
	}
	return term{}, unsupported(n)
}

// isNegatedOperator tells the "not" of "x not in y", which follows its operand's start, from one that leads.
func (c *compiler) isNegatedOperator(not *ast.UnaryNode) bool {
	inner, ok := not.Node.(*ast.BinaryNode)
	return ok && inner.Left.Location().From < not.Location().From
}

// logic joins two conditions, of which one that has the deciding value settles the whole.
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
