package text

import (
	"slices"
	"strings"
)

// kinds is the set of things that a column has been seen to hold.
type kinds uint32

const (
	kindBool kinds = 1 << iota

	kindInteger
	kindNegative // an integer below zero
	kindUnsigned // an integer that only uint64 holds
	kindInexact  // an integer that float64 would round
	kindFloat
	kindNaN
	kindPoint      // a number only if the decimal mark is a point: 1.5 or 1,234,567
	kindComma      // a number only if it is a comma: 1,5 or 1.234,5
	kindMaybePoint // 1.234
	kindMaybeComma // 1,234
	kindDotted     // 1.234.567, which may be a version or an address
	kindSpaced     // 1 234, which may be two numbers

	kindDate
	kindLocalTime
	kindZonedTime
	kindNanos       // a time with digits beyond microseconds
	kindFar         // a date that nanoseconds do not reach
	kindDayFirst    // 31/01/2024
	kindMonthFirst  // 01/31/2024
	kindEitherFirst // 01/02/2024

	kindEmpty
	kindNullWord
	kindCode // 007 or +44
	kindText
	kindList
	kindElided // an array that NumPy has shortened with ...
	kindObject
	kindJSON // objects that no one struct holds

	markKinds   = kindPoint | kindComma | kindMaybePoint | kindMaybeComma | kindDotted | kindSpaced
	numberKinds = kindInteger | kindNegative | kindUnsigned | kindInexact | kindFloat | kindNaN | markKinds
	orderKinds  = kindDayFirst | kindMonthFirst | kindEitherFirst
	timeKinds   = kindDate | kindLocalTime | kindZonedTime | kindNanos | kindFar | orderKinds
	typedKinds  = kindBool | numberKinds&^kindNaN | timeKinds | kindList
	nullKinds   = kindEmpty | kindNullWord
)

// withPoint settles a number's kinds, where the decimal mark can only be a point.
func (k kinds) withPoint() kinds {
	if k&(kindPoint|kindMaybePoint) != 0 {
		return kindFloat
	}
	return k
}

// Guess is what the values of a column have shown of its type. A row is a Guess too: an object.
type Guess struct {
	Name    string    `json:",omitzero"`
	Kinds   kinds     `json:",omitzero"`
	First   []example `json:",omitzero"` // the values that brought new kinds
	Typed   int64     `json:",omitzero"` // cells that are not text
	Texts   int64     `json:",omitzero"`
	Words   []string  `json:",omitzero"` // the first different texts
	Element *Guess    `json:",omitzero"` // of a list
	Members []*Guess  `json:",omitzero"` // of an object
	Struct  bool      `json:",omitzero"` // it is declared one, so its objects may differ in their keys

	sum     sum
	index   map[string]int
	isPlain bool // its name needs no escapes
	opaque  bool // its values are kept as text, whatever they are
}

// example is a value to show in a message.
type example struct {
	Kinds kinds
	Line  int64
	Value string
	path  string // of its file, once several are merged
}

func (g *Guess) lacks(k kinds) bool { return k&^g.Kinds != 0 }

// excerpt copies the start of a value, so that it does not keep its whole chunk alive.
func excerpt(value string) string {
	const shown = 60
	return strings.Clone(strings.ToValidUTF8(value[:min(len(value), shown)], ""))
}

func (g *Guess) add(k kinds, line int64, value string) {
	g.First = append(g.First, example{Kinds: k &^ g.Kinds, Line: line, Value: excerpt(value)})
	g.Kinds |= k
}

// first returns the earliest value of any of the kinds.
func (g *Guess) first(k kinds) example {
	if i := slices.IndexFunc(g.First, func(e example) bool { return e.Kinds&k != 0 }); i >= 0 {
		return g.First[i]
	}
	return example{}
}

func (g *Guess) elements() *Guess {
	if g.Element == nil {
		g.Element = &Guess{Struct: g.Struct}
	}
	return g.Element
}

// place returns the index of a member, which it adds if it is new.
func (g *Guess) place(name string) (i int, isNew bool) {
	if g.index == nil {
		g.index = make(map[string]int, len(g.Members))
		for i, m := range g.Members {
			g.index[m.Name] = i
		}
	}
	i, known := g.index[name]
	if !known {
		i, name = len(g.Members), strings.Clone(name) // or it would keep its whole chunk alive
		g.index[name], g.Members = i, append(g.Members, &Guess{Name: name})
	}
	return i, !known
}

func (g *Guess) member(name string) *Guess {
	i, _ := g.place(name)
	return g.Members[i]
}

// keepAsJSON forgets the members, so that keys which never come again cost nothing.
func (g *Guess) keepAsJSON() {
	g.Kinds, g.Members, g.index, g.opaque = g.Kinds|kindJSON, nil, nil, true
}

func (g *Guess) hasKeysOf(other *Guess) bool {
	known := len(g.Members)
	for _, m := range other.Members {
		g.place(m.Name)
	}
	return len(g.Members) == known && len(other.Members) == known
}

// merge adds later rows, which are those of the file at path.
func (g *Guess) merge(later *Guess, path string) {
	g.Struct = g.Struct || later.Struct
	differs := g.Kinds&later.Kinds&kindObject != 0 && !g.Struct && !g.hasKeysOf(later)
	for _, e := range later.First {
		if e.Kinds &^= g.Kinds; e.Kinds != 0 {
			e.path = path
			g.First = append(g.First, e)
		}
	}
	g.Kinds, g.Typed, g.Texts = g.Kinds|later.Kinds, g.Typed+later.Typed, g.Texts+later.Texts
	if differs || g.Kinds&kindJSON != 0 {
		g.keepAsJSON()
		return
	}
	g.sum.merge(later.sum)
	for _, word := range later.Words {
		g.addWord(word)
	}
	if later.Element != nil {
		g.elements().merge(later.Element, path)
	}
	for _, m := range later.Members {
		g.member(m.Name).merge(m, path)
	}
}

// fields counts the fields inside g, at any depth.
func (g *Guess) fields() (n int) {
	if g.Element != nil {
		n = g.Element.fields()
	}
	for _, m := range g.Members {
		n += 1 + m.fields()
	}
	return n
}
