package stream

import (
	"cmp"
	"context"
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/protocol"
)

// planner runs a plan's stages. A plain epoch has none that look at rows, and needs only the Plan.
type planner struct {
	*Plan
	loader *Loader
	held   *holding

	length    int64 // the epoch's draws
	drawsRows bool  // so that each epoch has other rows
}

// window returns the stored rows that each draw stands for.
func (p *Plan) window() int64 {
	if p.Request.NGram != nil {
		return int64(p.Request.NGram.Length)
	}
	return 1
}

func (p *Plan) shuffle(s *source) order.Shuffle {
	r := &p.Request
	shuffle := order.Shuffle{Off: !*r.Shuffle, Seed: r.Seed, Epoch: r.Epoch}
	if *r.Shuffle && s.rowGroups != nil {
		shuffle.RowGroups = s.rowGroups
	} else if *r.Shuffle && s.summary.RowBytes > r.ShuffleWindow {
		shuffle.Window = r.ShuffleWindow
	}
	return shuffle
}

// compose chooses the rows, draws from them, groups the draws, and deals out the result.
func (p *planner) compose(ctx context.Context) (err error) {
	r := &p.Request
	var chosen int64
	for _, s := range p.sources {
		if s.chosen, err = p.choose(ctx, s); err == nil {
			err = p.checkLengths(ctx, s)
		}
		if err != nil {
			return named(*r, s.asked, err)
		}
		chosen += s.chosen.Len
	}
	p.length = cmp.Or(r.EpochLength, chosen)
	if r.Rows != nil || chosen == 0 {
		p.length = int64(len(r.Rows))
	}
	if r.Mix != nil || r.Balance != "" || r.Weights != "" {
		r.EpochLength = cmp.Or(r.EpochLength, p.length)
	}
	if err := p.checkOrder(p.length, chosen); err != nil {
		return err
	}
	p.drawsRows = p.sources[0].weigher != nil || (*r.Shuffle && (p.length != chosen || r.Mix != nil))
	p.stepsVary = p.varies()
	// An epoch that is under way keeps the length that it began with.
	p.start.Equal = p.stepsVary && p.length > 0 && (p.start.Equal || (r.EqualEpochs && r.Resume == nil))

	weights := make([]float64, len(p.sources))
	for i, s := range p.sources {
		if weights[i] = s.asked.Weight; weights[i] > 0 && s.chosen.Len == 0 && chosen > 0 {
			return named(*r, s.asked, fault.Invalid.Errorf(`none of its rows is chosen, so it cannot give its share; mend the filter, or set its "weight" to 0`))
		}
	}
	phases, err := p.phases(ctx, order.Shares(weights))
	if err != nil {
		return err
	}
	schedule := order.Schedule{Start: p.start.Position, Shards: int64(r.Shards), BatchSize: int64(r.BatchSize), Remainder: r.Remainder, Runs: p.runs()}
	p.epoch = order.New(schedule, phases, p.window(), r.MaxTokens != nil)
	return nil
}

// runs deals only the last step of a shuffled epoch in runs, so that in the others each shard reads only its own lanes.
func (p *Plan) runs() order.Runs {
	switch {
	case !p.Request.GatherOrder:
		return order.NoRuns
	case *p.Request.Shuffle:
		return order.LastStepInRuns
	}
	return order.AllInRuns
}

// mix returns the epoch's draws that follow those taken.
func (p *planner) mix(ctx context.Context, taken, shares []int64) (*order.Mix, error) {
	if p.Request.Rows != nil {
		source, err := p.selection()
		if err != nil {
			return nil, err
		}
		return order.NewMix([]*order.Source{source}, taken, shares, p.length), nil
	}
	sources := make([]*order.Source, len(p.sources))
	for i, s := range p.sources {
		drawn, err := p.draw(ctx, s, p.length)
		if err != nil {
			return nil, err
		}
		sources[i] = order.NewSource(i, s.first, drawn, s.blocks, p.shuffle(s))
	}
	return order.NewMix(sources, taken, shares, p.length), nil
}

// phase returns the rest of the epoch, from a point on which the shares stay as they are.
func (p *planner) phase(ctx context.Context, from protocol.Phase) (order.Phase, error) {
	if p.start.Equal {
		return p.equalPhase(ctx, from)
	}
	return p.naturalPhase(ctx, from)
}

// naturalPhase has as many groups as its draws make.
func (p *planner) naturalPhase(ctx context.Context, from protocol.Phase) (order.Phase, error) {
	mix, err := p.mix(ctx, from.Taken, from.Shares)
	if err != nil {
		return order.Phase{}, err
	}
	return p.group(ctx, from.Position, mix)
}

func (p *planner) beginning(shares []int64) protocol.Phase {
	return protocol.Phase{Taken: make([]int64, len(p.sources)), Shares: shares}
}

// phases goes on with the shares that the resume point has, for as long as what lies before that
// point depends on them, and from there with the request's.
func (p *planner) phases(ctx context.Context, shares []int64) ([]order.Phase, error) {
	saved, position := p.beginning(shares), p.start.Position
	if p.start.Mix != nil {
		saved = *p.start.Mix
		if err := p.checkPhase(saved, p.length); err != nil {
			return nil, err
		}
	}
	whole, err := p.phase(ctx, saved)
	if err != nil {
		return nil, err
	} else if position > whole.End() {
		return nil, misfit("its position %d is past the epoch's %d; pass a batch's value on unchanged", position, whole.End())
	}
	if slices.Equal(shares, saved.Shares) || position == whole.End() {
		return []order.Phase{whole}, nil
	}
	drawn := whole.Drawn(position)
	if drawn == whole.Mix.Len && !p.start.Equal {
		return []order.Phase{whole}, nil
	}
	old, err := p.group(ctx, whole.Start, whole.Mix.Until(drawn))
	if err != nil {
		return nil, err
	}
	if p.start.Equal {
		end, err := p.firstEpochLength(ctx, shares)
		if old = old.Until(whole.End()); err != nil || end <= old.End() {
			return []order.Phase{old.Until(max(end, position))}, err
		}
	}
	next, err := p.phase(ctx, protocol.Phase{Position: old.End(), Taken: old.Mix.TakenAfter(drawn), Shares: shares})
	return []order.Phase{old, next}, err
}
