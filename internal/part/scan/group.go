package scan

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/part/gather"
	"github.com/flightsrv/flightsrv/schema"
)

// Group is some columns of all of a table's rows.
type Group struct {
	Fields []schema.Field
	Layout *part.Layout
	Find   func(ctx context.Context, rows []int64) ([]Found, error) // the block that holds each row
}

// Found is a stored block, and its place among the rows.
type Found struct {
	part.BlockRef
	FirstRow int64
}

// cursor follows a scan through the blocks of one group.
type cursor struct {
	Group
	refs    []int       // those of the scan's that this group holds
	columns []int       // the fields that they are in
	needs   []part.Need // for each leaf

	current *storedBlock
	ahead   []Found // the first blocks of the next ranges
}

// storedBlock is read once, however many of another group's blocks it overlaps.
type storedBlock struct {
	first, end int64 // its rows
	bytes      int64 // the memory to scan it
	read       func() ([]part.Chunk, error)
}

func (c *cursor) setNeeds(refs []Ref) {
	for i, column := range c.Fields {
		wanted := slices.DeleteFunc(slices.Clone(c.refs), func(r int) bool { return refs[r].path[0] != column.Name })
		if len(wanted) > 0 {
			c.columns = append(c.columns, i)
		}
		for path, f := range schema.All(c.Fields[i : i+1]) {
			need := part.NeedNothing
			if slices.ContainsFunc(wanted, func(r int) bool { return refs[r].Values && slices.Equal(refs[r].path, path) }) {
				need = part.NeedValues
			} else if len(wanted) > 0 {
				need = part.NeedLengths
			}
			if f.Storage == schema.ShapedBytes && need == part.NeedNothing {
				c.needs = append(c.needs, need)
			} else if f.Storage == schema.ShapedBytes { // its shapes are the values of an extra leaf
				c.needs = append(c.needs, part.NeedValues)
			}
			if f.Fields == nil {
				c.needs = append(c.needs, need)
			}
		}
	}
}

// find looks up the starts of later ranges along with a row, since each lookup may have to wait for a bucket.
func (c *cursor) find(ctx context.Context, row int64, later []Range) (Found, error) {
	const rangesAtOnce = 128
	for len(c.ahead) > 0 && c.ahead[0].FirstRow+c.ahead[0].Block().Rows <= row {
		c.ahead = c.ahead[1:]
	}
	if len(c.ahead) > 0 && c.ahead[0].FirstRow <= row {
		return c.ahead[0], nil
	}
	rows := []int64{row}
	for i := 0; len(c.ahead) == 0 && i < min(len(later), rangesAtOnce); i++ {
		rows = append(rows, later[i].First)
	}
	found, err := c.Find(ctx, rows)
	if err != nil {
		return Found{}, err
	}
	c.ahead = append(c.ahead, found[1:]...)
	return found[0], nil
}

// blockOf takes a row of the current block, or of a later one.
func (c *cursor) blockOf(ctx context.Context, t *Table, row int64, later []Range) (*storedBlock, error) {
	if c.current != nil && row < c.current.end {
		return c.current, nil
	}
	ref, err := c.find(ctx, row, later)
	if err != nil {
		return nil, err
	}
	const bytesPerRow, copies = 32, 3
	p, index, b, columns := *ref.Part, ref.Index, ref.Block(), int64(len(c.columns))
	c.current = &storedBlock{first: ref.FirstRow, end: ref.FirstRow + b.Rows, bytes: b.Rows * bytesPerRow * columns}
	if slices.Contains(c.needs, part.NeedValues) {
		c.current.bytes += copies * b.Bytes * columns / int64(len(c.Fields))
	}
	c.current.read = sync.OnceValues(func() ([]part.Chunk, error) {
		return part.ReadLeaves(c.Layout, p, index, c.needs, func(offset, length int64) (io.ReadCloser, error) { return t.Read(ctx, p, offset, length) })
	})
	return c.current, nil
}

// open sets those of a block's Cells that this group holds.
func (c *cursor) open(b Block, stored *storedBlock, refs []Ref) error {
	chunks, err := stored.read()
	if err != nil {
		return err
	}
	if r := c.refs; len(r) == 1 && refs[r[0]].unitOfLengths() > 0 {
		b.Cells[r[0]], err = refs[r[0]].openLengths(&chunks[c.Layout.FirstLeaf(c.columns[0])], int(b.Stored-stored.first), b.Rows)
		return err
	}
	rows := gather.AllRows(chunks, b.Rows)
	for i := range rows.Picks {
		rows.Picks[i].Row += int32(b.Stored - stored.first)
	}
	locator := gather.NewLocator(c.Fields, c.columns, c.Layout)
	vectors, err := locator.Locate(rows)
	if err != nil {
		return err
	}
	for _, r := range c.refs {
		column := slices.IndexFunc(c.columns, func(i int) bool { return c.Fields[i].Name == refs[r].path[0] })
		b.Cells[r] = refs[r].open(vectors[column])
	}
	return locator.Err()
}
