package stream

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

// source is one dataset of a request, with what the request has to know of its rows.
type source struct {
	*dataset
	asked protocol.Source
	first int64 // the number of its first row among those of all the sources

	// Each is nil, or zero, if the request has no such key.
	filters, splits []rowstats.Marker
	breaks          rowstats.Marker
	weigher         rowstats.Weigher
	lengths         rowstats.Measurer // of the column that is packed or budgeted

	rowGroups []int64 // the rows of each, if they are shuffled as wholes

	isReadWhole bool // all its columns are, and they can stay in the page cache

	key    string     // of the chosen rows, in the memo
	chosen order.Rows // once they are known
}

// newSource takes the request's stageKeys.
func newSource(d *dataset, r protocol.Request, keys map[string]string, asked protocol.Source, first int64) (*source, error) {
	s := &source{dataset: d, asked: asked, first: first}
	s.key = fmt.Sprintf("%s %q %q %q %q %v", d.ID, keys["ngram"], keys["split"], keys["filter"], digest(asked.Filter), splitParts(asked.Split))
	for _, text := range slices.DeleteFunc([]string{r.Filter, asked.Filter}, func(text string) bool { return text == "" }) {
		filter, err := rowstats.Filter(d.Fields, text)
		if err != nil {
			return nil, err
		}
		s.filters = append(s.filters, filter)
	}
	var splits []*protocol.Split // from the innermost out
	for _, split := range []*protocol.Split{r.Split, asked.Split} {
		for ; split != nil; split = split.Within {
			splits = append(splits, split)
		}
	}
	for i, split := range splits {
		marker, err := rowstats.Split(d.Fields, *split, len(splits)-1-i)
		if err != nil {
			return nil, err
		}
		s.splits = append(s.splits, marker)
	}
	var windowErr, drawErr, groupErr error
	if r.NGram != nil {
		s.breaks, windowErr = rowstats.Breaks(d.Fields, *r.NGram)
	}
	if r.Balance != "" {
		s.weigher, drawErr = rowstats.Balance(d.Fields, r.Balance)
	} else if r.Weights != "" {
		s.weigher, drawErr = rowstats.Weights(d.Fields, r.Weights)
	}
	if r.Pack != nil {
		s.lengths, groupErr = rowstats.Measure(d.Fields, "pack.column", r.Pack.Column, 0)
	} else if r.MaxTokens != nil {
		s.lengths, groupErr = rowstats.Measure(d.Fields, "max_tokens.column", r.MaxTokens.Column, 0)
	}
	return s, cmp.Or(windowErr, drawErr, groupErr, s.setRowGroups(r.RowGroups))
}

func (s *source) setRowGroups(sizes []int64) error {
	if sizes == nil {
		return nil
	}
	if len(sizes) == 0 {
		for _, b := range s.blocks {
			sizes = append(sizes, b.Rows)
		}
	}
	left := s.Rows
	for _, size := range sizes {
		if left -= size; size < 0 || left < 0 {
			left = -1
			break
		}
	}
	if left != 0 {
		return fault.Invalid.Errorf(`"row_groups" does not add up to the dataset's %d rows; give the rows of each group, or [] for the cache's own`, s.Rows)
	}
	s.rowGroups = sizes
	return nil
}

// scanning calls read while the source cannot be deleted.
func scanning[T any](ctx context.Context, p *planner, s *source, read func(context.Context, *scan.Table) (T, error)) (found T, _ error) {
	err := p.loader.using(ctx, s.dataset, func() (err error) {
		found, err = read(ctx, p.loader.table(s.dataset))
		return err
	})
	return found, err
}

func checkListable(rows int64) error {
	if rows > order.MaxRows {
		return fault.TooLarge.Errorf("the request's stages have to list %d rows, and can list %d; ask for a shorter epoch, or convert fewer rows into each dataset", rows, int64(order.MaxRows))
	}
	return nil
}

// choose finds the rows, or the first rows of the windows, that pass the split and the filters.
func (p *planner) choose(ctx context.Context, s *source) (order.Rows, error) {
	if p.Request.NGram == nil && s.splits == nil && s.filters == nil {
		return order.Rows{Len: s.Rows}, nil
	}
	return recall(ctx, p.held, "rows "+s.key, func(reserve reserver) (rows order.Rows, _ int64, _ error) {
		const marks = 6 // those of mark, the chosen rows, and their list
		if err := cmp.Or(checkListable(s.Rows), reserve(marks*s.Rows/8)); err != nil {
			return rows, 0, err
		}
		choice, err := p.mark(ctx, s)
		if err != nil {
			return rows, 0, err
		}
		chosen := order.NewMarks(s.Rows)
		for first, whole := range choice.Windows() {
			if chosen.Set(first); !whole {
				return rows, 0, fault.Invalid.Errorf(`the window of rows %d to %d lies in two parts of the "split", which would leak one into the other; split by a stored column, and name that as "ngram.group" too`, first, first+choice.Length-1)
			}
		}
		rows = order.Marked(chosen, s.Rows)
		return rows, rows.Footprint(), nil
	})
}

func (p *planner) mark(ctx context.Context, s *source) (c order.Choice, err error) {
	c = order.Choice{Rows: s.Rows, Length: p.window(), Stride: 1}
	if p.Request.NGram != nil {
		c.Stride = int64(p.Request.NGram.Stride)
	}
	run := func(marker rowstats.Marker) (marks order.Marks) {
		if marker != nil && err == nil {
			marks, err = scanning(ctx, p, s, marker)
		}
		return marks
	}
	c.Breaks = run(s.breaks)
	for _, split := range s.splits {
		c.Split = run(split).And(c.Split)
	}
	for _, filter := range s.filters {
		c.Filter = run(filter).And(c.Filter)
	}
	return c, err
}

// selection returns the source of a request for rows by index.
func (p *planner) selection() (*order.Source, error) {
	s := p.sources[0]
	for _, index := range p.Request.Rows {
		if index < 0 || index >= s.chosen.Len {
			return nil, fault.Invalid.Errorf(`"rows" has the index %d, and there are %d rows; count them from 0`, index, s.chosen.Len)
		}
	}
	if err := checkListable(s.Rows); err != nil {
		return nil, err
	}
	return order.NewSelection(s.chosen, p.Request.Rows, s.blocks), nil
}

// draw returns the rows of the epoch, in stored order, as balance or weights draws them.
func (p *planner) draw(ctx context.Context, s *source, n int64) (order.Rows, error) {
	r := p.Request
	if s.weigher == nil || n == 0 {
		return s.chosen, nil
	}
	key := fmt.Sprintf("%s %q %q", s.key, r.Balance, r.Weights)
	sample, err := recall(ctx, p.held, "weights "+key, func(reserve reserver) (rowstats.Sampler, int64, error) {
		if err := checkListable(s.Rows); err != nil {
			return nil, 0, err
		}
		sample, err := scanning(ctx, p, s, func(ctx context.Context, t *scan.Table) (rowstats.Sampler, error) {
			return s.weigher(ctx, t, s.chosen, p.window()-1, reserve)
		})
		return sample, keptAll, err
	})
	if err != nil {
		return order.Rows{}, err
	}
	return recall(ctx, p.held, fmt.Sprintf("draws %s %d %d %d", key, n, r.Seed, r.Epoch), func(reserve reserver) (order.Rows, int64, error) {
		if err := cmp.Or(checkListable(n), reserve(4*n)); err != nil {
			return order.Rows{}, 0, err
		}
		return sample(n, r.Seed, r.Epoch), 4 * n, nil
	})
}
