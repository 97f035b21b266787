// Package gather copies chosen rows from the pages of parts into an Arrow IPC message.
//
// It works in two steps, so that values are copied once. A Tracer follows each row through the
// pages' guides, which gives vectors with the batch's nulls and lengths, and a Message made of
// those knows its exact size. Filling it then copies the values from the pages to their place.
package gather

import (
	"sync/atomic"
	"unsafe"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/schema"
)

// Rows are some rows of one dataset.
type Rows struct {
	Blocks [][]part.Chunk // those that hold any of the rows
	Picks  []Pick         // in the batch's order
	Haul   *Share         // if it is set, the narrow columns come from there
}

// Whole returns all the rows of one block, in their order.
func Whole(block []part.Chunk, rows int) Rows {
	picks := make([]Pick, rows)
	for i := range picks {
		picks[i].Row = int32(i)
	}
	return Rows{Blocks: [][]part.Chunk{block}, Picks: picks}
}

// Pick is a row of one of Rows.Blocks.
type Pick struct{ Block, Row int32 }

// Tracer traces one batch after another. It is not safe for concurrent use.
type Tracer struct {
	fields  []schema.Field
	columns []column
	narrow  int  // how many of the columns are
	packed  bool // whether any field is
	rows    Rows
	moves   []move                // of the rows, for the narrow columns
	byBlock byBlock               // their order
	err     atomic.Pointer[error] // met by a Load
}

// column is one column, in its stored form.
type column struct {
	stored *vector.Vector
	trace  func() error // fills stored with the nulls and lengths of the rows
}

// NewTracer returns a Tracer of those of a dataset's fields that chosen numbers.
func NewTracer(fields []schema.Field, chosen []int, layout *part.Layout) *Tracer {
	g := &Tracer{}
	for _, i := range chosen {
		newColumn := g.tracedColumn
		if isNarrow(fields[i]) {
			newColumn = g.narrowColumn
		} else if isUniform(fields[i]) {
			newColumn = g.uniformColumn
		}
		g.fields, g.columns = append(g.fields, fields[i]), append(g.columns, newColumn(fields[i], layout.FirstLeaf(i), layout))
	}
	for _, f := range schema.All(g.fields) {
		g.packed = g.packed || f.Storage != schema.Lists
	}
	return g
}

// BytesToTrace returns about what a Tracer keeps for each row of a field: a span, and perhaps a length.
func BytesToTrace(f schema.Field) int64 {
	if isNarrow(f) {
		return 0
	}
	return int64(unsafe.Sizeof(span{})) + 4
}

// Trace returns a vector for each field, which is valid until the next call. Their values come
// through Load, so the rows' parts must stay mapped while they are in use.
func (g *Tracer) Trace(rows Rows) ([]*vector.Vector, error) {
	g.rows = rows
	if g.narrow > 0 && rows.Haul == nil {
		g.sortMoves()
	}
	vectors := make([]*vector.Vector, len(g.columns))
	for i, c := range g.columns {
		c.stored.Reset()
		if err := c.trace(); err != nil {
			return nil, err
		}
		vectors[i] = c.stored
	}
	if !g.packed {
		return vectors, nil
	}
	return vector.Rewrite(g.fields, vectors, func(_ schema.Path, f *schema.Field, v *vector.Vector) (*vector.Vector, error) {
		return vector.Unpack(f, v), nil
	})
}

// Err returns, once, the bad page that a Load has met. What was loaded is then of no use.
func (g *Tracer) Err() error {
	if err := g.err.Swap(nil); err != nil {
		return *err
	}
	return nil
}
