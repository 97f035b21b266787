package stream

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan/rowstats"
	"github.com/flightsrv/flightsrv/internal/stream/transform"
)

func (p *planner) measure(ctx context.Context, s *source, m rowstats.Measurer) (*rowstats.Lengths, error) {
	return recall(ctx, p.held, fmt.Sprintf("lengths %s %s", s.ID, m), func(reserve reserver) (*rowstats.Lengths, int64, error) {
		bytes := m.BytesPerRow() * s.Rows
		if err := reserve(bytes); err != nil {
			return nil, 0, err
		}
		lengths, err := scanning(ctx, p, s, m.Scan)
		return lengths, bytes, err
	})
}

// checkLengths refuses now, and so on every shard alike, a row that would fail one shard in the
// middle of an epoch and leave the others waiting for it.
func (p *planner) checkLengths(ctx context.Context, s *source) error {
	for _, limit := range p.limits() {
		m, err := rowstats.Measure(s.Fields, "", limit.Column, limit.Dim)
		if err != nil || m.Bound() <= limit.Most { // a source of a mix may lack the column
			continue
		}
		err = p.checkRows(ctx, s, fmt.Sprint(limit.Most), []rowstats.Measurer{m}, func(row int64, lengths []*rowstats.Lengths) error {
			if n := int(lengths[0].At(row)); n > limit.Most {
				return fmt.Errorf("%q has a length of %d, and %s", limit.Column, n, limit.Remedy)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if pack := p.Request.Pack; pack != nil {
		for _, name := range slices.Sorted(maps.Keys(pack.With)) {
			m, err := rowstats.Measure(s.Fields, "pack.with", name, 0)
			if err != nil {
				return err
			}
			err = p.checkRows(ctx, s, "with", []rowstats.Measurer{m, s.lengths}, func(row int64, lengths []*rowstats.Lengths) error {
				if n, want := lengths[0].At(row), lengths[1].At(row); n != want {
					return fmt.Errorf(`%q has %d elements, and %q has %d; "pack.with" takes only columns with one for each token`, name, n, pack.Column, want)
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *planner) limits() []transform.Limit {
	var own []transform.Limit
	const orFilter = `or leave such rows out with the "filter" len(%s) <= %d`
	if pack := p.Request.Pack; pack != nil && !pack.Cut && !pack.Truncate {
		remedy := fmt.Sprintf(`"pack.length" is %d; raise that, add "cut": true or "truncate": true, `+orFilter, pack.Length, pack.Column, pack.Length)
		own = append(own, transform.Limit{Column: pack.Column, Most: pack.Length, Remedy: remedy})
	}
	if m := p.Request.MaxTokens; m != nil {
		most := longestWithin(m)
		remedy := fmt.Sprintf(`"max_tokens.budget" has room for %d; raise that, `+orFilter, most, m.Column, most)
		own = append(own, transform.Limit{Column: m.Column, Most: most, Remedy: remedy})
	}
	return append(own, p.form.Limits...)
}

// checkRows puts each chosen row to a test, unless they have all passed the one with that name before.
func (p *planner) checkRows(ctx context.Context, s *source, name string, columns []rowstats.Measurer, test func(row int64, lengths []*rowstats.Lengths) error) error {
	_, err := recall(ctx, p.held, fmt.Sprint("test ", s.key, columns, name), func(reserver) (_ struct{}, _ int64, err error) {
		lengths := make([]*rowstats.Lengths, len(columns))
		for i := 0; i < len(columns) && err == nil; i++ {
			lengths[i], err = p.measure(ctx, s, columns[i])
		}
		for row := range p.storedRows(s) {
			if err != nil {
				break
			} else if err = test(row, lengths); err != nil {
				err = fault.Invalid.Errorf("in row %d, %w", row, err)
			}
		}
		return struct{}{}, 0, err
	})
	return err
}

// storedRows yields, once each, the rows that are chosen or in a window that is.
func (p *planner) storedRows(s *source) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		var row int64
		for i, window := int64(0), p.window(); i < s.chosen.Len; i++ {
			first := s.chosen.At(i)
			for row = max(row, first); row < first+window; row++ {
				if !yield(row) {
					return
				}
			}
		}
	}
}
