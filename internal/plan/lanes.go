package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan/order"
)

// sharedBlocks is the number of blocks from which a source's layout is worth keeping in the memo.
const sharedBlocks = 1024

// chooseOrder settles the request's order and replicas, and counts the lanes. An epoch ends in the order that it
// began in, so a resume point overrides the request.
func (p *Plan) chooseOrder() error {
	r := &p.Request
	switch saved := r.Resume; {
	case saved != nil && saved.Version > 1:
		r.Order, r.Replicas = saved.Version, saved.Replicas
	case saved != nil:
		r.Order, r.Replicas = min(r.Order, 1), 0
	case r.Order < 2 && r.Replicas > 0:
		return fault.Invalid.Errorf("%s is only for %s 2; ask for that, or leave it out", fault.Option("replicas"), fault.Option("order"))
	}
	if r.Order == 2 && *r.Shuffle && r.RowGroups == nil {
		// Each lane has a tile of its own, so tiles need few lanes too.
		isGrouped := r.Pack != nil || r.MaxTokens != nil || slices.ContainsFunc(p.Sources, p.isTiled)
		p.lanes = order.CountLanes(p.blockTables(), r.ShuffleWindow, int64(max(r.Replicas, 1)), isGrouped)
	}
	switch {
	case p.lanes == 0:
		r.Replicas = 0 // it changes nothing, so servers that differ in it still give the same ticket
	case r.Replicas == 0 && r.Resume != nil:
		return badResume("it was saved within the shuffle window, or was edited; give %s as it was, and pass the value on unchanged", fault.Option("shuffle_window"))
	case r.Replicas == 0: // a default could differ from the other shards' tickets
		return fault.Invalid.Errorf(`beyond the shuffle window, a ticket of order 2 needs %s; give every shard the same number, or take the tickets from GetFlightInfo`, fault.Option("replicas"))
	}
	return nil
}

func (p *Plan) blockTables() (tables []*order.Blocks) {
	for _, s := range p.Sources {
		tables = append(tables, s.blocks)
	}
	return tables
}

// ShardGroups returns the number of groups of shards that read lanes of their own, or 0 if the epoch has no lanes of order 2.
func (p *Plan) ShardGroups() int {
	if p.lanes == 0 {
		return 0
	}
	return int(p.Epoch.ShardGroups())
}

// newSource returns the i-th source, which draws some rows. Streams share what takes a pass over many blocks.
func (p *Plan) newSource(ctx context.Context, i int, rows order.Rows) (*order.Source, error) {
	r, s := &p.Request, p.Sources[i]
	if s.blocks.Len() < sharedBlocks {
		return order.NewSource(i, s.First, rows, order.ChooseBlocks(rows, s.blocks), p.shuffle(s)), nil
	}
	key := s.chosenKey
	if s.buildSampler != nil {
		key += fmt.Sprintf(" %q %q %d %d %d", r.Balance, r.Weights, p.length, r.Seed, r.Epoch)
	}
	blocks, err := order.ChooseBlocks(order.Rows{Len: s.Rows}, s.blocks), error(nil)
	if s.buildSampler != nil || rows.Len < s.Rows {
		blocks, err = getOrCompute(ctx, p.holder, "blocks "+key, func(reserve reserver) (*order.ChosenBlocks, error) {
			const bytesPerBlock = 64
			if err := reserve(bytesPerBlock*min(rows.Len, int64(s.blocks.Len())) + 1024); err != nil {
				return nil, err
			}
			return order.ChooseBlocks(rows, s.blocks), nil
		})
	}
	if err != nil {
		return nil, err
	}
	shuffle := p.shuffle(s)
	source := order.NewSource(i, s.First, rows, blocks, shuffle)
	if bytes := source.LapBytes(); bytes > 0 {
		source.Laps, err = getOrCompute(ctx, p.holder, fmt.Sprintf("laps %s %d %s", key, i, digest(fmt.Sprint(shuffle.RowGroups == nil, shuffle))), func(reserve reserver) (*order.Laps, error) {
			return source.Laps, reserve(2 * bytes)
		})
	}
	return source, err
}
