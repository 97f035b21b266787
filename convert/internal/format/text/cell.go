package text

import (
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
)

// cell is one value of a CSV record. The zero cell is an empty one.
type cell struct {
	text   string
	quoted bool
}

func trim(s string) string {
	if s != "" && s[0]-'!' < 0x5e && s[len(s)-1]-'!' < 0x5e { // it starts and ends with visible ASCII
		return s
	}
	return strings.TrimSpace(s)
}

// isNullWord applies only in a column that is not text, so the country code NA survives.
func isNullWord(s string) bool {
	switch s {
	case "", "NA", "na", "N/A", "n/a", "N/a", "#N/A", "#NA", "<NA>", "NaT", "null", "Null", "NULL", "None", "none", "NONE", `\N`:
		return true
	}
	return false
}

// isNull reports whether the user has declared s a null.
func isNull(r *reading.Rules, s string) bool {
	return len(r.Null) > 0 && (slices.Contains(r.Null, s) || slices.Contains(r.Null, trim(s)))
}

// scalarKind tells what a trimmed cell holds. It does not look inside an array.
func scalarKind(s string) kinds {
	if k := numberKind(s); k != 0 {
		return k
	}
	switch {
	case isNullWord(s):
		return kindNullWord
	case s[0] == '[' && s[len(s)-1] == ']':
		return kindList
	case strings.EqualFold(s, "true"), strings.EqualFold(s, "false"):
		return kindBool
	case len(s) > 64:
		return kindText
	}
	if k := timeKind(s); k != 0 {
		return k
	}
	if k := writtenKind(s); k != 0 {
		return k
	}
	return kindText
}

// cellKind tells what a cell holds, and notes the elements of an array in g.
func cellKind(g *Guess, c cell, r *reading.Rules, line func() int64) kinds {
	if c == (cell{}) || isNull(r, c.text) {
		return kindEmpty
	}
	s := trim(c.text)
	k := scalarKind(s)
	if k != kindList {
		return k
	}
	p := parser{data: s, loose: true, rules: r, line: line}
	p.noteElements(g.elements(), 1)
	if p.finish(); p.problem != nil {
		return kindText
	}
	if p.elided {
		return kindList | kindElided
	}
	return kindList
}

// noteCell returns the cell's kind. It stops looking at a column once that is plainly text.
func noteCell(g *Guess, c cell, r *reading.Rules, line func() int64) kinds {
	const enough = 16
	k, isNew := kindText, false
	if c == (cell{}) || (!g.opaque && !slices.Contains(g.Words, c.text) && (len(g.Words) <= fewWords || g.Texts < enough+g.Typed)) {
		k, isNew = cellKind(g, c, r, line), true
	}
	if k == kindText {
		if g.Texts++; isNew {
			g.addWord(c.text)
		}
	} else if k&nullKinds == 0 {
		g.Typed++
	}
	if g.lacks(k) {
		g.add(k, line(), c.text)
	}
	return k
}
