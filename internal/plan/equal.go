package plan

import (
	"context"
	"fmt"

	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/protocol"
)

// With "equal_epochs", every epoch has the same number of groups. These constants decide orders, so
// they must never change. See docs/order.md.
const (
	spareGroupEvery = 256 // a single dataset gets a spare group for every 256 of epoch 0, plus one
	maxOrderTries   = 16
)

func (p *Plan) equalPhase(ctx context.Context, from protocol.Phase) (order.Phase, error) {
	end, err := p.firstEpochLength(ctx, from.Shares)
	if err != nil {
		return order.Phase{}, err
	} else if p.drawsRows {
		return p.drawUntil(ctx, from, end)
	}
	return p.splitUntil(ctx, from, min(end+end/spareGroupEvery+1, p.length))
}

func (p *Plan) withSeed(seed, epoch uint64) *Plan {
	other := *p
	other.Request.Seed, other.Request.Epoch = seed, epoch
	return &other
}

// memoizeCount keeps a number in the memo, but not the groups that were made to find it.
func (p *Plan) memoizeCount(ctx context.Context, key string, find func() (int64, error)) (int64, error) {
	return getOrCompute(ctx, p.holder, key, func(reserver) (int64, error) {
		defer p.holder.checkpoint()()
		return find()
	})
}

// firstEpochLength returns the number of groups that the draws of epoch 0 make.
func (p *Plan) firstEpochLength(ctx context.Context, shares []int64) (int64, error) {
	first := p.withSeed(p.Request.Seed, 0)
	return p.memoizeCount(ctx, "length "+first.groupsKey(&order.Mix{Shares: shares, Len: p.length}), func() (int64, error) {
		phase, err := first.naturalPhase(ctx, firstPhase(shares))
		if err != nil {
			return 0, err
		}
		return phase.End(), nil
	})
}

// drawUntil draws more rows or drops groups, so that the phase ends at end.
func (p *Plan) drawUntil(ctx context.Context, from protocol.Phase, end int64) (order.Phase, error) {
	mix, err := p.mix(ctx, from)
	if err != nil {
		return order.Phase{}, err
	}
	draws, err := p.memoizeCount(ctx, fmt.Sprint("draws for ", end-from.Position, " ", p.groupsKey(mix)), func() (int64, error) {
		for draws := max(mix.Len, 0); ; {
			release := p.holder.checkpoint()
			phase, err := p.group(ctx, from.Position, mix.Resized(draws))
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
	phase, err := p.group(ctx, from.Position, mix.Resized(draws))
	if err != nil {
		return phase, err
	}
	return phase.Truncated(end), nil
}

// splitUntil makes count groups of all rows of a single dataset. It finds an order with at most that
// many, and splits some. The last order that it tries is epoch 0's, which always fits.
func (p *Plan) splitUntil(ctx context.Context, from protocol.Phase, count int64) (order.Phase, error) {
	attempt := func(try int64) *Plan {
		if try == maxOrderTries {
			return p.withSeed(p.Request.Seed, 0)
		}
		return p.withSeed(order.RetrySeed(p.Request.Seed, try), p.Request.Epoch)
	}
	key := p.groupsKey(&order.Mix{Len: p.length})
	try, err := p.memoizeCount(ctx, "try "+key, func() (try int64, _ error) {
		for ; try < maxOrderTries; try++ {
			release := p.holder.checkpoint()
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
	phase.Groups, err = getOrCompute(ctx, p.holder, "split "+key, func(reserve reserver) (*order.Groups, error) {
		return phase.Groups.SplitInto(count, reserve)
	})
	return phase, err
}
