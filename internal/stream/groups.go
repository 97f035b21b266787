package stream

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/plan/rowstats"
	"github.com/flightsrv/flightsrv/internal/stream/transform"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// grouping sets none of the functions. Its Size is 0 if the request makes no groups.
func (p *Plan) grouping() (g order.Grouping) {
	r := &p.Request
	switch g.Shuffle = p.shuffle(p.sources[0]); {
	case r.MaxTokens != nil:
		g.Rule, g.Size = order.Batch, int64(r.MaxTokens.Budget)
	case r.Pack != nil && r.Pack.Cut:
		g.Rule, g.Size = order.Cut, int64(r.Pack.Length)
	case r.Pack != nil:
		g.Rule, g.Size = order.Pack, int64(r.Pack.Length)
	}
	// Small pools keep most copies of a row apart, let a mix's weights change soon, and need only near rows.
	g.OnePool = r.Mix == nil && p.sources[0].weigher == nil && !g.Shuffle.Off && g.Shuffle.Window == 0
	return g
}

// varies reports whether the number of groups depends on the seed and the epoch.
func (p *planner) varies() bool {
	g := p.grouping()
	return g.Size > 0 && (p.drawsRows || (g.Shuffle.Window > 0 && g.Rule != order.Cut))
}

// groupsKey names the groups of a mix in the memo.
func (p *Plan) groupsKey(mix *order.Mix) string {
	return fmt.Sprintf("%s %q %d %d %v %v %d", p.Schema.Metadata().Values(), p.start.Order, p.Request.Seed, p.Request.Epoch, mix.Taken, mix.Shares, mix.Len)
}

// group returns the phase of a mix that begins at a position.
func (p *planner) group(ctx context.Context, start int64, mix *order.Mix) (phase order.Phase, err error) {
	phase, g := order.Phase{Start: start, Mix: mix}, p.grouping()
	if g.Size == 0 {
		return phase, nil
	}
	phase.Groups, err = recall(ctx, p.held, "groups "+p.groupsKey(mix), func(reserve reserver) (_ *order.Groups, _ int64, err error) {
		if g.Costs, err = p.costs(ctx, g); err != nil {
			return nil, 0, err
		}
		last := p.sources[len(p.sources)-1]
		if err := cmp.Or(checkListable(max(mix.Len, last.first+last.Rows)), reserve(4*mix.Len+mix.Len/8)); err != nil {
			return nil, 0, err
		}
		draws, err := listDraws(ctx, mix)
		if err != nil {
			return nil, 0, err
		}
		g.Reserve, g.Stopped = reserve, ctx.Err
		groups, err := g.Group(draws, mix.Before())
		if err != nil {
			return nil, 0, err
		}
		return groups, groups.Footprint(), nil
	})
	return phase, err
}

func listDraws(ctx context.Context, mix *order.Mix) (order.Draws, error) {
	const piece = 1 << 18
	draws := mix.NewDraws()
	return draws, parallel.Each(ctx, int((mix.Len+piece-1)/piece), func(_ context.Context, i int) error {
		return fault.Recover(func() error {
			mix.List(draws, int64(i)*piece, min(int64(i+1)*piece, mix.Len))
			return nil
		})
	})
}

// costs returns what rows count for in a group. An empty one counts as one token, which bounds a group's rows.
func (p *planner) costs(ctx context.Context, g order.Grouping) (_ func(rows, into []uint32), err error) {
	lengths := make([]*rowstats.Lengths, len(p.sources))
	for i, s := range p.sources {
		if lengths[i], err = p.measure(ctx, s, s.lengths); err != nil {
			return nil, err
		}
	}
	gather := lengths[0].Gather
	if len(lengths) > 1 {
		gather = func(rows, into []uint32) {
			for i, row := range rows {
				source := p.sourceOf(int64(row))
				into[i] = lengths[source].At(int64(row) - p.sources[source].first)
			}
		}
	}
	multiple, least, most := 1, uint32(1), uint32(math.MaxUint32)
	switch g.Rule {
	case order.Batch:
		multiple = p.Request.MaxTokens.Multiple
		least = uint32(longestWithin(p.Request.MaxTokens)) // no cost may pass the budget, even if all the rows are null
		for _, s := range p.sources {
			least = min(least, uint32(s.lengths.Least()))
		}
	case order.Pack:
		most = uint32(g.Size) // the rest is truncated
	}
	return func(rows, into []uint32) {
		gather(rows, into)
		for i, length := range into {
			if into[i] = min(max(length, least), most); multiple > 1 {
				into[i] = uint32(transform.RoundUp(int(into[i]), multiple))
			}
		}
	}, nil
}
