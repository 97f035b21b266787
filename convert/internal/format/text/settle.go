package text

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/schema"
)

// Table is a file whose columns have their types. Its JSON is all else that its rows depend on.
type Table struct {
	Path   string        `json:"-"`
	Survey *Survey       `json:"-"`
	Schema *arrow.Schema `json:"-"`
	Places []int         // of the columns among a row's cells
	Styles []style

	rules *reading.Rules
}

// IsDocument reports whether the file is a single JSON object with arrays or objects in it, which may be the rows.
func (t *Table) IsDocument() bool {
	s := t.Survey
	return s.JSON != nil && !s.JSON.InArray && s.Rows == 1 && slices.ContainsFunc(s.Row.Members, func(g *Guess) bool { return g.Kinds&(kindList|kindObject) != 0 })
}

var jsonType, _ = extensions.NewJSONType(arrow.BinaryTypes.String) // fails only for storage that is not text

// settler gives the columns of some files their types.
type settler struct {
	*reading.Rules
	noun string
}

// Settle gives each table its Schema. A column takes its type from all the rows of all the tables of its syntax.
// A table with neither syntax holds JSON values, and its lines are called samples.
func Settle(tables []*Table, r *reading.Rules) error {
	var cells, values, samples []*Table
	for _, t := range tables {
		switch t.rules = r; {
		case t.Survey.CSV != nil:
			cells = append(cells, t)
		case t.Survey.JSON != nil:
			values = append(values, t)
		default:
			samples = append(samples, t)
		}
	}
	s := settler{r, lineNoun(r)}
	if err := s.settleCells(cells); err != nil {
		return err
	}
	if err := s.settleValues(values); err != nil {
		return err
	}
	s.noun = "sample"
	return s.settleValues(samples)
}

func merged(tables []*Table) *Guess {
	all := &Guess{}
	for _, t := range tables {
		all.merge(&t.Survey.Row, t.Path)
	}
	return all
}

func (s settler) settleValues(tables []*Table) error {
	all := merged(tables)
	if err := s.checkDensity(tables, all); err != nil {
		return err
	}
	return s.giveSchemas(tables, all, func(g *Guess) (arrow.DataType, error) {
		if err := s.checkColumn(g); err != nil {
			return nil, err
		}
		return s.valueType(g, g.Name)
	})
}

// checkDensity refuses rows that have so few keys in common that the nulls would far outweigh the text.
func (s settler) checkDensity(tables []*Table, all *Guess) error {
	const freeValues, valuesPerByte = 1 << 22, 32
	var rows, bytes, fields int64
	for _, t := range tables {
		if spans := t.Survey.Spans; len(spans) > 0 {
			rows, bytes = rows+t.Survey.Rows, bytes+spans[len(spans)-1].End
		}
	}
	for _, g := range all.Members {
		if s.Keeps(g.Name) {
			fields += 1 + int64(g.fields())
		}
	}
	if rows*fields > freeValues+valuesPerByte*bytes {
		return discover.Blame(tables[0].Path, fault.Errorf("the %d rows have %d different keys, so nearly every value would be null; "+
			"choose some with %s, or put each row's keys under one key", rows, fields, fault.Option("columns")))
	}
	return nil
}

func (s settler) giveSchemas(tables []*Table, all *Guess, typeOf func(*Guess) (arrow.DataType, error)) error {
	types := make(map[string]arrow.DataType)
	for _, g := range all.Members {
		if s.Keeps(g.Name) {
			var err error
			if types[g.Name], err = typeOf(g); err != nil {
				return err
			}
		}
	}
	for _, t := range tables {
		var fields []arrow.Field
		for i, g := range t.columns() {
			if types[g.Name] != nil {
				fields, t.Places = append(fields, arrow.Field{Name: g.Name, Type: types[g.Name], Nullable: true}), append(t.Places, i)
			}
		}
		t.Schema = arrow.NewSchema(fields, nil)
	}
	return nil
}

// columns leaves out those that only a delimiter at the end of each line makes.
func (t *Table) columns() []*Guess {
	columns := t.Survey.Row.Members
	for n := len(columns) - 1; t.Survey.CSV != nil && n > 0 && columns[n].Name == unnamed(n) && columns[n].Kinds&^kindEmpty == 0; n-- {
		columns = columns[:n]
	}
	return columns
}

func (s settler) complain(e example, column, format string, args ...any) error {
	return discover.Blame(e.path, fault.Errorf("%s %d: column %q: %s", s.noun, e.Line, column, fault.Textf(format, args...)))
}

// declared returns the type that a field is declared to have, or nil.
func (s settler) declared(g *Guess, path string) (arrow.DataType, error) {
	dtype := s.TypeOf(path)
	switch {
	case dtype == "", dtype == schema.Struct:
		return nil, nil
	case dtype == schema.JSON:
		return jsonType, nil
	case dtype.IsBytes(): // binary is stored as its text
		return arrow.BinaryTypes.String, nil
	case dtype == reading.Base64:
		return arrow.BinaryTypes.Binary, nil
	case dtype == "timestamp[us]" && g.Kinds&kindZonedTime != 0:
		return arrow.FixedWidthTypes.Timestamp_us, nil
	}
	if newScalar(dtype.Arrow(), style{}) == nil {
		return nil, fault.Invalid.Errorf("column %q is text, which cannot be read as %s; give %s another type", path, dtype, fault.Option("types"))
	}
	return dtype.Arrow(), nil
}

// valueType returns the type of a field of JSON. It is json where no other type holds the values as they are written.
func (s settler) valueType(g *Guess, path string) (arrow.DataType, error) {
	declared, err := s.declared(g, path)
	switch {
	case err != nil, s.TypeOf(path).IsBytes(), declared != nil && g.Kinds&kindList == 0:
		return declared, err
	case declared == nil && (g.Kinds&kindJSON != 0 || len(g.classes()) > 1 || g.isInexact()):
		return jsonType, nil
	case g.Kinds&kindList != 0:
		element, err := s.valueType(g.elements(), path)
		if err != nil || element == jsonType { // an array of such values is one itself
			return element, err
		}
		return arrow.ListOf(element), nil
	case len(g.Members) > 0:
		fields := make([]arrow.Field, len(g.Members))
		for i, m := range g.Members {
			fields[i] = arrow.Field{Name: m.Name, Nullable: true}
			if fields[i].Type, err = s.valueType(m, path+"."+m.Name); err != nil {
				return nil, err
			}
		}
		return arrow.StructOf(fields...), nil
	case g.Kinds&kindObject != 0: // it never has a key
		return jsonType, nil
	}
	return scalarType(g.Kinds), nil
}

// classes returns the first value of each of JSON's types that g has seen, in their order.
func (g *Guess) classes() (seen []example) {
	for _, class := range []kinds{kindBool, numberKinds, kindText, kindList, kindObject} {
		if g.Kinds&class != 0 {
			seen = append(seen, g.first(class))
		}
	}
	slices.SortFunc(seen, func(a, b example) int { return slices.Index(g.First, a) - slices.Index(g.First, b) })
	return seen
}

// isInexact reports whether g has seen numbers that no one type holds.
func (g *Guess) isInexact() bool {
	return g.Kinds&numberKinds != 0 && scalarType(g.Kinds&numberKinds) == arrow.BinaryTypes.String
}

// checkColumn fails for a column of plain values that no one type holds, since that is more often a mistake than meant.
func (s settler) checkColumn(g *Guess) error {
	seen, keep := g.classes(), fault.Textf("%s to keep each as it is", typeFlag(g.Name, schema.JSON))
	if s.Stated != nil {
		keep = fault.Textf("%s to keep all as text", typeFlag(g.Name, schema.String))
	}
	switch {
	case s.TypeOf(g.Name) != "":
		return nil
	case len(seen) > 1 && g.Kinds&numberKinds == kindNaN:
		keep = fault.Textf("%s if that marks a missing value, or %s", fault.Option("null", []string{g.first(kindNaN).Value}), keep)
	case g.Kinds&(kindList|kindObject) != 0:
		return nil
	}
	if len(seen) > 1 {
		return s.complain(seen[1], g.Name, "%s follows %s, and a column has one type; pass %s", seen[1].describe(), seen[0].describe(), keep)
	} else if g.isInexact() {
		return s.inexact(g, keep)
	}
	return nil
}

func (s settler) inexact(g *Guess, remedy fault.Text) error {
	e := g.first(kindInexact | kindUnsigned)
	return s.complain(e, g.Name, "no 64-bit type keeps %s exact beside the other numbers; pass %s, or %s to round it", e.Value, remedy, typeFlag(g.Name, schema.Float64))
}

func (e example) describe() string {
	switch {
	case e.Kinds&kindList != 0:
		return "an array"
	case e.Kinds&kindObject != 0:
		return "an object"
	case e.Kinds&kindText != 0:
		return fmt.Sprintf("the string %q", strings.Trim(e.Value, `"`))
	}
	return "the value " + e.Value
}

// scalarType returns the type that holds every value exactly. Text is the last resort.
func scalarType(all kinds) arrow.DataType {
	k := all &^ nullKinds
	if k&^numberKinds != 0 || k&kindInexact != 0 { // among values that no float holds, pandas writes a null so
		k &^= kindNaN
	}
	only := func(allowed kinds) bool { return k != 0 && k&^allowed == 0 }
	unit, extra := arrow.Microsecond, kindFar
	if k&kindNanos != 0 {
		unit, extra = arrow.Nanosecond, kindNanos
	}
	switch {
	case all&^kindEmpty == 0:
		return arrow.Null
	case only(kindBool):
		return arrow.FixedWidthTypes.Boolean
	case only(kindInteger | kindNegative | kindInexact):
		return arrow.PrimitiveTypes.Int64
	case only(kindInteger | kindUnsigned | kindInexact):
		return arrow.PrimitiveTypes.Uint64
	case only(kindInteger | kindNegative | kindUnsigned | kindFloat | kindNaN):
		return arrow.PrimitiveTypes.Float64
	case only(kindDate | kindFar):
		return arrow.FixedWidthTypes.Date32
	case only(kindDate | kindLocalTime | extra):
		return &arrow.TimestampType{Unit: unit}
	case only(kindZonedTime | extra):
		return &arrow.TimestampType{Unit: unit, TimeZone: "UTC"}
	}
	return arrow.BinaryTypes.String
}

func typeFlag(column string, dtype schema.DType) fault.Text {
	return fault.Option("types", map[string]schema.DType{column: dtype})
}
