package plan

import (
	"context"
	"fmt"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part/scan"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/plan/rowstats"
)

// tiler reads the tiles of one source. It does not change once it is set up, and is safe for concurrent use.
type tiler struct {
	planner *Planner
	source  *Source
	tiling  *order.Tiling

	grouping   order.Grouping // without its functions
	rules      []costRule
	samples    bool       // under balance or weights
	classSizes classSizes // under balance

	tilingKey string
	key       string // has all that a tile's rows, weights and groups depend on
}

// tileSample is one epoch's draws under balance or weights.
type tileSample struct {
	*order.Sample
	draws []int64 // of each tile
	key   string  // like the tiler's, and with the epoch's
}

// bytesPerRow estimates the memory for reading a tile.
func (t *tiler) bytesPerRow() int64 {
	bytes := int64(1 + 4*max(len(t.rules), 1))
	if t.samples {
		bytes += 16
	}
	return bytes
}

// tileReader reads the columns of one tile, as if it were a small dataset.
type tileReader struct {
	*tiler
	ctx     context.Context
	reserve reserver
	index   int
	table   *scan.Table
	chosen  order.Rows
	columns map[string]*rowstats.Lengths
}

func (t *tiler) open(ctx context.Context, index int, reserve reserver) (_ *tileReader, err error) {
	var ranges []scan.Range
	for block := range t.tiling.Blocks(index) {
		ranges = append(ranges, scan.Range{First: t.source.blocks.FirstRow(block), End: t.source.blocks.FirstRow(block + 1)})
	}
	table := t.planner.table(t.source.Dataset).Select(ranges)
	if table.Rows > order.MaxRows {
		return nil, fault.TooLarge.Errorf("%d rows are shuffled at once, and at most %d can be; lower %s", table.Rows, int64(order.MaxRows), fault.Option("shuffle_window"))
	}
	r := &tileReader{t, ctx, reserve, index, table, order.Rows{Len: table.Rows}, make(map[string]*rowstats.Lengths)}
	if !t.source.choosesRows() {
		return r, nil
	} else if err := reserve(choosingBytes(table.Rows)); err != nil {
		return nil, err
	}
	chosen, err := t.source.match(ctx, table, nil)
	r.chosen = order.RowsIn(chosen, table.Rows)
	return r, err
}

// emptyBlocks returns a bit for each block that has no chosen row, or nil if there is none.
func (r *tileReader) emptyBlocks() (empty []byte) {
	var end, before int64
	blocks := r.table.Ranges()
	for i, block := range blocks {
		end += block.End - block.First
		upTo := r.chosen.CountBelow(end)
		if upTo == before {
			if empty == nil {
				empty = make([]byte, (len(blocks)+7)/8)
			}
			empty[i/8] |= 1 << (i % 8)
		}
		before = upTo
	}
	return empty
}

func (r *tileReader) lengths(column rowstats.LengthScanner) (lengths *rowstats.Lengths, err error) {
	if lengths = r.columns[column.String()]; lengths != nil {
		return lengths, nil
	} else if err := r.reserve(column.BytesPerRow() * r.table.Rows); err != nil {
		return nil, err
	}
	lengths, err = column.Scan(r.ctx, r.table)
	r.columns[column.String()] = lengths
	return lengths, err
}

func (r *tileReader) sampler() (*rowstats.Sampler, error) {
	return r.source.buildSampler(r.ctx, r.table, r.chosen, 0, r.reserve)
}

// weigh returns the weight of each chosen row, or under balance of each class. A class weighs 1 in all tiles together.
func (r *tileReader) weigh() (_ *rowstats.Sampler, weights []float64, _ error) {
	sampler, err := r.sampler()
	if err != nil {
		return nil, nil, err
	}
	weights = sampler.Weights
	for class, label := range sampler.Labels {
		weights = append(weights, float64(sampler.Sizes[class])/float64(r.classSizes[label]))
	}
	return sampler, weights, nil
}

// ends returns TileRows.Ends.
func (r *tileReader) ends(sample *tileSample) ([]int64, error) {
	sampler, weights, err := r.weigh()
	if err != nil {
		return nil, err
	} else if err := r.reserve(8 * r.chosen.Len); err != nil {
		return nil, err
	} else if sampler.Labels != nil {
		return sample.Balanced(r.index, weights, sampler.Classes, sampler.Sizes), nil
	}
	return sample.Weighted(r.index, weights), nil
}

// tile reads what is needed to put the rows in order. sample is nil without balance or weights.
func (r *tileReader) tile(sample *tileSample) (_ *order.Tile, err error) {
	rows := order.TileRows{Chosen: r.chosen, Grouping: r.grouping}
	if sample != nil {
		if rows.Ends, err = r.ends(sample); err != nil {
			return nil, err
		}
	}
	rows.Bytes = r.chosen.Footprint() + 8*int64(len(rows.Ends))
	if r.grouping.Size > 0 {
		lengths := make([]*rowstats.Lengths, len(r.rules))
		for i, column := range r.source.tokens {
			if lengths[i], err = r.lengths(column); err != nil {
				return nil, err
			}
			rows.Bytes += column.BytesPerRow() * r.table.Rows
		}
		setCostsOfOne(&rows.Grouping, r.rules, lengths)
	}
	return r.tiling.NewTile(r.ctx, r.index, rows, r.reserve)
}

// countGroups adds the tile's groups to a census, if there are groups.
func (r *tileReader) countGroups(c *census, sample *tileSample) error {
	if r.grouping.Size == 0 {
		return nil
	}
	tile, err := r.tile(sample)
	if err == nil {
		c.Groups, c.Largest = append(c.Groups, tile.Items), max(c.Largest, tile.Largest)
	}
	return err
}

// load reads a tile for a stream. items is what the census counted in it.
func (t *tiler) load(ctx context.Context, index int, sample *tileSample, items int64, reserve reserver) (tile *order.Tile, err error) {
	err = t.planner.Use(ctx, t.source.Dataset, func() error {
		r, err := t.open(ctx, index, reserve)
		if err == nil {
			tile, err = r.tile(sample)
		}
		return err
	})
	if err == nil && tile.Items != items { // going on would lose or repeat rows
		err = fmt.Errorf("tile %d of the dataset %s has %d items, and its saved plan says %d; delete the cache's folder plans, and report this", index, t.source.ID, tile.Items, items)
	}
	return tile, err
}
