package filter

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/parser/lexer"
)

const (
	maxText  = 256 << 10
	maxTerms = 512 // the values of a list do not count, since they go into a set

	language = "a filter has ==, !=, <, <=, >, >=, in [1, 2], and, or, not, + - * / %, len(x), x == null, " +
		"and startsWith, endsWith and contains; a name with spaces goes in `backticks`"
)

var (
	errManyTerms = fmt.Errorf("it has over %d terms; test for one of many values with x in [1, 2, 3]", maxTerms)
	sqlNullTest  = regexp.MustCompile(`(?i)\bis\s+(not\s+)?(null|none)\b`)
)

// expression is a filter's text. The parser's locations count runes.
type expression []rune

// parse reads an expression with the precedence of Python and SQL.
func parse(text string) (ast.Node, expression, error) {
	if len(text) > maxText {
		return nil, nil, fmt.Errorf("it is over %d KiB long; give the rows a column that marks them", maxText>>10)
	}
	config := &conf.Config{MaxNodes: maxText, DisableIfOperator: true}
	tree, err := parser.ParseWithConfig(text, config)
	if e, ok := errors.AsType[*file.Error](err); ok {
		remedy := language
		if sqlNullTest.MatchString(text) {
			remedy = "test for a null with x == null or x != null"
		} else if strings.Contains(e.Message, "out of range") {
			remedy = "write an integer above 2^63-1 as a sum of two"
		}
		return nil, nil, fmt.Errorf("%.200s at character %d; %s", e.Message, e.From+1, remedy)
	}
	tokens, lexErr := lexer.Lex(tree.Source)
	if err = errors.Join(err, lexErr, expression(text).checkTokens(tokens)); err != nil {
		return nil, nil, err
	}
	bracketed := expression(text).parenthesizeNots(tokens)
	tree, err = parser.ParseWithConfig(string(bracketed), config)
	return tree.Node, bracketed, err
}

// checkTokens refuses too many operators, and comments, since x // 2 would be read as one.
func (s expression) checkTokens(tokens []lexer.Token) error {
	end, operators := 0, 0
	for _, t := range tokens {
		from := t.From
		if t.Kind == lexer.EOF {
			from = len(s)
		}
		if strings.TrimSpace(string(s[end:max(from, end)])) != "" {
			return fmt.Errorf("// and /* are not supported; %s", language)
		}
		if end = t.To; t.Kind == lexer.Operator && t.Value != "," && t.Value != "-" {
			operators++
		}
	}
	if operators > maxTerms {
		return errManyTerms
	}
	return nil
}

// parenthesizeNots extends each "not" to the next "and" or "or". The parser reads not x == 1 as (not x) == 1.
func (s expression) parenthesizeNots(tokens []lexer.Token) (bracketed expression) {
	open, done := []int{0}, 0 // at each depth, the brackets that were added and are not yet closed
	insert := func(at int, text string) {
		bracketed, done = append(append(bracketed, s[done:at]...), []rune(text)...), at
	}
	for i, t := range tokens {
		last := len(open) - 1
		switch {
		case t.Is(lexer.Bracket, "(", "[", "{"):
			open = append(open, 0)
		case t.Is(lexer.Operator, "not") && (i == 0 || tokens[i-1].Kind == lexer.Operator || tokens[i-1].Is(lexer.Bracket, "(", "[", "{")):
			insert(t.To, "(")
			open[last]++
		case t.Kind == lexer.Bracket || t.Is(lexer.Operator, "and", "or", "&&", "||", ","):
			insert(t.From, strings.Repeat(")", open[last]))
			if open[last] = 0; t.Kind == lexer.Bracket {
				open = open[:last]
			}
		}
	}
	insert(len(s), strings.Repeat(")", open[0]))
	return bracketed
}

// quote returns the approximate text of a node. Node.String can take exponential time, since
// both halves of 1 < x < 2 share x.
func (s expression) quote(node ast.Node) string {
	from, to := node.Location().From, node.Location().To
	for _, side := range []func(*ast.BinaryNode) ast.Node{
		func(n *ast.BinaryNode) ast.Node { return n.Left },
		func(n *ast.BinaryNode) ast.Node { return n.Right },
	} {
		edge := node
		for n, ok := edge.(*ast.BinaryNode); ok; n, ok = edge.(*ast.BinaryNode) {
			edge = side(n)
		}
		from, to = min(from, edge.Location().From), max(to, edge.Location().To)
	}
	if _, isBinary := node.(*ast.BinaryNode); isBinary { // a list or a call on the right extends past its location
		for to < len(s) && !unicode.IsSpace(s[to]) {
			to++
		}
	}
	return fmt.Sprintf("%.100q", string(s[from:to]))
}
