package plan

import (
	"cmp"
	"context"
	"slices"

	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/protocol"
)

// runStages sets p.Epoch. A plain epoch reads no rows here.
func (p *Plan) runStages(ctx context.Context) (err error) {
	r := &p.Request
	var chosen int64
	for _, s := range p.Sources {
		if p.isTiled(s) {
			p.start.Version, err = 2, p.tile(ctx, s)
		} else if s.chosen, err = p.choose(ctx, s); err == nil {
			err = p.checkLengths(ctx, s)
		}
		if err != nil {
			return p.inSource(s, err)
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
	if err := p.checkOrder(chosen); err != nil {
		return err
	}
	p.drawsRows = p.Sources[0].buildSampler != nil || (*r.Shuffle && (p.length != chosen || r.Mix != nil))
	g := p.grouping()
	varies := g.Size > 0 && (p.drawsRows || (g.Shuffle.Window > 0 && g.Rule != order.Cut))
	if p.groupsTiles() {
		varies = p.Sources[0].buildSampler != nil
	}
	p.StepsVary = varies && !r.EqualEpochs
	// A resumed epoch keeps the length that it began with.
	p.start.Equal = varies && p.length > 0 && (p.start.Equal || (r.EqualEpochs && r.Resume == nil))

	shares, err := p.shares(ctx, chosen)
	if err != nil {
		return err
	}
	phases, err := p.phases(ctx, shares)
	if err != nil {
		return err
	}
	schedule := order.Schedule{Start: p.start.Position, Shards: int64(r.Shards), BatchSize: int64(r.BatchSize), Remainder: r.Remainder}
	schedule.Lanes, schedule.Replicas = p.lanes, int64(r.Replicas)
	if r.GatherOrder && *r.Shuffle {
		schedule.Contiguous = order.LastStep // in earlier steps, each shard keeps to its own lanes
	} else if r.GatherOrder {
		schedule.Contiguous = order.AllSteps
	}
	p.Epoch, err = order.New(ctx, schedule, phases, p.rowsPerDraw(), r.MaxTokens != nil)
	return err
}

func (p *Plan) rowsPerDraw() int64 {
	if p.Request.NGram != nil {
		return int64(p.Request.NGram.Length)
	}
	return 1
}

func (p *Plan) shuffle(s *Source) order.Shuffle {
	r := &p.Request
	shuffle := order.Shuffle{Off: !*r.Shuffle, Lanes: p.lanes, Seed: r.Seed, Epoch: r.Epoch}
	switch {
	case *r.Shuffle && s.RowGroups != nil:
		shuffle.RowGroups = s.RowGroups
	case *r.Shuffle && s.BaseBytes > r.ShuffleWindow:
		shuffle.Window = r.ShuffleWindow
	case p.lanes > 0:
		shuffle.IsSmall = order.IsSmall(s.blocks, p.blockTables())
	}
	return shuffle
}

// mix returns the epoch's draws from the start of a phase on.
func (p *Plan) mix(ctx context.Context, from protocol.Phase) (_ *order.Mix, err error) {
	sources := make([]*order.Source, len(p.Sources))
	for i, s := range p.Sources {
		var rows order.Rows
		if p.Request.Rows != nil {
			sources[i], err = s.selection(p.Request.Rows)
		} else if s.tiler != nil {
			sources[i], err = p.tiledSource(ctx, i)
		} else if rows, err = p.sample(ctx, s); err == nil {
			sources[i], err = p.newSource(ctx, i, rows)
		}
		if err != nil {
			return nil, err
		}
	}
	mix := order.NewMix(sources, from.Taken, from.Shares, p.draws(from.Shares))
	if !mix.DivideTaken(from.Lanes) {
		return nil, badResume(wasEdited)
	}
	return mix, nil
}

// phase plans the rest of the epoch, with fixed shares.
func (p *Plan) phase(ctx context.Context, from protocol.Phase) (order.Phase, error) {
	if p.groupsTiles() {
		return p.tiledPhase(ctx, from)
	} else if p.start.Equal {
		return p.equalPhase(ctx, from)
	}
	return p.naturalPhase(ctx, from)
}

// naturalPhase has as many groups as its draws happen to make.
func (p *Plan) naturalPhase(ctx context.Context, from protocol.Phase) (order.Phase, error) {
	mix, err := p.mix(ctx, from)
	if err != nil {
		return order.Phase{}, err
	}
	return p.group(ctx, from.Position, mix)
}

func firstPhase(shares []int64) protocol.Phase {
	return protocol.Phase{Taken: make([]int64, len(shares)), Shares: shares}
}

// phases returns one phase, or two if a mix resumes with new weights. The old weights then last
// until the end of the pool that holds the resume point.
func (p *Plan) phases(ctx context.Context, shares []int64) ([]order.Phase, error) {
	saved, position := firstPhase(shares), p.start.Position
	if p.start.Mix != nil {
		saved = *p.start.Mix
		if err := p.checkPhase(saved); err != nil {
			return nil, err
		}
	}
	whole, err := p.phase(ctx, saved)
	if err != nil {
		return nil, err
	} else if position > whole.End() {
		return nil, badResume("its position %d is past the epoch's %d; pass a batch's value on unchanged", position, whole.End())
	}
	if slices.Equal(shares, saved.Shares) || position == whole.End() {
		return []order.Phase{whole}, nil
	}
	drawn := whole.DrawsBefore(position)
	if drawn == whole.Mix.Len && !p.start.Equal {
		return []order.Phase{whole}, nil
	}
	old, err := p.group(ctx, whole.Start, whole.Mix.Resized(drawn))
	if err != nil {
		return nil, err
	}
	if p.start.Equal {
		end, err := p.firstEpochLength(ctx, shares)
		if old = old.Truncated(whole.End()); err != nil || end <= old.End() {
			return []order.Phase{old.Truncated(max(end, position))}, err
		}
	}
	from := old.Mix.PhaseAfter(drawn)
	from.Position, from.Shares = old.End(), shares
	next, err := p.phase(ctx, from)
	return []order.Phase{old, next}, err
}
