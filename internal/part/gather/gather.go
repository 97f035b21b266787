// Package gather copies chosen rows from the pages of parts into an Arrow IPC message.
//
// It works in two steps, so that values are copied only once. A Locator finds the rows, and returns vectors with only
// their nulls and lengths. From those a Message computes its exact size, and then copies the values into its body.
//
// A column is located in one of three ways: narrow.go, uniform.go or general.go, from fastest to most general. Narrow
// columns are faster still if a copy keeps them by rows: see records.go.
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
	Blocks  [][]part.Chunk // the blocks that hold the rows
	Picks   []Pick         // in the batch's order
	Bulk    *BulkBatch     // if set, the narrow columns come from it
	Records *Records       // if set, it has gathered the same rows of each column that has a RecordWidth
}

// AllRows returns all the rows of one block, in their order.
func AllRows(block []part.Chunk, rows int) Rows {
	picks := make([]Pick, rows)
	for i := range picks {
		picks[i].Row = int32(i)
	}
	return Rows{Blocks: [][]part.Chunk{block}, Picks: picks}
}

// Pick is a row of one of Rows.Blocks.
type Pick struct{ Block, Row int32 }

// Locator finds the rows of one batch after another. It is not safe for concurrent use.
type Locator struct {
	fields   []schema.Field
	layout   *part.Layout
	chosen   []int
	columns  []storedColumn
	narrow   int  // the number of narrow columns
	hasBytes bool // some field is not stored as lists
	rows     Rows
	moves    []move // the rows sorted by block, for the narrow columns
	sorter   blockSorter
	err      atomic.Pointer[error] // from a LoadAt
}

type storedColumn struct {
	stored *vector.Vector
	locate func() error // fills stored with the nulls and lengths of the rows
}

// NewLocator returns a Locator for the fields whose indexes are in chosen.
func NewLocator(fields []schema.Field, chosen []int, layout *part.Layout) *Locator {
	l := &Locator{layout: layout, chosen: chosen}
	for _, i := range chosen {
		newColumn := l.generalColumn
		if isNarrow(fields[i]) {
			newColumn = l.narrowColumn
		} else if isUniform(fields[i]) {
			newColumn = l.uniformColumn
		}
		l.fields, l.columns = append(l.fields, fields[i]), append(l.columns, newColumn(fields[i], layout.FirstLeaf(i)))
	}
	for _, f := range schema.All(l.fields) {
		l.hasBytes = l.hasBytes || f.Storage != schema.Lists
	}
	return l
}

// LocatorRowBytes estimates the memory that a Locator needs for each row of a field.
func LocatorRowBytes(f schema.Field) int64 {
	if isNarrow(f) {
		return 0
	}
	return int64(unsafe.Sizeof(pageRange{})) + 4
}

// Locate returns a vector for each field, valid until the next call. The parts must stay mapped while it is in use.
func (l *Locator) Locate(rows Rows) ([]*vector.Vector, error) {
	l.rows = rows
	if l.narrow > 0 && rows.Bulk == nil && rows.Records == nil {
		l.sortMoves()
	}
	vectors := make([]*vector.Vector, len(l.columns))
	for i, c := range l.columns {
		if rows.Records != nil && rows.Records.columns[l.chosen[i]] != nil {
			vectors[i] = rows.Records.columns[l.chosen[i]].stored
			continue
		}
		c.stored.Reset()
		if err := c.locate(); err != nil {
			return nil, err
		}
		vectors[i] = c.stored
	}
	if !l.hasBytes {
		return vectors, nil
	}
	return vector.Rewrite(l.fields, vectors, func(_ schema.Path, f *schema.Field, v *vector.Vector) (*vector.Vector, error) {
		return vector.FromStored(f, v), nil
	})
}

// Err returns and clears the error of a LoadAt that found a damaged page. If there is one, discard the loaded values.
func (l *Locator) Err() error {
	if err := l.err.Swap(nil); err != nil {
		return *err
	}
	return nil
}
