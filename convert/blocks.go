package convert

import (
	"context"
	"slices"

	"github.com/flightsrv/flightsrv/internal/column/fromarrow"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// blockCutter copies batches of any size into blocks whose ends depend only on the rows.
type blockCutter struct {
	fields []schema.Field
	out    chan<- []*vector.Vector

	// Two blocks are reused in turn. out is unbuffered, so once it accepts one, its reader is done with the other.
	filling, sent []*vector.Vector
	weight        int64 // of filling, in bytes
	row           int64 // the next one, within its file
}

// add copies the rows [lo, hi) of a batch.
func (c *blockCutter) add(ctx context.Context, columns []fromarrow.Reader, lo, hi int) error {
	// Double and halve the step to find the end of the block, since weighing a range costs far less than weighing each row.
	for at, step := lo, 256; at < hi; {
		if err := ctx.Err(); err != nil {
			return err
		}
		step = min(step, hi-at)
		var weight int64
		for _, column := range columns {
			weight += column.Weight(at, at+step)
		}
		if step > 1 && c.weight+weight > vector.BlockBytes {
			step /= 2
			continue
		}
		if weight > schema.MaxRowBytes {
			heaviest := slices.IndexFunc(columns, func(column fromarrow.Reader) bool { return column.Weight(at, at+1) >= weight/int64(len(columns)) })
			return &vector.RowError{Column: schema.Path{c.fields[heaviest].Name}, Row: c.row, Reason: fault.Textf("the row holds %d bytes, over the limit of 1 GiB; split it", weight)}
		}
		if err := c.take(columns, at, at+step); err != nil {
			return err
		}
		c.weight, c.row, at, step = c.weight+weight, c.row+int64(step), at+step, 2*step
		if c.weight >= vector.BlockBytes {
			if err := c.flush(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *blockCutter) take(columns []fromarrow.Reader, lo, hi int) error {
	for i, column := range columns {
		if i == len(c.filling) {
			c.filling = append(c.filling, vector.New(c.fields[i]))
		}
		if err := column.AppendTo(c.filling[i], lo, hi); err != nil {
			return c.locate(c.fields[i], column, lo, hi, err)
		}
	}
	return nil
}

// locate finds the row that caused an error, by appending the rows again one at a time.
func (c *blockCutter) locate(f schema.Field, column fromarrow.Reader, lo, hi int, err error) error {
	row := c.row
	for i, v := lo, vector.New(f); i < hi; i++ {
		v.Reset()
		if own := column.AppendTo(v, i, i+1); own != nil {
			row, err = c.row+int64(i-lo), own
			break
		}
	}
	bad := fromarrow.InField(f.Name, err)
	bad.Row = row
	return bad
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
	c.filling, c.sent, c.weight = c.sent, c.filling, 0
	for _, v := range c.filling {
		v.Reset()
	}
	return nil
}
