// Package gather copies chosen rows from the pages of parts into an Arrow IPC message.
//
// It works in two steps, so that values are copied once. Plan follows each row through the
// pages' guides, which gives the batch's nulls, its lengths and its exact size. Fill then
// copies the values from the pages to their place in the message's body.
package gather

import (
	"sync/atomic"

	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/vector"
	"github.com/flightsrv/flightsrv/schema"
)

// Rows are the rows of one batch.
type Rows struct {
	Blocks  [][]part.Chunk // those that hold any of the rows
	Picks   []Pick         // in the batch's order
	Genuine int            // how many of the first picks are not filler
}

// Pick is a row of one of Rows.Blocks.
type Pick struct{ Block, Row int32 }

// Gatherer makes one batch after another. It is not safe for concurrent use.
type Gatherer struct {
	fields  []schema.Field // as served
	columns []column
	rows    Rows
	byBlock byBlock
	message message
	err     atomic.Pointer[error] // met by a Load
}

// column is one served column, in its stored form.
type column struct {
	stored *vector.Vector
	trace  func() error // fills stored with the nulls and lengths of the rows
}

// New returns a Gatherer of fields. The first of them are the dataset's columns that chosen
// numbers. One more, if there is one, is the mask that tells genuine rows from filler.
func New(fields []schema.Field, chosen []int, layout *part.Layout) *Gatherer {
	g := &Gatherer{fields: fields}
	for i, f := range fields {
		switch {
		case i == len(chosen):
			g.columns = append(g.columns, g.maskColumn())
		case isUniform(f):
			g.columns = append(g.columns, g.uniformColumn(f, layout.FirstLeaf(chosen[i]), layout))
		default:
			g.columns = append(g.columns, g.tracedColumn(f, layout.FirstLeaf(chosen[i]), layout))
		}
	}
	return g
}

// Plan prepares a batch, and returns the size of its body. If that would pass limit, it may stop
// early with any size that does. The rows' parts must stay mapped until Fill returns.
func (g *Gatherer) Plan(rows Rows, limit int) (size int, err error) {
	g.rows = rows
	g.byBlock.sort(rows)
	vectors := make([]*vector.Vector, len(g.columns))
	for i, c := range g.columns {
		c.stored.Reset()
		if err := c.trace(); err != nil {
			return 0, err
		}
		vectors[i] = c.stored
	}
	vectors, err = vector.Rewrite(g.fields, vectors, func(_ schema.Path, f *schema.Field, v *vector.Vector) (*vector.Vector, error) {
		return vector.Unpack(f, v), nil
	})
	if err != nil {
		return 0, err
	}
	g.message.reset(len(rows.Picks), limit)
	for i, v := range vectors {
		g.message.addField(&g.fields[i], v, 0, slots{n: v.Len})
	}
	return g.message.size, nil
}

// Fill writes every byte of the planned body, and returns the message's header, which is valid
// until the next call.
func (g *Gatherer) Fill(body []byte) (header []byte, err error) {
	err = g.message.fill(body)
	if loadErr := g.err.Swap(nil); loadErr != nil {
		err = *loadErr
	}
	return g.message.header(), err
}

func (g *Gatherer) maskColumn() column {
	v := &vector.Vector{Kind: vector.Fixed, Width: 1}
	v.Load = func(dst []byte) {
		clear(dst)
		for i := range g.rows.Genuine {
			dst[i] = 1
		}
	}
	return column{v, func() error {
		v.AppendSlots(true, len(g.rows.Picks))
		return nil
	}}
}
