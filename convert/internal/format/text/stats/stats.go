// Package stats records which kinds of value each column holds, so that its type can be inferred.
package stats

import (
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/kind"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/scalar"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// ColumnStats describes the values of a column, or of a field inside one. A row is one too, whose
// members are the columns. It is saved as JSON.
type ColumnStats struct {
	Name     string         `json:",omitzero"`
	Kinds    kind.Set       `json:",omitzero"`
	Examples []Example      `json:"First,omitzero"` // the first value of each kind
	Typed    int64          `json:",omitzero"`      // cells that are neither text nor null
	Texts    int64          `json:",omitzero"`
	Words    []string       `json:",omitzero"` // the first few different texts
	Element  *ColumnStats   `json:",omitzero"` // of a list
	Members  []*ColumnStats `json:",omitzero"` // of an object
	Struct   bool           `json:",omitzero"` // it is declared a struct, so its objects may differ in their keys
	Opaque   bool           `json:"-"`         // its values are not examined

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

func (c *ColumnStats) addExample(k kind.Set, line int64, value string) {
	c.Examples = append(c.Examples, Example{Kinds: k &^ c.Kinds, Line: line, Value: excerpt(value)})
	c.Kinds |= k
}

// First returns the earliest value of any of the kinds, or the zero Example.
func (c *ColumnStats) First(k kind.Set) Example {
	if i := slices.IndexFunc(c.Examples, func(e Example) bool { return e.Kinds.Has(k) }); i >= 0 {
		return c.Examples[i]
	}
	return Example{}
}

// Elements returns Element, and adds it if it is missing.
func (c *ColumnStats) Elements() *ColumnStats {
	if c.Element == nil {
		c.Element = &ColumnStats{Struct: c.Struct}
	}
	return c.Element
}

// Member returns the member with a name, and adds it if it is missing.
func (c *ColumnStats) Member(name string) *ColumnStats {
	i, _ := c.memberIndex(name)
	return c.Members[i]
}

func (c *ColumnStats) memberIndex(name string) (i int, isNew bool) {
	if c.index == nil {
		c.index = make(map[string]int, len(c.Members))
		for i, m := range c.Members {
			c.index[m.Name] = i
		}
	}
	i, known := c.index[name]
	if !known {
		i, name = len(c.Members), strings.Clone(name) // so that its chunk can be freed
		c.index[name], c.Members = i, append(c.Members, &ColumnStats{Name: name})
	}
	return i, !known
}

// keepAsJSON drops the members, so that rare keys take no memory.
func (c *ColumnStats) keepAsJSON() {
	c.Kinds, c.Members, c.index, c.Opaque = c.Kinds|kind.JSON, nil, nil, true
}

// Merge adds later rows, which come from the file at path.
func (c *ColumnStats) Merge(later *ColumnStats, path string) {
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
func (c *ColumnStats) CountFields() (n int) {
	if c.Element != nil {
		n = c.Element.CountFields()
	}
	for _, m := range c.Members {
		n += 1 + m.CountFields()
	}
	return n
}

// maxNullWords is the most different words that may all mark missing values.
const maxNullWords = 3

// addWord keeps one word more than maxNullWords, to show that there are too many.
func (c *ColumnStats) addWord(word string) {
	if word = excerpt(word); len(c.Words) <= maxNullWords && !slices.Contains(c.Words, word) {
		c.Words = append(c.Words, word)
	}
}

// TextIsRare reports whether the texts of a column seem to be mistakes or marks of missing values.
func (c *ColumnStats) TextIsRare() bool {
	// Texts such as B42 among integers may all be codes, but #DIV/0! is a spreadsheet's error.
	isCode := func(word string) bool { return strings.ContainsAny(word, "0123456789") && word[0] != '#' }
	hasCodes := (c.Kinds & kind.Typed).Only(kind.Integer|kind.Inexact) && slices.ContainsFunc(c.Words, isCode)
	words, isRare := int64(len(c.Words)), 20*c.Texts <= c.Typed
	if words > maxNullWords {
		return isRare && !hasCodes
	}
	return isRare || (words < c.Typed && c.Texts < 10*c.Typed && !hasCodes)
}

// TextRemedies returns the options that read a column with a few texts in it.
func (c *ColumnStats) TextRemedies() fault.Text {
	remedy := fault.Textf("%s to keep the column as text", kind.Declare(c.Name, schema.String))
	if len(c.Words) > maxNullWords {
		return fault.Textf("each text that marks a missing value to %s, or %s", fault.Option("null"), remedy)
	}
	words := make([]string, len(c.Words))
	for i, word := range c.Words {
		words[i] = scalar.Trim(word)
	}
	return fault.Textf("%s for missing values, or %s", fault.Option("null", words), remedy)
}
