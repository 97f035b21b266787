package plan

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/plan/rowstats"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// grouping returns the request's rule for groups, without its functions. Size is 0 if there is none.
func (p *Plan) grouping() (g order.Grouping) {
	r := &p.Request
	switch g.Shuffle = p.shuffle(p.Sources[0]); {
	case r.MaxTokens != nil:
		g.Rule, g.Size = order.TokenBudget, int64(r.MaxTokens.Budget)
	case r.Pack != nil && r.Pack.Cut:
		g.Rule, g.Size = order.Cut, int64(r.Pack.Length)
	case r.Pack != nil:
		g.Rule, g.Size = order.Pack, int64(r.Pack.Length)
	}
	// The other cases need small pools, which keep repeats of a row apart, let a mix's weights
	// change soon, and read only nearby rows.
	g.OnePool = r.Mix == nil && p.Sources[0].buildSampler == nil && !g.Shuffle.Off && g.Shuffle.Window == 0
	return g
}

func (p *Plan) groupsKey(mix *order.Mix) string {
	return fmt.Sprintf("%s %q %d %d %v %v %d", IDs(p.Sources), p.start.Order, p.Request.Seed, p.Request.Epoch, mix.Taken, mix.Shares, mix.Len)
}

// group returns the phase that starts at a position, with its draws packed or batched.
func (p *Plan) group(ctx context.Context, start int64, mix *order.Mix) (phase order.Phase, err error) {
	phase, g := order.Phase{Start: start, Mix: mix}, p.grouping()
	if g.Size == 0 {
		return phase, nil
	}
	phase.Groups, err = getOrCompute(ctx, p.holder, "groups "+p.groupsKey(mix), func(reserve reserver) (_ *order.Groups, err error) {
		if g.Costs, err = p.costs(ctx, g); err != nil {
			return nil, err
		}
		last := p.Sources[len(p.Sources)-1]
		if err := cmp.Or(checkListable(max(mix.Len, last.First+last.Rows)), reserve(4*mix.Len+mix.Len/8)); err != nil {
			return nil, err
		}
		draws, err := listDraws(ctx, mix)
		if err != nil {
			return nil, err
		}
		g.Reserve, g.Err = reserve, ctx.Err
		return g.Group(draws, mix.Offset())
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

// costs returns the tokens that each row counts for. An empty row counts as 1, which limits a group's rows.
func (p *Plan) costs(ctx context.Context, g order.Grouping) (_ func(rows, into []uint32), err error) {
	lengths := make([]*rowstats.Lengths, len(p.Sources))
	for i, s := range p.Sources {
		if lengths[i], err = p.lengths(ctx, s, s.tokens); err != nil {
			return nil, err
		}
	}
	gather := lengths[0].Gather
	if len(lengths) > 1 {
		gather = func(rows, into []uint32) {
			for i, row := range rows {
				source := p.SourceOf(int64(row))
				into[i] = lengths[source].At(int64(row) - p.Sources[source].First)
			}
		}
	}
	multiple, least, most := 1, uint32(1), uint32(math.MaxUint32)
	switch g.Rule {
	case order.TokenBudget:
		multiple = p.Request.MaxTokens.Multiple
		least = uint32(longestWithin(p.Request.MaxTokens)) // no cost may exceed the budget, even of a null row
		for _, s := range p.Sources {
			least = min(least, uint32(s.tokens.Min()))
		}
	case order.Pack:
		most = uint32(g.Size) // the rest is truncated
	}
	return func(rows, into []uint32) {
		gather(rows, into)
		for i, length := range into {
			if into[i] = min(max(length, least), most); multiple > 1 {
				into[i] = uint32(order.RoundUp(int(into[i]), multiple))
			}
		}
	}, nil
}
