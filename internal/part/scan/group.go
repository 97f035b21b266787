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
	Parts  []part.Info
}

// cursor follows a scan through the blocks of one group.
type cursor struct {
	Group
	refs    []int       // those of the scan's that this group holds
	columns []int       // the fields that they are in
	needs   []part.Need // for each leaf

	part, block int
	first       int64 // the first row of that block
	current     *storedBlock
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

// blockOf takes a row of the current block, or of a later one.
func (c *cursor) blockOf(ctx context.Context, t *Table, row int64) *storedBlock {
	if c.current != nil && row < c.current.end {
		return c.current
	}
	for {
		p := &c.Parts[c.part]
		if c.block == len(p.Blocks) {
			c.part, c.block = c.part+1, 0
		} else if c.block == 0 && row >= c.first+p.Rows {
			c.part, c.first = c.part+1, c.first+p.Rows
		} else if rows := p.Blocks[c.block].Rows; row >= c.first+rows {
			c.block, c.first = c.block+1, c.first+rows
		} else {
			break
		}
	}
	const bytesPerRow, copies = 32, 3
	p, index := c.Parts[c.part], c.block
	b, columns := p.Blocks[index], int64(len(c.columns))
	c.current = &storedBlock{first: c.first, end: c.first + b.Rows, bytes: b.Rows * bytesPerRow * columns}
	if slices.Contains(c.needs, part.NeedValues) {
		c.current.bytes += copies * b.Bytes * columns / int64(len(c.Fields))
	}
	c.current.read = sync.OnceValues(func() ([]part.Chunk, error) {
		return part.ReadLeaves(c.Layout, p, index, c.needs, func(offset, length int64) (io.ReadCloser, error) { return t.Read(ctx, p, offset, length) })
	})
	return c.current
}

// open sets those of a block's Cells that this group holds.
func (c *cursor) open(b Block, stored *storedBlock, refs []Ref) error {
	chunks, err := stored.read()
	if err != nil {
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
