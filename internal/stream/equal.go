package stream

import (
	"context"
	"fmt"

	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/protocol"
)

// Under "equal_epochs", every epoch has one number of groups. docs/order.md defines how, so these
// constants are part of the format.
const (
	spareGroupEvery = 256 // a lone dataset gets one spare group for every 256 in epoch 0, plus one
	maxOrderTries   = 16
)

func (p *planner) equalPhase(ctx context.Context, from protocol.Phase) (order.Phase, error) {
	end, err := p.firstEpochLength(ctx, from.Shares)
	if err != nil {
		return order.Phase{}, err
	} else if p.drawsRows {
		return p.drawUntil(ctx, from, end)
	}
	return p.splitUntil(ctx, from, min(end+end/spareGroupEvery+1, p.length))
}

// reordered returns the planner of the same request with another seed and epoch.
func (p *planner) reordered(seed, number uint64) *planner {
	other, plan := *p, *p.Plan
	other.Plan, plan.Request.Seed, plan.Request.Epoch = &plan, seed, number
	return &other
}

// remember keeps a number in the memo, but not the groups that were made to find it.
func (p *planner) remember(ctx context.Context, key string, find func() (int64, error)) (int64, error) {
	return recall(ctx, p.held, key, func(reserver) (int64, int64, error) {
		defer p.held.temporarily()()
		n, err := find()
		return n, 0, err
	})
}

// firstEpochLength returns the number of groups that the draws of epoch 0 make.
func (p *planner) firstEpochLength(ctx context.Context, shares []int64) (int64, error) {
	first := p.reordered(p.Request.Seed, 0)
	return p.remember(ctx, "length "+first.groupsKey(&order.Mix{Shares: shares, Len: p.length}), func() (int64, error) {
		phase, err := first.naturalPhase(ctx, p.beginning(shares))
		if err != nil {
			return 0, err
		}
		return phase.End(), nil
	})
}

// drawUntil draws more rows if the epoch's make too few groups, and leaves out the groups that are too many.
func (p *planner) drawUntil(ctx context.Context, from protocol.Phase, end int64) (order.Phase, error) {
	mix, err := p.mix(ctx, from.Taken, from.Shares)
	if err != nil {
		return order.Phase{}, err
	}
	draws, err := p.remember(ctx, fmt.Sprint("draws for ", end-from.Position, " ", p.groupsKey(mix)), func() (int64, error) {
		for draws := max(mix.Len, 0); ; {
			release := p.held.temporarily()
			phase, err := p.group(ctx, from.Position, mix.Until(draws))
			if err != nil || phase.End() >= end {
				return draws, err
			}
			draws += 2 * (end - phase.End()) * (draws/max(phase.Groups.Len(), 1) + 1)
			release()
		}
	})
	if err != nil {
		return order.Phase{}, err
	}
	phase, err := p.group(ctx, from.Position, mix.Until(draws))
	if err != nil {
		return phase, err
	}
	return phase.Until(end), nil
}

// splitUntil keeps every row of a lone dataset. It takes the first order that makes at most count groups,
// and splits some of them. The last resort is the order of epoch 0, which is known to fit.
func (p *planner) splitUntil(ctx context.Context, from protocol.Phase, count int64) (order.Phase, error) {
	attempt := func(try int64) *planner {
		if try == maxOrderTries {
			return p.reordered(p.Request.Seed, 0)
		}
		return p.reordered(order.RetrySeed(p.Request.Seed, try), p.Request.Epoch)
	}
	key := p.groupsKey(&order.Mix{Len: p.length})
	try, err := p.remember(ctx, "try "+key, func() (try int64, _ error) {
		for ; try < maxOrderTries; try++ {
			release := p.held.temporarily()
			if phase, err := attempt(try).naturalPhase(ctx, from); err != nil || phase.End() <= count {
				return try, err
			}
			release()
		}
		return try, nil
	})
	if err != nil {
		return order.Phase{}, err
	}
	phase, err := attempt(try).naturalPhase(ctx, from)
	if err != nil {
		return phase, err
	}
	phase.Groups, err = recall(ctx, p.held, "split "+key, func(reserve reserver) (*order.Groups, int64, error) {
		groups, err := phase.Groups.SplitInto(count, reserve)
		return groups, keptAll, err
	})
	return phase, err
}
