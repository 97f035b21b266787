// Package rowstats learns what planning an epoch has to know of each row: whether it is chosen, where
// windows break, and its class, weight or length.
//
// Each function checks a key of the request against the fields at once, and returns what scans for
// it later. The answers decide the orders, so they are part of the format.
package rowstats

import (
	"context"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part/scan"
	"github.com/flightsrv/flightsrv/internal/plan/filter"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/schema"
)

// Matcher marks some of a table's rows.
type Matcher func(context.Context, *scan.Table) (order.Bitset, error)

// newMatcher takes a test that several goroutines may call.
func newMatcher(refs []scan.Ref, test func(scan.Block) ([]bool, error)) Matcher {
	return func(ctx context.Context, t *scan.Table) (order.Bitset, error) {
		marks := order.NewBitset(t.Rows)
		return marks, t.Scan(ctx, refs, func(b scan.Block) func() error {
			marked, err := test(b)
			return func() error {
				for i, is := range marked {
					if is {
						marks.Set(b.First + int64(i))
					}
				}
				return err
			}
		})
	}
}

// findScalar returns the field that a key names, for reading its values. Wanted says what suits accepts.
func findScalar(fields []schema.Field, key, name, wanted string, suits func(scan.Ref) bool) (scan.Ref, error) {
	ref, err := scan.Find(fields, name)
	if err != nil {
		return ref, fault.Invalid.Errorf("%q: %w", key, err)
	} else if !ref.IsScalar() || !suits(ref) {
		return ref, fault.Invalid.Errorf("%q names %q, which is %s; name a column of %s", key, name, ref.TypeName(), wanted)
	}
	ref.Values = true
	return ref, nil
}

func anyScalar(scan.Ref) bool { return true }

// Filter marks the rows of which an expression is true.
func Filter(fields []schema.Field, text string) (Matcher, error) {
	invalid := func(err error) error {
		if err == nil {
			return nil
		}
		return fault.Invalid.Errorf(`"filter" %.100q: %w`, text, err)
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
