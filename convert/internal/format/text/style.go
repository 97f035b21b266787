package text

import (
	"cmp"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// settleCells first settles how each file writes its numbers and dates, since files may differ in that.
func (s settler) settleCells(tables []*Table) error {
	all, plain := merged(tables), &Guess{}
	kin, marks := make(map[byte]*Guess), make(map[byte]kinds) // by delimiter: another one shows another writer
	for _, t := range tables {
		d := t.Survey.CSV.Delimiter
		kin[d] = cmp.Or(kin[d], &Guess{})
		kin[d].merge(&t.Survey.Row, t.Path)
	}
	for d, row := range kin {
		for _, g := range row.Members {
			if g.Kinds&^(numberKinds|nullKinds) == 0 {
				marks[d] |= g.Kinds & (kindPoint | kindComma)
			}
		}
	}
	for _, t := range tables {
		row, d := Guess{}, t.Survey.CSV.Delimiter
		for _, own := range t.columns() {
			c := column{settler: s, Guess: *own, path: t.Path, delimiter: d, all: all.member(own.Name).Kinds, kin: kin[d].member(own.Name).Kinds, marks: marks[d], style: styleOf(s.Rules)}
			if err := c.settleMark(); err != nil {
				return err
			}
			if err := c.settleOrder(); err != nil {
				return err
			}
			if row.Members = append(row.Members, &c.Guess); s.Keeps(own.Name) {
				t.Styles = append(t.Styles, c.style)
			}
		}
		plain.merge(&row, t.Path)
	}
	return s.giveSchemas(tables, plain, func(g *Guess) (arrow.DataType, error) { return s.cellType(g, tables) })
}

// column is one column of one file. Settling it leaves only kinds that say nothing of style.
type column struct {
	settler
	Guess
	path      string
	delimiter byte
	all, kin  kinds // of this column in all files, and in those of its delimiter
	marks     kinds // that any column of numbers shows in the latter
	style     style
}

// matters reports whether the column may come to have a type of the class.
func (c *column) matters(class kinds) bool {
	if declared := c.TypeOf(c.Name); declared != "" {
		return !declared.IsBytes() && c.Keeps(c.Name)
	}
	return c.all&^(class|nullKinds|kindNaN) == 0
}

func (c *column) doubt(k kinds, format string, args ...any) error {
	e := c.first(k)
	e.path = c.path
	return c.complain(e, c.Name, "%q "+format, append([]any{e.Value}, args...)...)
}

// sure returns a or b, as the first of the sets that has any of them says, or 0 if that has both.
func sure(a, b kinds, sets ...kinds) kinds {
	for _, set := range sets {
		if k := set & (a | b); k == a|b {
			break
		} else if k != 0 {
			return k
		}
	}
	return 0
}

func (c *column) settleMark() error {
	k := c.Kinds
	if c.Kinds &^= markKinds; k&markKinds == 0 || !c.matters(numberKinds) {
		c.Kinds |= min(k&markKinds, 1) * kindText
		return nil
	}
	european := c.delimiter == ';'
	mark := map[string]kinds{".": kindPoint, ",": kindComma}[c.Decimal]
	if mark == 0 {
		mark = sure(kindPoint, kindComma, k, c.kin, c.marks)
		isOwn := c.kin&(kindPoint|kindComma) != 0
		switch {
		case k&kindPoint != 0 && k&kindComma != 0:
			mark = kindPoint
		case k&kindDotted != 0 && !isOwn: // it is a number only among decimal commas
			if mark != kindComma || !european {
				mark = kindPoint
			}
		case k&kindComma != 0 && c.kin&kindPoint == 0 && c.marks&kindPoint != 0 && !european: // such as the ids "1,2"
			mark = kindPoint
		case k&kindMaybeComma != 0 && mark == 0, k&kindMaybePoint != 0 && ((mark == 0 && european) || (mark == kindComma && k&kindComma == 0 && !european)):
			return c.doubt(kindMaybePoint|kindMaybeComma, "may have a decimal mark or a separator of thousands; pass %s or %s to say which is the decimal mark", fault.Option("decimal", "."), fault.Option("decimal", ","))
		}
	}
	fraction, thousands, alien := kindMaybePoint, kindMaybeComma, kindComma|kindDotted
	if c.style.Decimal = "."; mark == kindComma {
		c.style.Decimal, fraction, thousands, alien = ",", kindMaybeComma, kindMaybePoint, kindPoint
	}
	if k&fraction != 0 {
		c.Kinds |= kindFloat
	}
	if k&thousands != 0 {
		c.Kinds |= kindInteger | kindNegative
	}
	if k&kindSpaced != 0 && c.Kinds&kindFloat == 0 && c.Decimal == "" && (mark != kindComma || !european) {
		alien |= kindSpaced
	}
	switch asText := typeFlag(c.Name, schema.String); {
	case c.TypeOf(c.Name) != "": // a value that does not fit is refused when it is read
		return nil
	case k&alien != 0 && (c.Decimal != "" || (k&kindPoint != 0 && k&kindComma != 0)):
		return c.doubt(alien, "is no number where the decimal mark is %q; mend it, or pass %s", c.style.Decimal, asText)
	case k&alien&^kindSpaced == 0 && k&alien != 0:
		return c.doubt(alien, "may be one number or several; pass %s to read it as one, or %s", fault.Option("decimal", c.style.Decimal), asText)
	case k&alien != 0, mark == kindComma && c.Decimal == "" && !european && k&kindComma != 0: // 8,20 may be the labels 8 and 20
		return c.doubt(kindComma|kindDotted, "may be a number or a list; pass %s to read it as a number, or %s", fault.Option("decimal", ","), asText)
	}
	return nil
}

func (c *column) settleOrder() error {
	k := c.Kinds
	if c.Kinds &^= orderKinds; k&orderKinds == 0 || !c.matters(timeKinds) {
		return nil
	}
	order := map[string]kinds{"dmy": kindDayFirst, "mdy": kindMonthFirst}[c.Dates]
	if order == 0 {
		order = sure(kindDayFirst, kindMonthFirst, k, c.kin)
	}
	switch against := k & (kindDayFirst | kindMonthFirst) &^ order; {
	case against != 0 && order != 0:
		return c.doubt(against, "is no date in the order %s; pass %s with the other, or %s", c.Dates, fault.Option("dates"), typeFlag(c.Name, "string"))
	case against != 0:
		return c.doubt(kindDayFirst, "has the day first, but %q the month; mend one, or pass %s", c.first(kindMonthFirst).Value, typeFlag(c.Name, "string"))
	case order == 0:
		return c.doubt(kindEitherFirst, "may have the day or the month first, and no other date tells; pass %s or %s", fault.Option("dates", "dmy"), fault.Option("dates", "mdy"))
	}
	c.style.Dates = map[kinds]string{kindDayFirst: "dmy", kindMonthFirst: "mdy"}[order]
	return nil
}

// cellType returns the type of a column of CSV.
func (s settler) cellType(g *Guess, tables []*Table) (arrow.DataType, error) {
	declared, err := s.declared(g, g.Name)
	if err != nil || (declared != nil && (g.Kinds&kindList == 0 || arrow.IsBinaryLike(declared.ID()))) {
		return declared, err
	}
	if declared != nil || g.Kinds&^(nullKinds|kindNaN|kindElided) == kindList {
		if e := g.first(kindElided); g.Kinds&kindElided != 0 {
			return nil, s.complain(e, g.Name, "%q lost values when it was written with ...; write the arrays as lists, or pass %s", e.Value, typeFlag(g.Name, "string"))
		}
		element, err := s.valueType(g.elements(), g.Name)
		if err != nil || element == jsonType { // such an array need not be JSON
			return arrow.BinaryTypes.String, err
		}
		return arrow.ListOf(element), nil
	}
	if t := scalarType(g.Kinds); t != arrow.BinaryTypes.String {
		return t, nil
	}
	return arrow.BinaryTypes.String, s.checkText(g, tables)
}
