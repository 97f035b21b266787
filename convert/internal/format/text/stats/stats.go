// Package stats records which kinds of value each column holds, so that its type can be inferred.
package stats

import (
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/kind"
)

// Column describes the values of a column, or of a field inside one. A row is a Column whose
// members are the columns. It is saved as JSON.
type Column struct {
	Name     string    `json:",omitzero"`
	Kinds    kind.Set  `json:",omitzero"`
	Examples []Example `json:"First,omitzero"` // the first value of each kind
	Typed    int64     `json:",omitzero"`      // cells that are neither text nor null
	Texts    int64     `json:",omitzero"`
	Words    []string  `json:",omitzero"` // the first few different texts
	Element  *Column   `json:",omitzero"` // of a list
	Members  []*Column `json:",omitzero"` // of an object
	Struct   bool      `json:",omitzero"` // it is declared a struct, so its objects may differ in their keys
	Opaque   bool      `json:"-"`         // its values are not examined

	index     map[string]int // of Members
	simpleKey bool
}

// Example is a value to show in an error.
type Example struct {
	Kinds kind.Set
	Line  int64
	Value string
	Path  string `json:"-"` // of its file; set by Merge
}

// excerpt copies the start of a value, so that its chunk can be freed.
func excerpt(value string) string {
	return strings.Clone(strings.ToValidUTF8(value[:min(len(value), 60)], ""))
}

func (c *Column) addExample(k kind.Set, line int64, value string) {
	c.Examples = append(c.Examples, Example{Kinds: k &^ c.Kinds, Line: line, Value: excerpt(value)})
	c.Kinds |= k
}

// First returns the earliest value of any of the kinds, or the zero Example.
func (c *Column) First(k kind.Set) Example {
	if i := slices.IndexFunc(c.Examples, func(e Example) bool { return e.Kinds.Has(k) }); i >= 0 {
		return c.Examples[i]
	}
	return Example{}
}

// Elements returns Element, and adds it if it is missing.
func (c *Column) Elements() *Column {
	if c.Element == nil {
		c.Element = &Column{Struct: c.Struct}
	}
	return c.Element
}

// Member returns the member with a name, and adds it if it is missing.
func (c *Column) Member(name string) *Column {
	i, _ := c.memberIndex(name)
	return c.Members[i]
}

func (c *Column) memberIndex(name string) (i int, isNew bool) {
	if c.index == nil {
		c.index = make(map[string]int, len(c.Members))
		for i, m := range c.Members {
			c.index[m.Name] = i
		}
	}
	i, known := c.index[name]
	if !known {
		i, name = len(c.Members), strings.Clone(name) // so that its chunk can be freed
		c.index[name], c.Members = i, append(c.Members, &Column{Name: name})
	}
	return i, !known
}

// keepAsJSON drops the members, so that rare keys take no memory.
func (c *Column) keepAsJSON() {
	c.Kinds, c.Members, c.index, c.Opaque = c.Kinds|kind.JSON, nil, nil, true
}

// Merge adds later rows, which come from the file at path.
func (c *Column) Merge(later *Column, path string) {
	known := len(c.Members)
	for _, m := range later.Members {
		c.Member(m.Name)
	}
	c.Struct = c.Struct || later.Struct
	keysDiffer := (c.Kinds & later.Kinds).Has(kind.Object) && (len(c.Members) != known || len(later.Members) != known)
	for _, e := range later.Examples {
		if e.Kinds &^= c.Kinds; e.Kinds != 0 {
			e.Path = path
			c.Examples = append(c.Examples, e)
		}
	}
	c.Kinds, c.Typed, c.Texts = c.Kinds|later.Kinds, c.Typed+later.Typed, c.Texts+later.Texts
	if (keysDiffer && !c.Struct) || c.Kinds.Has(kind.JSON) {
		c.keepAsJSON()
		return
	}
	for _, word := range later.Words {
		c.addWord(word)
	}
	if later.Element != nil {
		c.Elements().Merge(later.Element, path)
	}
	for _, m := range later.Members {
		c.Member(m.Name).Merge(m, path)
	}
}

// CountFields counts the fields inside c, at any depth.
func (c *Column) CountFields() (n int) {
	if c.Element != nil {
		n = c.Element.CountFields()
	}
	for _, m := range c.Members {
		n += 1 + m.CountFields()
	}
	return n
}
