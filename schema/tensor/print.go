package tensor

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/internal/ui/display"
)

const (
	edge      = 3    // rows that are kept at each end of a long axis
	shortAxis = 10   // an axis up to this long is printed whole, unless the tensor is large
	large     = 1000 // elements, as in NumPy
	maxShown  = 2000 // elements and rows together; only a tensor of many dimensions reaches it
	maxFields = 20
)

// String returns Text, followed by the shape and the dtype.
func (t Tensor) String() string {
	return fmt.Sprintf("%s shape=%s dtype=%s", t.Text(), t.Shape(), display.Name(t.DType()))
}

// Text prints the values as NumPy does. An axis of over 10, or over 6 in a tensor of over 1,000
// elements, shows its first and last three. Long text is cut too, so the cost has a bound.
func (t Tensor) Text() string {
	return (&printer{budget: maxShown}).text(t, "\n")
}

// printer first picks what to show, then formats the elements alike, and then lays them out.
type printer struct{ budget int }

// node is an element, a row, or the dots that stand for those left out.
type node struct {
	text  string
	rows  []*node // not nil for a row that is not null
	slot  int
	align bool
}

func (p *printer) text(t Tensor, newline string) string {
	longest := shortAxis
	if lo, hi := t.span(); hi-lo > large {
		longest = 2 * edge
	}
	var cells []*node
	root := p.pick(t, longest, &cells)
	p.format(t, cells)

	width := 0
	for _, c := range cells {
		if c.align {
			width = max(width, utf8.RuneCountInString(c.text))
		}
	}
	return grid{width, t.Rank(), newline}.join(root, 0)
}

// pick chooses the rows to show, and adds their elements to cells. It sets the text only of nulls.
func (p *printer) pick(t Tensor, longest int, cells *[]*node) *node {
	p.budget--
	n := &node{slot: t.lo}
	if !t.valid {
		n.text = "null"
	}
	if !t.isArray {
		*cells = append(*cells, n)
	}
	if !t.isArray || !t.valid {
		return n
	}
	n.rows = []*node{}
	for i := 0; i < t.Len(); i++ {
		if p.budget <= 0 || (i == edge && t.Len() > longest) {
			if n.rows, i = append(n.rows, &node{text: "..."}), t.Len()-edge; p.budget <= 0 {
				break
			}
		}
		n.rows = append(n.rows, p.pick(t.row(i), longest, cells))
	}
	return n
}

func (p *printer) format(t Tensor, cells []*node) {
	elements := t.elements()
	kind := elements.DataType().ID()
	var present []*node
	for _, c := range cells {
		c.align = t.isArray && (arrow.IsInteger(kind) || arrow.IsFloating(kind) || arrow.IsDecimal(kind) || kind == arrow.BOOL)
		if c.text == "" {
			present = append(present, c)
		}
	}
	if arrow.IsFloating(kind) {
		formatFloats(elements, present, t.isArray)
		return
	}
	for _, c := range present {
		if kind == arrow.STRUCT || kind == arrow.MAP {
			c.text = p.fields(Tensor{levels: t.levels[len(t.levels)-1:], lo: c.slot, hi: c.slot + 1, valid: true})
		} else {
			c.text = formatElement(elements, c.slot, t.isArray)
		}
	}
}

// fields prints one struct or map, on one line.
func (p *printer) fields(t Tensor) string {
	var pairs []string
	_, fields := t.members()
	count, pair := len(fields), func(i int) (string, Tensor) {
		value, _ := t.Field(fields[i].Name) // a field that cannot be viewed prints as null
		return display.Name(fields[i].Name), value
	}
	if t.elements().DataType().ID() == arrow.MAP {
		keys, _ := t.Field("key")
		values, _ := t.Field("value")
		count, pair = min(keys.Len(), values.Len()), func(i int) (string, Tensor) { return p.text(keys.row(i), ""), values.row(i) }
	}
	for i := range count {
		if i == maxFields || p.budget <= 0 {
			pairs = append(pairs, "...")
			break
		}
		key, value := pair(i)
		pairs = append(pairs, key+": "+p.text(value, ""))
	}
	return "{" + strings.Join(pairs, ", ") + "}"
}

// grid aligns the nodes of one tensor.
type grid struct {
	width, rank int
	newline     string // empty to stay on one line
}

func (g grid) join(n *node, depth int) string {
	if n.align {
		return fmt.Sprintf("%*s", g.width, n.text)
	} else if n.rows == nil {
		return n.text
	}
	separator := " "
	if below := g.rank - depth - 1; below > 0 && g.newline != "" {
		separator = strings.Repeat(g.newline, below) + strings.Repeat(" ", depth+1)
	}
	rows := make([]string, len(n.rows))
	for i, row := range n.rows {
		rows[i] = g.join(row, depth+1)
	}
	return "[" + strings.Join(rows, separator) + "]"
}
