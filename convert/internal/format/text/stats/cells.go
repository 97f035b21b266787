package stats

import (
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/kind"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/lex"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/scalar"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// maxNullWords is the most different words that may all mark missing values.
const maxNullWords = 3

// Cell adds a cell to c, and returns its kind. It stops parsing once the column is clearly text.
func (o *Observer) Cell(c *Column, cell scalar.Cell) kind.Set {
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
func (o *Observer) CellKind(c *Column, cell scalar.Cell) kind.Set {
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

// addWord keeps one word more than maxNullWords, to show that there are too many.
func (c *Column) addWord(word string) {
	if word = excerpt(word); len(c.Words) <= maxNullWords && !slices.Contains(c.Words, word) {
		c.Words = append(c.Words, word)
	}
}

// TextIsRare reports whether the texts of a column seem to be mistakes or marks of missing values.
func (c *Column) TextIsRare() bool {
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
func (c *Column) TextRemedies() fault.Text {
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
