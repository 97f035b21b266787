package text

import (
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// fewWords is the most different words that may all stand for missing values.
const fewWords = 3

// addWord keeps one word more than fewWords, which shows that there are more.
func (g *Guess) addWord(word string) {
	if word = excerpt(word); len(g.Words) <= fewWords && !slices.Contains(g.Words, word) {
		g.Words = append(g.Words, word)
	}
}

// mayHoldCodes reports whether the column has texts such as "B42" among integers, which may all be codes.
func (g *Guess) mayHoldCodes() bool {
	isCode := func(word string) bool { return digits.MatchString(word) && word[0] != '#' } // #DIV/0! is a spreadsheet's error
	return g.Kinds&typedKinds&^(kindInteger|kindInexact) == 0 && slices.ContainsFunc(g.Words, isCode)
}

// hasStrays reports whether the texts of a column are exceptions among its other values.
func (g *Guess) hasStrays() bool {
	words := int64(len(g.Words))
	if words > fewWords { // many different codes, such as those of cancelled invoices, are no typing errors
		return 20*g.Texts <= g.Typed && !g.mayHoldCodes()
	}
	return 20*g.Texts <= g.Typed || (words < g.Typed && g.Texts < 10*g.Typed && !g.mayHoldCodes())
}

func (g *Guess) strayRemedies() fault.Text {
	remedy := fault.Textf("%s to keep the column as text", typeFlag(g.Name, schema.String))
	if len(g.Words) > fewWords {
		return fault.Textf("each text that marks a missing value to %s, or %s", fault.Option("null"), remedy)
	}
	words := make([]string, len(g.Words))
	for i, word := range g.Words {
		words[i] = trim(word)
	}
	return fault.Textf("%s for missing values, or %s", fault.Option("null", words), remedy)
}

// checkText fails if a few cells are all that makes a column of CSV text.
func (s settler) checkText(g *Guess, tables []*Table) error {
	asText := typeFlag(g.Name, schema.String)
	switch typed := g.Kinds & typedKinds; {
	case g.Kinds&kindCode != 0, g.Typed == 0, g.Texts > 0 && !g.hasStrays():
		return nil
	case g.Texts > 0:
		e, advice := g.first(kindText), fault.Text{}
		i := slices.IndexFunc(tables, func(t *Table) bool { return t.Path == e.path })
		if ending := tables[i].Survey.Ending; e.Line >= ending.LastTyped {
			advice = footerAdvice(s.Rules, e.Line, ending.Last)
		}
		return s.complain(e, g.Name, "%q would make the column text; pass %s%s", e.Value, g.strayRemedies(), advice)
	case typed&^numberKinds == 0 && g.first(markKinds).Line == 0: // integers of over 64 bits are ids
		return nil
	case typed&^numberKinds == 0:
		return s.inexact(g, asText)
	}
	values := slices.DeleteFunc(slices.Clone(g.First), func(e example) bool { return e.Kinds&typedKinds == 0 })
	first, odd := values[0], values[len(values)-1]
	return s.complain(odd, g.Name, "no one type holds %q and the values before it, such as %q; mend it, or pass %s", odd.Value, first.Value, asText)
}
