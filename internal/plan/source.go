package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part/scan"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/plan/rowstats"
	"github.com/flightsrv/flightsrv/protocol"
)

// Source is one dataset of a request. Only a mix has several.
type Source struct {
	*Dataset
	Asked     protocol.Source
	First     int64   // the number of its first row, counted across all sources
	RowGroups []int64 // their sizes, if they are shuffled as wholes; empty for the blocks

	// Each is unset if the request lacks that stage.
	filters, splits []rowstats.Matcher
	breaks          rowstats.Matcher
	buildSampler    rowstats.SamplerBuilder
	tokens          []rowstats.LengthScanner // the column of pack, or those of max_tokens
	mixBy           rowstats.LengthScanner

	chosen    order.Rows // only its Len if the source is tiled
	chosenKey string     // in the memo
	tiler     *tiler     // nil unless it is tiled
	census    census     // empty if its rows were read all at once
}

// checkStages checks the request's stages against the dataset's fields. keys is from stageKeys.
func (s *Source) checkStages(r protocol.Request, keys map[string]string) error {
	s.chosenKey = fmt.Sprintf("%s %q %q %q %q %v", s.ID, keys["ngram"], keys["split"], keys["filter"], digest(s.Asked.Filter), splitParts(s.Asked.Split))
	for _, text := range slices.DeleteFunc([]string{r.Filter, s.Asked.Filter}, func(text string) bool { return text == "" }) {
		filter, err := rowstats.Filter(s.Fields, text)
		if err != nil {
			return err
		}
		s.filters = append(s.filters, filter)
	}
	var splits []*protocol.Split // innermost first
	for _, split := range []*protocol.Split{r.Split, s.Asked.Split} {
		for ; split != nil; split = split.Within {
			splits = append(splits, split)
		}
	}
	for i, split := range splits {
		matcher, err := rowstats.Split(s.Fields, *split, len(splits)-1-i)
		if err != nil {
			return err
		}
		s.splits = append(s.splits, matcher)
	}
	var ngramErr, drawErr error
	if r.NGram != nil {
		s.breaks, ngramErr = rowstats.Breaks(s.Fields, *r.NGram)
	}
	if r.Balance != "" {
		s.buildSampler, drawErr = rowstats.Balance(s.Fields, r.Balance)
	} else if r.Weights != "" {
		s.buildSampler, drawErr = rowstats.Weights(s.Fields, r.Weights)
	}
	return cmp.Or(ngramErr, drawErr, s.findTokens(r), s.setRowGroups(r.RowGroups))
}

// findTokens finds the columns whose lengths the request counts.
func (s *Source) findTokens(r protocol.Request) (err error) {
	find := func(key, name string) (column rowstats.LengthScanner) {
		if err == nil {
			column, err = rowstats.NewLengthScanner(s.Fields, key, name, 0)
		}
		return column
	}
	if r.Pack != nil {
		s.tokens = append(s.tokens, find("pack.column", r.Pack.Column))
	} else if r.MaxTokens != nil {
		s.tokens = append(s.tokens, find("max_tokens.column", r.MaxTokens.Column))
		for _, name := range r.MaxTokens.With {
			s.tokens = append(s.tokens, find("max_tokens.with", name))
		}
	}
	if r.MixBy != "" {
		s.mixBy = find("mix_by", r.MixBy)
	}
	return err
}

func (s *Source) setRowGroups(sizes []int64) error {
	if s.RowGroups = sizes; len(sizes) == 0 {
		return nil
	}
	left := s.Rows
	for _, size := range sizes {
		if left -= size; size < 0 || left < 0 {
			left = -1
			break
		}
	}
	if left != 0 {
		return fault.Invalid.Errorf("%s does not add up to the dataset's %d rows; give the rows of each group, or [] for the cache's own", fault.Option("row_groups"), s.Rows)
	}
	return nil
}

func checkListable(rows int64) error {
	if rows > order.MaxRows {
		return fault.TooLarge.Errorf("the request's stages have to list %d rows, and can list %d; start the epoch afresh with %s 2 and without ngram or row_groups, or convert fewer rows into each dataset",
			rows, int64(order.MaxRows), fault.Option("order"))
	}
	return nil
}

func (s *Source) choosesRows() bool { return s.splits != nil || s.filters != nil }

// choosingBytes returns the memory for the bitsets of match, the chosen rows and their list.
func choosingBytes(rows int64) int64 { return 6 * rows / 8 }

// choose finds the rows that pass the splits and filters. An ngram is listed by its first row.
func (p *Plan) choose(ctx context.Context, s *Source) (order.Rows, error) {
	if p.Request.NGram == nil && !s.choosesRows() {
		return order.Rows{Len: s.Rows}, nil
	}
	return getOrCompute(ctx, p.holder, "rows "+s.chosenKey, func(reserve reserver) (rows order.Rows, _ error) {
		if err := cmp.Or(checkListable(s.Rows), reserve(choosingBytes(s.Rows))); err != nil {
			return rows, err
		}
		match := func(ctx context.Context, t *scan.Table) (order.Bitset, error) {
			return s.match(ctx, t, p.Request.NGram)
		}
		var chosen order.Bitset
		var err error
		if s.Rows > maxListedChoice { // too large for a file that is read whole
			chosen, err = scanDataset(ctx, p.planner, s.Dataset, match)
		} else {
			chosen, err = survey[order.Bitset]{
				inputs: "rows " + s.chosenKey, shares: 1, atOnce: 1,
				compute: func(ctx context.Context, _ int) (order.Bitset, error) { return match(ctx, p.planner.table(s.Dataset)) },
				merge: func(total *order.Bitset, all order.Bitset) error {
					*total = all
					return nil
				},
			}.run(ctx, p.planner, s.Dataset)
		}
		if err != nil {
			return rows, err
		}
		return order.RowsIn(chosen, s.Rows), nil
	})
}

// match returns the chosen rows of a table. ngram may be nil.
func (s *Source) match(ctx context.Context, t *scan.Table, ngram *protocol.NGram) (_ order.Bitset, err error) {
	c := order.Choice{Rows: t.Rows}
	run := func(matcher rowstats.Matcher) (matches order.Bitset) {
		if matcher != nil && err == nil {
			matches, err = matcher(ctx, t)
		}
		return matches
	}
	c.Breaks = run(s.breaks)
	for _, split := range s.splits {
		c.Split = run(split).And(c.Split)
	}
	for _, filter := range s.filters {
		c.Filter = run(filter).And(c.Filter)
	}
	if err != nil {
		return nil, err
	} else if ngram == nil {
		return order.FullBitset(t.Rows).And(c.Split).And(c.Filter), nil
	}
	c.Length, c.Stride = int64(ngram.Length), int64(ngram.Stride)
	chosen := order.NewBitset(t.Rows)
	for first, whole := range c.Windows() {
		if chosen.Set(first); !whole {
			return nil, fault.Invalid.Errorf(`the window of rows %d to %d lies in two parts of the "split", which would leak one into the other; split by a stored column, and name that as "ngram.group" too`, first, first+c.Length-1)
		}
	}
	return chosen, nil
}

// selection serves a request for rows by index.
func (s *Source) selection(indices []int64) (*order.Source, error) {
	for _, index := range indices {
		if index < 0 || index >= s.chosen.Len {
			return nil, fault.Invalid.Errorf(`"rows" has the index %d, and there are %d rows; count them from 0`, index, s.chosen.Len)
		}
	}
	return order.NewSelection(s.chosen, indices, s.blocks), nil
}

// sample applies balance or weights to the chosen rows. The result is in stored order.
func (p *Plan) sample(ctx context.Context, s *Source) (order.Rows, error) {
	r, n := p.Request, p.length
	if s.buildSampler == nil || n == 0 {
		return s.chosen, nil
	}
	key := fmt.Sprintf("%s %q %q", s.chosenKey, r.Balance, r.Weights)
	sampler, err := getOrCompute(ctx, p.holder, "weights "+key, func(reserve reserver) (*rowstats.Sampler, error) {
		if err := checkListable(s.Rows); err != nil {
			return nil, err
		}
		return scanDataset(ctx, p.planner, s.Dataset, func(ctx context.Context, t *scan.Table) (*rowstats.Sampler, error) {
			return s.buildSampler(ctx, t, s.chosen, p.rowsPerDraw()-1, reserve)
		})
	})
	if err != nil {
		return order.Rows{}, err
	}
	return getOrCompute(ctx, p.holder, fmt.Sprintf("draws %s %d %d %d", key, n, r.Seed, r.Epoch), func(reserve reserver) (order.Rows, error) {
		if err := cmp.Or(checkListable(n), reserve(4*n)); err != nil {
			return order.Rows{}, err
		} else if err := rowstats.CheckTotal(sum(sampler.Weights), r.Weights); err != nil && r.Weights != "" {
			return order.Rows{}, err
		}
		return sampler.Draw(n, r.Seed, r.Epoch), nil
	})
}
