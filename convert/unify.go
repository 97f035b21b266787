package convert

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// unify returns the fields that hold the rows of all the units. It warns of a column that some lack.
// Unless the user has chosen the columns, it fails for files that look like different tables.
func unify(units []unit, columnsChosen bool, warn func(fault.Text)) (fields []schema.Field, _ error) {
	fields = units[0].Fields
	holders := make(map[string]int)      // how many units have each column
	spellings := make(map[string]string) // their names, by their lower case
	for i, u := range units {
		names := schema.Names(u.Fields)
		inFile := names[:len(names)-u.Keys]
		unified, err := schema.Unify(fields, u.Fields)
		if err != nil {
			return nil, conflictError(units[:i], u, err)
		}
		isKnown := func(name string) bool { return holders[name] > 0 }
		if i > 0 && !slices.ContainsFunc(inFile, isKnown) {
			return nil, mismatchError(units[0], u, fmt.Errorf("they have no column in common, with %.40q first in one and %.40q in the other", fields[0].Name, names[0]), fault.Textf("convert them apart"))
		}
		shared := len(inFile) - len(slices.DeleteFunc(slices.Clone(inFile), isKnown))
		if own, others := len(inFile)-shared, len(holders)-shared-u.Keys; !columnsChosen && i > 0 && min(own, others) > shared {
			return nil, mismatchError(units[0], u, fmt.Errorf("they look like different tables, since they share only %d of %d columns", shared, shared+own+others),
				fault.Textf("convert them apart, or to read them as one table with nulls, pass %s", fault.Option("columns", []string{"*"})))
		}
		for _, name := range inFile {
			if other, found := spellings[strings.ToLower(name)]; found && !isKnown(name) && !slices.Contains(names, other) {
				return nil, mismatchError(firstWith(units, other, true), u, fmt.Errorf("the first has the column %q and the second %q", other, name), fault.Textf("give it one spelling"))
			}
		}
		for _, name := range names {
			holders[name]++
			spellings[strings.ToLower(name)] = name
		}
		fields = unified
	}
	const shown = 3
	partial := slices.DeleteFunc(schema.Names(fields), func(name string) bool { return holders[name] == len(units) })
	for _, name := range partial[:min(len(partial), shown)] {
		warn(fault.Textf("the column %q is in %q but not in %q, and is null where it is missing", name, firstWith(units, name, true).Path, firstWith(units, name, false).Path))
	}
	if len(partial) > shown {
		warn(fault.Textf("%d more columns are missing from some files", len(partial)-shown))
	}
	if len(schema.Paths(fields)) > schema.MaxColumns {
		return nil, fault.Invalid.Errorf("the source: %w", schema.ErrManyColumns)
	}
	return schema.Clone(fields), nil
}

// firstWith returns the first unit that has the column, or the first that lacks it.
func firstWith(units []unit, column string, has bool) unit {
	return units[slices.IndexFunc(units, func(u unit) bool { return slices.Contains(schema.Names(u.Fields), column) == has })]
}

// conflictError returns an error that names the earlier unit that u does not fit.
func conflictError(earlier []unit, u unit, err error) error {
	other := earlier[0]
	for _, candidate := range earlier {
		if _, direct := schema.Unify(candidate.Fields, u.Fields); direct != nil {
			other, err = candidate, direct
			break
		}
	}
	return mismatchError(other, u, err, fault.Textf("choose one type with %s, leave the column out with %s, or convert them apart", fault.Option("types"), fault.Option("columns")))
}

func mismatchError(a, b unit, reason error, remedy fault.Text) error {
	return fault.Invalid.Errorf("sources %q and %q do not match: %w; %s", a.Path, b.Path, reason, remedy)
}
