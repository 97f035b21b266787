package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan/rowstats"
)

// LengthLimit is the longest that chosen rows may be, on one dimension of a stored column.
type LengthLimit struct {
	Column   string
	Dim, Max int
	Remedy   fault.Text
}

func (p *Plan) lengths(ctx context.Context, s *Source, column rowstats.LengthScanner) (*rowstats.Lengths, error) {
	return getOrCompute(ctx, p.holder, fmt.Sprintf("lengths %s %s", s.ID, column), func(reserve reserver) (*rowstats.Lengths, error) {
		if err := reserve(column.BytesPerRow() * s.Rows); err != nil {
			return nil, err
		}
		return scanDataset(ctx, p.planner, s.Dataset, column.Scan)
	})
}

// checkLengths finds bad rows before the first batch. Later, a bad row would fail one shard and
// leave the others waiting for it.
func (p *Plan) checkLengths(ctx context.Context, s *Source) error {
	for _, limit := range p.limits() {
		column, err := rowstats.NewLengthScanner(s.Fields, "", limit.Column, limit.Dim)
		if err != nil || column.Max() <= limit.Max { // a source of a mix may lack the column
			continue
		}
		err = p.checkRows(ctx, s, fmt.Sprint(limit.Max), []rowstats.LengthScanner{column}, func(row int64, lengths []*rowstats.Lengths) error {
			if n := int(lengths[0].At(row)); n > limit.Max {
				return fault.Errorf("%q has a length of %d, and %s", limit.Column, n, limit.Remedy)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	for _, pair := range p.sameLengths() {
		if err := p.checkSameLength(ctx, s, pair); err != nil {
			return err
		}
	}
	return p.checkBudget(ctx, s)
}

// SameLength says that two stored columns must be equally long in each chosen row, because a request's key pairs them.
type SameLength struct{ Column, As, Key string }

func (p *Plan) sameLengths() (pairs []SameLength) {
	if pack := p.Request.Pack; pack != nil {
		for _, name := range slices.Sorted(maps.Keys(pack.With)) {
			pairs = append(pairs, SameLength{name, pack.Column, "pack.with"})
		}
	}
	return append(pairs, p.output.Alike...)
}

func (p *Plan) checkSameLength(ctx context.Context, s *Source, pair SameLength) error {
	columns := make([]rowstats.LengthScanner, 2)
	for i, name := range []string{pair.Column, pair.As} {
		var err error
		if columns[i], err = rowstats.NewLengthScanner(s.Fields, pair.Key, name, 0); err != nil {
			return err
		}
	}
	return p.checkRows(ctx, s, "with", columns, func(row int64, lengths []*rowstats.Lengths) error {
		if n, want := lengths[0].At(row), lengths[1].At(row); n != want {
			return fmt.Errorf(`%q has %d elements, and %q has %d; %q takes only columns with one for each token`, pair.Column, n, pair.As, want, pair.Key)
		}
		return nil
	})
}

// checkBudget finds a row whose columns together pass the budget of max_tokens.
func (p *Plan) checkBudget(ctx context.Context, s *Source) error {
	m := p.Request.MaxTokens
	if m == nil || len(m.With) == 0 {
		return nil
	}
	rules := p.costRules()
	return p.checkRows(ctx, s, fmt.Sprint("budget ", m.Budget, rules), s.tokens, func(row int64, lengths []*rowstats.Lengths) error {
		var cost int64
		for i, rule := range rules {
			cost += int64(rule.of(lengths[i].At(row)))
		}
		if cost > int64(m.Budget) {
			return fault.Errorf(`%q count for %d tokens together, and "max_tokens.budget" is %d; raise that, truncate them in %s, or leave such rows out with %s`, m.Columns(), cost, m.Budget, fault.Option("pad"), fault.Option("filter"))
		}
		return nil
	})
}

func (p *Plan) limits() (limits []LengthLimit) {
	add := func(column string, longest int, remedy string) {
		text := fault.Textf(remedy+", or leave such rows out with the %s len(%s) <= %[1]d", longest, fault.Option("filter"), column)
		limits = append(limits, LengthLimit{Column: column, Max: longest, Remedy: text})
	}
	if pack := p.Request.Pack; pack != nil && !pack.Cut && !pack.Truncate {
		add(pack.Column, pack.Length, `"pack.length" is %d; raise that, add "cut": true or "truncate": true`)
	}
	if m := p.Request.MaxTokens; m != nil && p.servedLength(m.Column) > uint32(longestWithin(m)) {
		add(m.Column, longestWithin(m), `"max_tokens.budget" has room for %d; raise that`)
	}
	return append(limits, p.output.Limits...)
}

// checkRows tests the lengths of each chosen row. The memo remembers a success under the name.
func (p *Plan) checkRows(ctx context.Context, s *Source, name string, columns []rowstats.LengthScanner, test func(row int64, lengths []*rowstats.Lengths) error) error {
	_, err := getOrCompute(ctx, p.holder, fmt.Sprint("test ", s.chosenKey, columns, name), func(reserver) (_ bool, err error) {
		lengths := make([]*rowstats.Lengths, len(columns))
		for i, column := range columns {
			if lengths[i], err = p.lengths(ctx, s, column); err != nil {
				return false, err
			}
		}
		var row int64 // ngrams overlap, so this keeps a row from being tested twice
		for i := range s.chosen.Len {
			first := s.chosen.At(i)
			for row = max(row, first); row < first+p.rowsPerDraw(); row++ {
				if err := test(row, lengths); err != nil {
					return false, fault.Invalid.Errorf("in row %d, %w", row, err)
				}
			}
		}
		return true, nil
	})
	return err
}
