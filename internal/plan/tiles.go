package plan

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/plan/rowstats"
	"github.com/flightsrv/flightsrv/protocol"
)

// Order 2 lists up to this many rows or draws, and plans more by tiles. They decide orders, so they must never change.
const (
	maxListedDraws  = 1 << 23
	maxListedChoice = 1 << 27 // filters and splits alone take less than a byte a row
)

// isTiled reports whether a source is planned by tiles. If there are groups, all sources are or none is.
func (p *Plan) isTiled(s *Source) bool {
	r := &p.Request
	if r.Order != 2 || r.NGram != nil || r.RowGroups != nil || r.Rows != nil {
		return false
	}
	last := p.Sources[len(p.Sources)-1]
	isLong := max(last.First+last.Rows, r.EpochLength) > maxListedDraws
	switch {
	case p.grouping().Size > 0:
		return isLong || slices.ContainsFunc(p.Sources, func(s *Source) bool { return p.shuffle(s).Window > 0 })
	case s.buildSampler != nil:
		return isLong
	}
	return s.choosesRows() && s.Rows > maxListedChoice
}

// newTiler returns a tiler of some of a source's blocks, which only chooses rows.
func (p *Plan) newTiler(s *Source, used order.Rows, shuffle order.Shuffle, groups int64) *tiler {
	t := &tiler{planner: p.planner, source: s, tiling: order.NewTiling(s.blocks, used, shuffle, groups)}
	t.tilingKey = fmt.Sprintf("order 2: %d tiles of %d blocks, in stored order %t", t.tiling.Len(), used.Len, shuffle.Off)
	t.key = t.tilingKey + "; " + s.chosenKey
	return t
}

// tilerOf returns the tiler that has all of the request's stages.
func (p *Plan) tilerOf(s *Source, used order.Rows) *tiler {
	g, groups := p.grouping(), int64(-1)
	if g.Size > 0 {
		groups = min(s.tokens[0].Sum(s.Rows)/g.Size, s.Rows)
	}
	t := p.newTiler(s, used, p.shuffle(s), groups)
	t.samples, t.key = s.buildSampler != nil, t.key+fmt.Sprintf("; %q %q", p.Request.Balance, p.Request.Weights)
	if g.Size > 0 {
		t.grouping, t.rules = order.Grouping{Rule: g.Rule, Size: g.Size, Shuffle: order.Shuffle{Off: g.Shuffle.Off}}, p.costRules()
		t.key += fmt.Sprint("; groups ", g.Rule, g.Size, s.tokens, t.rules)
	}
	return t
}

// tile sets a source's tiler and census.
func (p *Plan) tile(ctx context.Context, s *Source) (err error) {
	blocks := int64(s.blocks.Len())
	s.tiler = p.tilerOf(s, order.Rows{Len: blocks})
	var sizes classSizes
	if p.Request.Balance != "" {
		if sizes, err = p.countClasses(ctx, s.tiler); err != nil {
			return err
		}
	}
	s.tiler.classSizes = sizes
	if s.census, err = p.census(ctx, s.tiler); err != nil {
		return err
	}
	// Blocks with no chosen row would be fetched in vain, and take the place of others in the shuffle.
	if used := s.census.usedBlocks(s.tiler.tiling, blocks); used.Len < blocks {
		s.tiler = p.tilerOf(s, used)
		s.tiler.classSizes = sizes
		s.census, err = p.census(ctx, s.tiler)
	}
	s.chosen = order.Rows{Len: sum(s.census.Chosen)}
	return err
}

// itemsPerRow returns the mean number of groups for each chosen row, if the source's positions are the groups of tiles.
func (s *Source) itemsPerRow() float64 {
	if s.census.Groups == nil || s.chosen.Len == 0 {
		return 1
	}
	return float64(sum(s.census.Groups)) / float64(s.chosen.Len)
}

// groupsTiles reports whether the epoch's draws are groups, which each source makes on its own.
func (p *Plan) groupsTiles() bool { return p.Sources[0].tiler != nil && p.grouping().Size > 0 }

// draws returns the length of the epoch's mix. If that is of groups, they hold the epoch's rows on average.
func (p *Plan) draws(shares []int64) int64 {
	if !p.groupsTiles() || p.length == 0 {
		return p.length
	}
	var rows float64 // in a mean group
	for i, s := range p.Sources {
		rows += float64(shares[i]) / float64(max(sum(shares), 1)) / s.itemsPerRow()
	}
	return max(int64(min(math.Round(float64(p.length)/rows), 1<<62)), 1)
}

// tiledSource returns the order of a source's tiles in the request's epoch.
func (p *Plan) tiledSource(ctx context.Context, index int) (*order.Source, error) {
	s, r := p.Sources[index], &p.Request
	t, counted, key := s.tiler, s.census, s.tiler.key
	var sample *tileSample
	if t.samples && p.length > 0 {
		if err := rowstats.CheckTotal(sum(s.census.Weights), r.Weights); err != nil {
			return nil, err
		}
		key = fmt.Sprintf("%s; %d draws %d %d", key, p.length, r.Seed, r.Epoch)
		drawn := order.NewSample(s.census.Weights, p.length, r.Seed, r.Epoch)
		sample = &tileSample{drawn, drawn.Draws(), key}
		if counted = (census{Chosen: sample.draws}); t.grouping.Size > 0 {
			var err error
			if counted, err = p.sampleCensus(ctx, t, sample); err != nil {
				return nil, err
			}
		}
	}
	tiles := &order.Tiles{Tiling: t.tiling, Draws: counted.Chosen, Items: counted.Chosen, Largest: max(counted.Largest, 1), Grouped: t.grouping.Size > 0}
	if counted.Groups != nil {
		tiles.Items = counted.Groups
	}
	key = digest(key)
	tiles.Load = func(ctx context.Context, lane int64, index int, choose func(*order.Tile) order.PoolID) (*order.Pool, error) {
		return p.pools.load(ctx, laneOf{s, lane}, fmt.Sprint("tile ", key, " ", index), choose, func(reserve reserver) (*order.Tile, error) {
			return t.load(ctx, index, sample, tiles.Items[index], reserve)
		})
	}
	return order.NewTiledSource(index, s.First, tiles, p.shuffle(s)), nil
}

// tiledPhase is phase, if the epoch's draws are the groups of tiles.
func (p *Plan) tiledPhase(ctx context.Context, from protocol.Phase) (order.Phase, error) {
	mix, err := p.mix(ctx, from)
	if err != nil {
		return order.Phase{}, err
	}
	if p.Sources[0].buildSampler != nil { // a lap has all of the epoch's draws
		first := mix
		if p.start.Equal {
			if first, err = p.withSeed(p.Request.Seed, 0).mix(ctx, from); err != nil {
				return order.Phase{}, err
			}
		}
		mix = mix.Resized(first.Sources[0].Len)
	}
	return order.Phase{Start: from.Position, Mix: mix.Resized(max(mix.Len, 0))}, nil
}
