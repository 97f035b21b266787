package plan

import (
	"cmp"
	"context"
	"fmt"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan/order"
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
	return fmt.Sprintf("%s %q %d %d %d %v %v %d", IDs(p.Sources), p.start.Order, p.lanes, p.Request.Seed, p.Request.Epoch, mix.Taken, mix.Shares, mix.Len)
}

// group returns the phase that starts at a position, with its draws packed or batched.
func (p *Plan) group(ctx context.Context, start int64, mix *order.Mix) (phase order.Phase, err error) {
	phase, g := order.Phase{Start: start, Mix: mix}, p.grouping()
	if g.Size == 0 || p.groupsTiles() {
		return phase, nil
	}
	phase.Groups, err = getOrCompute(ctx, p.holder, "groups "+p.groupsKey(mix), func(reserve reserver) (_ *order.Groups, err error) {
		if err = p.setCosts(ctx, &g); err != nil {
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
