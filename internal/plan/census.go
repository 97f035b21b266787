package plan

import (
	"context"
	"fmt"
	"runtime"

	"github.com/flightsrv/flightsrv/internal/plan/order"
)

// A share of a survey has at least about this many rows or blocks, and there are at most maxShares.
const shareRows, shareBlocks, maxShares = 1 << 24, 512, 256

// census is what a pass found in consecutive tiles. Each list has an entry for each tile, or is empty if it does not apply.
type census struct {
	First   int       `json:"first"`
	Chosen  []int64   `json:"chosen"`
	Groups  []int64   `json:"groups,omitzero"`
	Weights []float64 `json:"weights,omitzero"`
	Empty   [][]byte  `json:"empty,omitzero"` // a bit for each of the tile's blocks that has no chosen row, or nil if none
	Largest int       `json:"largest"`        // at least the rows of any group
	Tokens  int64     `json:"tokens"`         // in the column of mix_by
}

// censusBytes is the most that a census takes for each tile, also while it is decoded or encoded.
const censusBytes = 160

// Footprint returns the bytes that the census takes.
func (c census) Footprint() int64 {
	bytes := 8*(len(c.Chosen)+len(c.Groups)+len(c.Weights)) + 24*len(c.Empty)
	for _, bits := range c.Empty {
		bytes += len(bits)
	}
	return int64(bytes)
}

func (c *census) merge(share census, tiles int) {
	c.Chosen, c.Groups = place(c.Chosen, share.Chosen, share.First, tiles), place(c.Groups, share.Groups, share.First, tiles)
	c.Weights, c.Empty = place(c.Weights, share.Weights, share.First, tiles), place(c.Empty, share.Empty, share.First, tiles)
	c.Largest, c.Tokens = max(c.Largest, share.Largest), c.Tokens+share.Tokens
}

// place copies some entries into a list of n, which it makes if it has to.
func place[T any](all, some []T, first, n int) []T {
	if len(some) == 0 {
		return all
	} else if all == nil {
		all = make([]T, n)
	}
	copy(all[first:], some)
	return all
}

// surveyTiles makes a survey that visits the tiles of each share in order. A visit's memory is free once it returns.
func surveyTiles[T any](t *tiler, inputs string, w *workspace, visit func(ctx context.Context, tile int, into *T, reserve reserver) error) survey[T] {
	tiles := t.tiling.Len()
	shares := min(max(int(t.tiling.Rows/shareRows), t.source.blocks.Len()/shareBlocks, 1), maxShares, tiles)
	fitting := t.planner.memo.limit / 2 / (t.bytesPerRow()*t.tiling.Rows/int64(max(tiles, 1)) + 1)
	return survey[T]{
		inputs: inputs, shares: shares, atOnce: min(max(int(fitting), 1), runtime.GOMAXPROCS(0)),
		compute: func(ctx context.Context, share int) (found T, err error) {
			for tile := share * tiles / shares; tile < (share+1)*tiles/shares && err == nil; tile++ {
				reserve, release := w.borrow()
				err = visit(ctx, tile, &found, reserve)
				release()
			}
			return found, err
		},
	}
}

// takeCensus returns what visit finds in all tiles. visit appends to the lists that apply.
func (p *Plan) takeCensus(ctx context.Context, t *tiler, inputs string, visit func(context.Context, int, *census, reserver) error) (census, error) {
	tiles := t.tiling.Len()
	return getOrCompute(ctx, p.holder, "census "+inputs, func(reserve reserver) (census, error) {
		if err := reserve(censusBytes * int64(tiles)); err != nil {
			return census{}, err
		}
		s := surveyTiles(t, "census "+inputs, &workspace{reserve: reserve}, func(ctx context.Context, tile int, c *census, reserve reserver) error {
			if len(c.Chosen) == 0 {
				c.First = tile
			}
			return visit(ctx, tile, c, reserve)
		})
		s.merge = func(total *census, share census) error {
			total.merge(share, tiles)
			return nil
		}
		return s.run(ctx, p.planner, t.source.Dataset)
	})
}

// census checks every chosen row, and finds all that is the same in every epoch.
func (p *Plan) census(ctx context.Context, t *tiler) (census, error) {
	checks, err := p.rowChecks(t.source)
	if err != nil {
		return census{}, err
	}
	inputs := t.key
	for _, check := range checks {
		inputs += "; " + check.String()
	}
	longest := p.servedLength(p.Request.MixBy)
	if p.Request.MixBy != "" {
		inputs += fmt.Sprint("; tokens ", t.source.mixBy, " ", longest)
	}
	return p.takeCensus(ctx, t, inputs, func(ctx context.Context, index int, c *census, reserve reserver) error {
		tile, err := t.open(ctx, index, reserve)
		if err != nil {
			return err
		}
		c.Chosen = append(c.Chosen, tile.chosen.Len)
		if t.source.choosesRows() {
			c.Empty = append(c.Empty, tile.emptyBlocks())
		}
		for _, check := range checks {
			if err := check.run(tile.chosen, 1, tile.lengths, tile.table.Stored); err != nil {
				return err
			}
		}
		if p.Request.MixBy != "" {
			lengths, err := tile.lengths(t.source.mixBy)
			if err != nil {
				return err
			}
			c.Tokens += sumLengths(lengths, tile.chosen, longest)
		}
		if t.samples {
			_, weights, err := tile.weigh()
			c.Weights = append(c.Weights, sum(weights))
			return err
		}
		return tile.countGroups(c, nil)
	})
}

// sampleCensus counts the groups that one epoch's draws make under balance or weights.
func (p *Plan) sampleCensus(ctx context.Context, t *tiler, sample *tileSample) (census, error) {
	return p.takeCensus(ctx, t, sample.key, func(ctx context.Context, index int, c *census, reserve reserver) error {
		if c.Chosen = append(c.Chosen, sample.draws[index]); sample.draws[index] == 0 {
			c.Groups = append(c.Groups, 0)
			return nil
		}
		tile, err := t.open(ctx, index, reserve)
		if err != nil {
			return err
		}
		return tile.countGroups(c, sample)
	})
}

// usedBlocks returns the blocks that have a chosen row.
func (c census) usedBlocks(tiling *order.Tiling, blocks int64) order.Rows {
	var used order.Bitset
	for tile, empty := range c.Empty {
		if empty != nil && used == nil {
			used = order.FullBitset(blocks)
		}
		if empty == nil {
			continue
		}
		i := 0
		for block := range tiling.Blocks(tile) {
			if empty[i/8]>>(i%8)&1 == 1 {
				used.Clear(int64(block))
			}
			i++
		}
	}
	if used == nil {
		return order.Rows{Len: blocks}
	}
	return order.RowsIn(used, blocks)
}

// sum adds numbers in order.
func sum[T int64 | float64](numbers []T) (total T) {
	for _, n := range numbers {
		total += n
	}
	return total
}
