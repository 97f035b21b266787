package text

import (
	"cmp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/build"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/csvfile"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/kind"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/scalar"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/stats"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// inferCSV finds the locale of each column of each file, since files may differ in that, and then the types.
func (in inferrer) inferCSV(tables []*Table) error {
	// Files are evidence about each other only if they have the same delimiter.
	peers, peerMarks := make(map[byte]*stats.ColumnStats), make(map[byte]kind.Set)
	for _, t := range tables {
		d := t.Survey.CSV.Delimiter
		peers[d] = cmp.Or(peers[d], &stats.ColumnStats{})
		peers[d].Merge(&t.Survey.Row, t.Path)
	}
	for d, row := range peers {
		for _, c := range row.Members {
			if c.Kinds.Only(kind.Numbers | kind.Nulls) {
				peerMarks[d] |= c.Kinds & (kind.Point | kind.Comma)
			}
		}
	}
	all, resolved := mergeRows(tables), &stats.ColumnStats{}
	for _, t := range tables {
		row, d := stats.ColumnStats{}, t.Survey.CSV.Delimiter
		for _, own := range t.columns() {
			c := fileColumn{
				inferrer: in, ColumnStats: *own, path: t.Path, semicolons: d == ';', locale: scalar.Locale{Decimal: in.Decimal, Dates: in.Dates},
				inAll: all.Member(own.Name).Kinds, inPeers: peers[d].Member(own.Name).Kinds, peerMarks: peerMarks[d],
			}
			if err := cmp.Or(c.resolveDecimal(), c.resolveDates()); err != nil {
				return err
			}
			if row.Members = append(row.Members, &c.ColumnStats); in.Keeps(own.Name) {
				t.Locales = append(t.Locales, c.locale)
			}
		}
		resolved.Merge(&row, t.Path)
	}
	return in.setSchemas(tables, resolved, func(c *stats.ColumnStats) (arrow.DataType, error) {
		t, err := in.cellType(c)
		if t == nil && err == nil {
			return arrow.BinaryTypes.String, in.checkText(c, all.Member(c.Name).First(kind.Text), tables)
		}
		return t, err
	})
}

// fileColumn is one column of one file. Resolving it sets its locale, and replaces the kinds that depend on that.
type fileColumn struct {
	inferrer
	stats.ColumnStats
	path           string
	semicolons     bool     // the delimiter, which suggests decimal commas
	inAll, inPeers kind.Set // of this column in all files, and in those with the same delimiter
	peerMarks      kind.Set // the decimal marks of any column in the latter
	locale         scalar.Locale
}

// mayHold reports whether the column may get a type of numbers, or of times.
func (c *fileColumn) mayHold(class kind.Set) bool {
	if declared := c.TypeOf(c.Name); declared != "" {
		return !declared.IsBytes() && c.Keeps(c.Name)
	}
	return c.inAll.Only(class | kind.Nulls | kind.NaN)
}

// refuse returns an error about the first value of a kind.
func (c *fileColumn) refuse(k kind.Set, format string, args ...any) error {
	e := c.First(k)
	e.Path = c.path
	return c.errorAt(e, c.Name, "%q %s", e.Value, fault.Textf(format, args...))
}

// decide returns a or b, from the first set that has either. It returns 0 if that set has both, or no set has one.
func decide(a, b kind.Set, sets ...kind.Set) kind.Set {
	for _, set := range sets {
		if k := set & (a | b); k == a|b {
			break
		} else if k != 0 {
			return k
		}
	}
	return 0
}

// decimalMark returns Point or Comma, given the column's kinds. It returns 0 if they are ambiguous.
func (c *fileColumn) decimalMark(k kind.Set) kind.Set {
	mark := decide(kind.Point, kind.Comma, k, c.inPeers, c.peerMarks)
	switch {
	case c.Decimal == ",":
		return kind.Comma
	case c.Decimal == ".", k.Has(kind.Point) && k.Has(kind.Comma):
		return kind.Point
	case k.Has(kind.Dotted) && !c.inPeers.Has(kind.Point|kind.Comma): // 1.234.567 is a number only among decimal commas
		if !c.semicolons {
			return kind.Point
		}
	case k.Has(kind.Comma) && !c.inPeers.Has(kind.Point) && c.peerMarks.Has(kind.Point) && !c.semicolons: // ids such as "1,2"
		return kind.Point
	case mark == 0 && (k.Has(kind.MaybeComma) || (k.Has(kind.MaybePoint) && c.semicolons)),
		mark == kind.Comma && k.Has(kind.MaybePoint) && !k.Has(kind.Comma) && !c.semicolons:
		return 0
	}
	return cmp.Or(mark, kind.Point)
}

func (c *fileColumn) resolveDecimal() error {
	k := c.Kinds
	if c.Kinds &^= kind.Marks; !k.Has(kind.Marks) {
		return nil
	} else if !c.mayHold(kind.Numbers) {
		c.Kinds |= kind.Text
		return nil
	}
	mark := c.decimalMark(k)
	if mark == 0 {
		return c.refuse(kind.MaybePoint|kind.MaybeComma, "may have a decimal mark or a separator of thousands; pass %s or %s to say which is the decimal mark",
			fault.Option("decimal", "."), fault.Option("decimal", ","))
	}
	fraction, thousands, invalid := kind.MaybePoint, kind.MaybeComma, kind.Comma|kind.Dotted
	if c.locale.Decimal = "."; mark == kind.Comma {
		c.locale.Decimal, fraction, thousands, invalid = ",", kind.MaybeComma, kind.MaybePoint, kind.Point
	}
	if k.Has(fraction) {
		c.Kinds |= kind.Float
	}
	if k.Has(thousands) {
		c.Kinds |= kind.Integer | kind.Negative
	}
	if !c.Kinds.Has(kind.Float) && c.Decimal == "" && (mark != kind.Comma || !c.semicolons) {
		invalid |= kind.Spaced
	}
	switch asText := kind.Declare(c.Name, schema.String); {
	case c.TypeOf(c.Name) != "": // a value that does not fit is refused when it is read
		return nil
	case k.Has(invalid) && (c.Decimal != "" || (k.Has(kind.Point) && k.Has(kind.Comma))):
		return c.refuse(invalid, "is no number where the decimal mark is %q; mend it, or pass %s", c.locale.Decimal, asText)
	case k&invalid == kind.Spaced:
		return c.refuse(invalid, "may be one number or several; pass %s to read it as one, or %s", fault.Option("decimal", c.locale.Decimal), asText)
	case k.Has(invalid), mark == kind.Comma && c.Decimal == "" && !c.semicolons && k.Has(kind.Comma): // 8,20 may be the labels 8 and 20
		return c.refuse(kind.Comma|kind.Dotted, "may be a number or a list; pass %s to read it as a number, or %s", fault.Option("decimal", ","), asText)
	}
	return nil
}

func (c *fileColumn) resolveDates() error {
	k := c.Kinds
	if c.Kinds &^= kind.Orders; !k.Has(kind.Orders) || !c.mayHold(kind.Times) {
		return nil
	}
	given := map[string]kind.Set{"dmy": kind.DayFirst, "mdy": kind.MonthFirst}[c.Dates]
	order := cmp.Or(given, decide(kind.DayFirst, kind.MonthFirst, k, c.inPeers))
	switch invalid, asText := k&(kind.DayFirst|kind.MonthFirst)&^order, kind.Declare(c.Name, schema.String); {
	case invalid != 0 && order != 0:
		return c.refuse(invalid, "is no date in the order %s; pass %s with the other, or %s", c.Dates, fault.Option("dates"), asText)
	case invalid != 0:
		return c.refuse(kind.DayFirst, "has the day first, but %q the month; mend one, or pass %s", c.First(kind.MonthFirst).Value, asText)
	case order == 0:
		return c.refuse(kind.EitherFirst, "may have the day or the month first, and no other date tells; pass %s or %s",
			fault.Option("dates", "dmy"), fault.Option("dates", "mdy"))
	}
	c.locale.Dates = map[kind.Set]string{kind.DayFirst: "dmy", kind.MonthFirst: "mdy"}[order]
	return nil
}

// cellType returns nil if no type holds the values but text.
func (in inferrer) cellType(c *stats.ColumnStats) (arrow.DataType, error) {
	declared, err := in.declaredType(c, c.Name)
	if err != nil || (declared != nil && (!c.Kinds.Has(kind.List) || arrow.IsBinaryLike(declared.ID()))) {
		return declared, err
	}
	if declared != nil || c.Kinds&^(kind.Nulls|kind.NaN|kind.Elided) == kind.List {
		if e := c.First(kind.Elided); c.Kinds.Has(kind.Elided) {
			return nil, in.errorAt(e, c.Name, "%q lost values when it was written with ...; write the arrays as lists, or pass %s", e.Value, kind.Declare(c.Name, schema.String))
		}
		element, err := in.valueType(c.Elements(), c.Name)
		if err != nil || element == build.JSONType { // a mixed array may not be valid JSON
			return arrow.BinaryTypes.String, err
		}
		return arrow.ListOf(element), nil
	}
	if t := c.Kinds.Type(); t != arrow.BinaryTypes.String {
		return t, nil
	}
	return nil, nil
}

// checkText fails if a column would be text only because of a few cells. e is its first text, if any.
func (in inferrer) checkText(c *stats.ColumnStats, e stats.Example, tables []*Table) error {
	onlyNumbers := (c.Kinds & kind.Typed).Only(kind.Numbers)
	switch {
	case c.Kinds.Has(kind.Code), c.Typed == 0:
		return nil
	case c.Texts > 0 && onlyNumbers && areLedgerNegatives(c.Words):
		return in.errorAt(e, c.Name, "%q may be a negative number; write it with a minus in front, or pass %s", e.Value, kind.Declare(c.Name, schema.String))
	case c.Texts > 0 && !c.TextIsRare():
		return nil
	case c.Texts > 0:
		var advice fault.Text
		i := slices.IndexFunc(tables, func(t *Table) bool { return t.Path == e.Path })
		if ending := tables[i].Survey.Ending; e.Line >= ending.LastTyped {
			advice = csvfile.FooterAdvice(in.Rules, e.Line, ending.Last)
		}
		return in.errorAt(e, c.Name, "%q would make the column text; pass %s%s", e.Value, c.TextRemedies(), advice)
	case onlyNumbers && c.First(kind.Marks).Line == 0: // integers of over 64 bits are ids
		return nil
	case onlyNumbers:
		return in.inexactError(c, kind.Declare(c.Name, schema.String))
	}
	values := slices.DeleteFunc(slices.Clone(c.Examples), func(e stats.Example) bool { return !e.Kinds.Has(kind.Typed) })
	first, last := values[0], values[len(values)-1]
	return in.errorAt(last, c.Name, "no one type holds %q and the values before it, such as %q; mend it, or pass %s",
		last.Value, first.Value, kind.Declare(c.Name, schema.String))
}

// areLedgerNegatives reports whether all the words are numbers such as (1.5) or 1.5-, as accounting programs write -1.5.
func areLedgerNegatives(words []string) bool {
	for _, word := range words {
		word = scalar.Trim(word)
		number, found := strings.CutSuffix(word, "-")
		if strings.HasPrefix(word, "(") {
			number, found = strings.CutSuffix(word[1:], ")")
		}
		if !found || number == "" || !scalar.Kind(number).Has(kind.Integer|kind.Marks) {
			return false
		}
	}
	return len(words) > 0
}
