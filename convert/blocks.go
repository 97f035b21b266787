package convert

import (
	"cmp"
	"context"
	"slices"

	"github.com/flightsrv/flightsrv/internal/column/fromarrow"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
	"github.com/flightsrv/flightsrv/schema"
)

// sharedBytes is the least weight that is worth copying on several cores.
const sharedBytes = 256 << 10

// blockPair is two blocks that are reused in turn.
type blockPair struct{ filling, sent []*vector.Vector }

// swap starts to fill the other block.
func (p *blockPair) swap() {
	p.filling, p.sent = p.sent, p.filling
	for _, v := range p.filling {
		v.Reset()
	}
}

// blockCutter copies batches of any size into blocks whose ends depend only on the rows.
type blockCutter struct {
	fields  []schema.Field
	workers int
	isSmall bool                    // its rows are unlikely to fill a block
	out     chan<- []*vector.Vector // unbuffered, so once it accepts one block, its reader is done with the other

	*blockPair
	weight int64 // of filling, in bytes
	row    int64 // the next one, within its file
	taken  int64 // rows, in all the blocks
	isNew  bool  // filling has not yet been given room for a whole block
}

// add copies the rows [lo, hi) of a batch.
func (c *blockCutter) add(ctx context.Context, columns []fromarrow.Reader, lo, hi int) error {
	for lo < hi {
		if err := ctx.Err(); err != nil {
			return err
		}
		end, weight := c.measure(columns, lo, hi)
		if end == lo {
			heaviest := slices.IndexFunc(columns, func(column fromarrow.Reader) bool { return column.Weight(lo, lo+1) >= weight/int64(len(columns)) })
			return &vector.RowError{Column: schema.Path{c.fields[heaviest].Name}, Row: c.row, Reason: fault.Textf("the row holds %d bytes, over the limit of 1 GiB; split it", weight)}
		}
		if err := c.take(columns, lo, end, weight); err != nil {
			return err
		}
		c.weight, c.row, c.taken, lo = c.weight+weight, c.row+int64(end-lo), c.taken+int64(end-lo), end
		if c.weight >= vector.BlockBytes {
			if err := c.flush(ctx); err != nil {
				return err
			}
		} else if c.isNew && !c.isSmall && c.weight >= vector.BlockBytes/16 { // growing step by step would take twice the memory
			c.isNew = false
			for _, v := range c.filling {
				v.Reserve(float64(vector.BlockBytes) / float64(c.weight))
			}
		}
	}
	return nil
}

// measure returns the end and the weight of the rows from lo on that belong to the block. It stops before a row
// that is too large. If that is the first, the weight is that row's.
func (c *blockCutter) measure(columns []fromarrow.Reader, lo, hi int) (end int, total int64) {
	// Double and halve the step to find the end of the block, since weighing a range costs far less than weighing each row.
	end = lo
	for step := 256; end < hi && c.weight+total < vector.BlockBytes; {
		step = min(step, hi-end)
		var weight int64
		for _, column := range columns {
			weight += column.Weight(end, end+step)
		}
		switch {
		case step > 1 && c.weight+total+weight > vector.BlockBytes:
			step /= 2
		case weight <= schema.MaxRowBytes:
			end, total, step = end+step, total+weight, 2*step
		case end == lo:
			return lo, weight
		default:
			return end, total
		}
	}
	return end, total
}

// take copies rows into the block, several columns at a time.
func (c *blockCutter) take(columns []fromarrow.Reader, lo, hi int, weight int64) error {
	if c.filling == nil {
		c.filling, c.isNew = c.newBlock(), true
	}
	workers := min(c.workers, int(weight/sharedBytes)+1)
	err := parallel.Ordered(workers, len(columns), func(i int) error {
		return fault.Invalid.Guard(func() error { return columns[i].AppendTo(c.filling[i], lo, hi) })
	})
	if err != nil {
		return cmp.Or(c.locate(columns, lo, hi), err)
	}
	return nil
}

func (c *blockCutter) newBlock() (block []*vector.Vector) {
	for _, f := range c.fields {
		block = append(block, vector.New(f))
	}
	return block
}

// locate returns the error of the first bad row, which it finds by appending the rows again one at a time.
func (c *blockCutter) locate(columns []fromarrow.Reader, lo, hi int) error {
	for at, block := lo, c.newBlock(); at < hi; at++ {
		for i, v := range block {
			v.Reset()
			if err := columns[i].AppendTo(v, at, at+1); err != nil {
				bad := fromarrow.InField(c.fields[i].Name, err)
				bad.Row = c.row + int64(at-lo)
				return bad
			}
		}
	}
	return nil
}

// flush sends the block that is being filled, if it holds any rows.
func (c *blockCutter) flush(ctx context.Context) error {
	if c.weight == 0 {
		return nil
	}
	select {
	case c.out <- c.filling:
	case <-ctx.Done():
		return ctx.Err()
	}
	c.swap()
	c.weight = 0
	return nil
}
