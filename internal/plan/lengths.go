package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan/order"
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

// rowCheck is a test of the lengths of each chosen row.
type rowCheck struct {
	name    string // has all that the test depends on, besides the columns
	columns []rowstats.LengthScanner
	test    func(row int64, lengths []*rowstats.Lengths) error
}

func (c rowCheck) String() string { return fmt.Sprint(c.columns, " ", c.name) }

// run tests the chosen rows of a table. stored returns a row's number in the dataset.
func (c rowCheck) run(chosen order.Rows, rowsPerDraw int64, read func(rowstats.LengthScanner) (*rowstats.Lengths, error), stored func(int64) int64) (err error) {
	lengths := make([]*rowstats.Lengths, len(c.columns))
	for i, column := range c.columns {
		if lengths[i], err = read(column); err != nil {
			return err
		}
	}
	var row int64 // ngrams overlap, so this keeps a row from being tested twice
	for i := range chosen.Len {
		first := chosen.At(i)
		for row = max(row, first); row < first+rowsPerDraw; row++ {
			if err := c.test(row, lengths); err != nil {
				return fault.Invalid.Errorf("in row %d, %w", stored(row), err)
			}
		}
	}
	return nil
}

// checkLengths finds bad rows before the first batch. Later, a bad row would fail one shard and
// leave the others waiting for it.
func (p *Plan) checkLengths(ctx context.Context, s *Source) error {
	checks, err := p.rowChecks(s)
	if err != nil {
		return err
	}
	if s.Rows > maxListedDraws && p.Request.NGram == nil && p.grouping().Size == 0 && (checks != nil || p.Request.MixBy != "") {
		// Nothing else needs all the lengths at once.
		s.census, err = p.census(ctx, p.newTiler(s, order.Rows{Len: int64(s.blocks.Len())}, order.Shuffle{Off: true}, -1))
		return err
	}
	read := func(column rowstats.LengthScanner) (*rowstats.Lengths, error) { return p.lengths(ctx, s, column) }
	for _, check := range checks {
		_, err := getOrCompute(ctx, p.holder, fmt.Sprint("test ", s.chosenKey, check), func(reserver) (bool, error) {
			return true, check.run(s.chosen, p.rowsPerDraw(), read, func(row int64) int64 { return row })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) rowChecks(s *Source) (checks []rowCheck, _ error) {
	for _, limit := range p.limits() {
		column, err := rowstats.NewLengthScanner(s.Fields, "", limit.Column, limit.Dim)
		if err != nil || column.Max() <= limit.Max { // a source of a mix may lack the column
			continue
		}
		checks = append(checks, rowCheck{fmt.Sprint(limit.Max), []rowstats.LengthScanner{column}, func(row int64, lengths []*rowstats.Lengths) error {
			if n := int(lengths[0].At(row)); n > limit.Max {
				return fault.Errorf("%q has a length of %d, and %s", limit.Column, n, limit.Remedy)
			}
			return nil
		}})
	}
	for _, pair := range p.sameLengths() {
		check, err := sameLengthCheck(s, pair)
		if err != nil {
			return nil, err
		}
		checks = append(checks, check)
	}
	if m := p.Request.MaxTokens; m != nil && len(m.With) > 0 {
		checks = append(checks, p.budgetCheck(s))
	}
	return checks, nil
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

func sameLengthCheck(s *Source, pair SameLength) (rowCheck, error) {
	columns := make([]rowstats.LengthScanner, 2)
	for i, name := range []string{pair.Column, pair.As} {
		var err error
		if columns[i], err = rowstats.NewLengthScanner(s.Fields, pair.Key, name, 0); err != nil {
			return rowCheck{}, err
		}
	}
	return rowCheck{"with", columns, func(row int64, lengths []*rowstats.Lengths) error {
		if n, want := lengths[0].At(row), lengths[1].At(row); n != want {
			return fmt.Errorf(`%q has %d elements, and %q has %d; %q takes only columns with one for each token`, pair.Column, n, pair.As, want, pair.Key)
		}
		return nil
	}}, nil
}

// budgetCheck finds a row whose columns together pass the budget of max_tokens.
func (p *Plan) budgetCheck(s *Source) rowCheck {
	m, rules := p.Request.MaxTokens, p.costRules()
	return rowCheck{fmt.Sprint("budget ", m.Budget, rules), s.tokens, func(row int64, lengths []*rowstats.Lengths) error {
		var cost int64
		for i, rule := range rules {
			cost += int64(rule.of(lengths[i].At(row)))
		}
		if cost > int64(m.Budget) {
			return fault.Errorf(`%q count for %d tokens together, and "max_tokens.budget" is %d; raise that, truncate them in %s, or leave such rows out with %s`, m.Columns(), cost, m.Budget, fault.Option("pad"), fault.Option("filter"))
		}
		return nil
	}}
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
