package text

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/files"
	"github.com/flightsrv/flightsrv/internal/printable"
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

// IsOneObject reports whether the file is a single JSON object.
func (t *Table) IsOneObject() bool {
	return t.Survey.JSON != nil && !t.Survey.JSON.InArray && t.Survey.Rows == 1
}

// settler gives the columns of some files their types.
type settler struct {
	*reading.Rules
	noun   string
	warn   func(string)
	warned map[string]bool // the columns whose decimal commas have been
}

// Settle gives each table its Schema. A column takes its type from all the rows of all the tables of its syntax.
// A table with neither syntax holds JSON values, and its lines are called samples.
func Settle(tables []*Table, r *reading.Rules, warn func(string)) error {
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
	s := settler{r, lineNoun(r), warn, make(map[string]bool)}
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
	return s.giveSchemas(tables, merged(tables), func(g *Guess) (arrow.DataType, error) { return s.valueType(g, g.Name) })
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
	return files.Blame(e.path, fmt.Errorf("%s %d: column %q: %s", s.noun, e.Line, column, fmt.Sprintf(format, args...)))
}

// declared returns the type that a field is declared to have, or nil.
func (s settler) declared(g *Guess, path string) (arrow.DataType, error) {
	dtype := s.TypeOf(path)
	switch {
	case dtype == "":
		return nil, nil
	case dtype.IsBytes(): // binary is stored as its text
		return arrow.BinaryTypes.String, nil
	case dtype == reading.Base64:
		return arrow.BinaryTypes.Binary, nil
	case dtype == "timestamp[us]" && g.Kinds&kindZonedTime != 0:
		return arrow.FixedWidthTypes.Timestamp_us, nil
	}
	if newScalar(dtype.Arrow(), style{}) == nil {
		return nil, fault.Invalid.Errorf("column %q is text, which cannot be read as %s; give --type another type", path, dtype)
	}
	return dtype.Arrow(), nil
}

// valueType returns the type of a field of JSON.
func (s settler) valueType(g *Guess, path string) (arrow.DataType, error) {
	declared, err := s.declared(g, path)
	if err != nil || declared == arrow.BinaryTypes.String || (declared != nil && g.Kinds&kindList == 0) {
		return declared, err
	}
	if err := s.conflict(g, path); err != nil && declared == nil {
		return nil, err
	}
	switch {
	case g.Kinds&kindList != 0:
		element, err := s.valueType(g.elements(), path)
		if err != nil {
			return nil, err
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
	}
	return scalarType(g.Kinds), nil // an object that never has a key stays text
}

// conflict fails if no one type holds the JSON values that g has seen.
func (s settler) conflict(g *Guess, path string) error {
	var seen []example
	for _, class := range []kinds{kindBool, numberKinds, kindText, kindList, kindObject} {
		if g.Kinds&class != 0 {
			seen = append(seen, g.first(class))
		}
	}
	asText := typeFlag(path, "string")
	if len(seen) > 1 {
		slices.SortFunc(seen, func(a, b example) int { return slices.Index(g.First, a) - slices.Index(g.First, b) })
		remedy := asText + " to keep all as text"
		if g.Kinds&numberKinds == kindNaN {
			remedy = "--null " + g.first(kindNaN).Value + " if that marks a missing value"
		}
		return s.complain(seen[1], path, "%s follows %s, and a column has one type; pass %s", seen[1].describe(), seen[0].describe(), remedy)
	}
	if g.Kinds&numberKinds != 0 && scalarType(g.Kinds) == arrow.BinaryTypes.String {
		e := g.first(kindInexact | kindUnsigned)
		return s.complain(e, path, "no 64-bit type keeps %s exact beside the other numbers; pass %s, or %s to round it", e.Value, asText, typeFlag(path, "float64"))
	}
	return nil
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

var plainWord = regexp.MustCompile(`^[\w./=,:+-]+$`)

// shellWord quotes s, if it must be, for a command that the user may copy.
func shellWord(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(printable.Name(s), "'", `'\''`) + "'"
}

func typeFlag(column string, dtype schema.DType) string {
	return "--type " + shellWord(column+"="+string(dtype))
}
