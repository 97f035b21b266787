// Package rowstats reads what a plan needs to know about each row: whether it is chosen, where ngrams
// break, and its class, weight or length.
//
// Each constructor checks a stage against the fields, and returns a function that scans the rows
// later. The results decide orders, so they must never change.
package rowstats

import (
	"context"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part/scan"
	"github.com/flightsrv/flightsrv/internal/plan/filter"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/plan/vocabulary"
	"github.com/flightsrv/flightsrv/schema"
)

// Matcher scans a table, and returns the rows that match.
type Matcher func(context.Context, *scan.Table) (order.Bitset, error)

// newMatcher calls test concurrently.
func newMatcher(refs []scan.Ref, test func(scan.Block) ([]bool, error)) Matcher {
	return func(ctx context.Context, t *scan.Table) (order.Bitset, error) {
		matches := order.NewBitset(t.Rows)
		return matches, t.Scan(ctx, refs, func(b scan.Block) func() error {
			matched, err := test(b)
			return func() error {
				for i, is := range matched {
					if is {
						matches.Set(b.First + int64(i))
					}
				}
				return err
			}
		})
	}
}

// scanInOrder calls visit for one block at a time, in stored order.
func scanInOrder(ctx context.Context, t *scan.Table, refs []scan.Ref, visit func(scan.Block) error) error {
	return t.Scan(ctx, refs, func(b scan.Block) func() error {
		return func() error { return visit(b) }
	})
}

// findScalar returns the field that a request's key names. wanted describes what accepts allows.
func findScalar(fields []schema.Field, key, name, wanted string, accepts func(scan.Ref) bool) (scan.Ref, error) {
	ref, err := scan.Find(fields, name)
	if err != nil {
		return ref, fault.Invalid.Errorf("in %s, %w", fault.Option(key), err)
	} else if !ref.IsScalar() || !accepts(ref) {
		return ref, fault.Invalid.Errorf("%s names %q, which is %s; name a column of %s", fault.Option(key), name, ref.TypeName(), wanted)
	}
	ref.Values = true
	return ref, nil
}

func anyScalar(scan.Ref) bool { return true }

// Filter matches the rows for which an expression is true.
func Filter(fields []schema.Field, text string) (Matcher, error) {
	invalid := func(err error) error {
		if err == nil {
			return nil
		}
		return fault.Invalid.Errorf(`%s %.100q: %w`, fault.Option("filter"), text, err)
	}
	f, err := filter.Compile(text, fields)
	if err != nil {
		return nil, invalid(err)
	}
	return newMatcher(f.Refs, func(b scan.Block) ([]bool, error) {
		kept, err := f.Test(b)
		return kept, invalid(err)
	}), nil
}

// Distinct adds all values of a text or integer field, in order of appearance. It calls grown after each block.
func Distinct(ctx context.Context, t *scan.Table, name string, into *vocabulary.Vocabulary, grown func() error) error {
	var key []byte
	return scanInOrder(ctx, t, []scan.Ref{scan.Elements(t.Fields, name)}, func(b scan.Block) error {
		cells := b.Cells[0]
		for i := range cells.Count() {
			if into.Integers {
				key = vocabulary.AppendInteger(key[:0], cells.Integer(i))
			} else {
				key = cells.Bytes(i)
			}
			if _, err := into.Add(key); err != nil {
				return err
			}
		}
		return grown()
	})
}
