package order

import (
	"context"
	"slices"
)

// BatchRows says how stored rows make the rows of a batch.
type BatchRows struct {
	Rows, Genuine int // the genuine rows come first, and the rest are filler
	Packed        []PackedRow
}

// PackedRow takes the next Rows stored rows, without the first Skip tokens.
type PackedRow struct{ Rows, Skip int }

// Cursor finds the stored rows of batches. It is not safe for concurrent use.
type Cursor struct {
	epoch  *Epoch
	drawer *drawer                // nil unless each position is one row of the only phase
	orders [][]Order              // by phase, and then by source; made on first use
	spans  map[*Source][]tileSpan // the latest of each lane

	// Of the last call of AppendRows.
	step, shard int64
	rows        int
	packed      []PackedRow
}

// NewCursor returns a cursor. It is fastest if it visits the steps in order.
func (e *Epoch) NewCursor() *Cursor {
	c := &Cursor{epoch: e, orders: make([][]Order, len(e.Phases)), spans: make(map[*Source][]tileSpan)}
	if p := e.Phases[0]; len(e.Phases) == 1 && p.Groups == nil && e.RowsPerDraw == 1 && !slices.ContainsFunc(p.Mix.Sources, (*Source).isTiled) {
		c.drawer = p.Mix.newDrawer()
	}
	return c
}

// AppendRows appends the stored rows of a shard's batch, numbered across all sources.
func (c *Cursor) AppendRows(ctx context.Context, rows []int64, step, shard int64) (_ []int64, err error) {
	e, first := c.epoch, len(rows)
	c.step, c.shard, c.packed = step, shard, c.packed[:0]
	if split := e.splitBatches[step]; split != nil {
		rows = append(rows, split[shard].rows...)
	} else if c.drawer != nil {
		for position := range e.positions(step, shard) {
			rows = append(rows, position-e.Phases[0].Start)
		}
		for draws := range slices.Chunk(rows[first:], chunk) {
			c.drawer.rows(draws)
		}
	} else if rows, err = c.appendPositions(ctx, rows); err != nil {
		return nil, err
	}
	c.rows = len(rows) - first
	return rows, nil
}

func (c *Cursor) appendPositions(ctx context.Context, rows []int64) (_ []int64, err error) {
	isPacked := c.epoch.Phases[0].isGrouped() && !c.epoch.WholeBatches
	for position := range c.epoch.positions(c.step, c.shard) {
		first, skip := len(rows), 0
		if rows, skip, err = c.appendPosition(ctx, rows, position); err != nil {
			return nil, err
		} else if isPacked {
			c.packed = append(c.packed, PackedRow{len(rows) - first, skip})
		}
	}
	return rows, nil
}

// appendPosition also returns how many tokens of the first row belong to earlier groups.
func (c *Cursor) appendPosition(ctx context.Context, rows []int64, position int64) (_ []int64, skip int, _ error) {
	i := c.epoch.phaseAt(position)
	p := c.epoch.Phases[i]
	if p.Groups != nil {
		group, skip := p.Groups.at(position - p.Start)
		for _, row := range group {
			rows = append(rows, int64(row))
		}
		return rows, skip, nil
	}
	source, taken := p.Mix.pick(position - p.Start)
	if s := p.Mix.Sources[source]; s.isTiled() {
		spans := c.spans[s]
		if spans == nil {
			spans = make([]tileSpan, s.tiles.lanes)
			c.spans[s] = spans
		}
		return s.appendItem(ctx, rows, taken, spans)
	} else if c.orders[i] == nil {
		c.orders[i] = p.Mix.orders()
	}
	first := c.orders[i][source](taken)
	for row := first; row < first+c.epoch.RowsPerDraw; row++ {
		rows = append(rows, row)
	}
	return rows, 0, nil
}

// Describe fills in the BatchRows of the batch that AppendRows found last.
func (c *Cursor) Describe(b *BatchRows) {
	rows, genuine := c.epoch.batchLen(c.step, c.shard)
	b.Rows, b.Genuine, b.Packed = int(rows), int(genuine), append(b.Packed[:0], c.packed...)
	if c.epoch.splitBatches[c.step] != nil {
		b.Rows, b.Genuine = c.rows, c.rows
	} else if c.epoch.WholeBatches {
		b.Rows, b.Genuine = c.rows, b.Genuine*c.rows
	}
}
