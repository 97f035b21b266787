// Package scan reads a few columns of every row of a dataset, for planning an epoch.
//
// It fetches only those columns. If only lengths are needed, it fetches only the row directories.
package scan

import (
	"cmp"
	"context"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/schema"
)

// Table is a dataset, with functions to read it.
type Table struct {
	Rows   int64
	Fields []schema.Field
	Groups []Group // a column is in the last group that has its name

	Read    func(ctx context.Context, p part.Info, offset, length int64) (io.ReadCloser, error)
	Reserve func(ctx context.Context, bytes int64) (release func(), err error) // memory for one block
	AtOnce  int                                                                // the most blocks read at once

	ranges []Range // see Select
}

// Range is the rows from First up to End.
type Range struct{ First, End int64 }

// Select returns a table of just some stored rows, numbered from 0. The ranges must ascend.
func (t *Table) Select(ranges []Range) *Table {
	view := *t
	view.Rows, view.ranges = 0, ranges
	for _, r := range ranges {
		view.Rows += r.End - r.First
	}
	return &view
}

// Ranges returns the stored rows that the table has.
func (t *Table) Ranges() []Range {
	if t.ranges == nil {
		return []Range{{0, t.Rows}}
	}
	return t.ranges
}

// Stored returns the number that one of the table's rows has in the dataset. It is slow, and meant for errors.
func (t *Table) Stored(row int64) int64 {
	for _, r := range t.Ranges() {
		if row += r.First; row < r.End {
			break
		}
		row -= r.End
	}
	return row
}

// Block is consecutive rows, with Cells for each Ref. It lies within one stored block of each group that is read.
type Block struct {
	First  int64 // in the table
	Stored int64 // the same row in the dataset
	Rows   int
	Cells  []*Cells
}

// Scan calls visit for several blocks concurrently. It calls the functions that visit returns one at a time, in stored
// order, so their first error does not depend on timing.
func (t *Table) Scan(ctx context.Context, refs []Ref, visit func(Block) (inOrder func() error)) error {
	tasks, tasksCtx := errgroup.WithContext(ctx)
	tasks.SetLimit(t.AtOnce)
	cursors, latest := t.cursors(refs), make(chan struct{})
	close(latest)
	for ranges, first, row := t.Ranges(), int64(0), int64(0); first < t.Rows; {
		for row >= ranges[0].End {
			ranges = ranges[1:]
		}
		row = max(row, ranges[0].First)
		stored, end, bytes := make([]*storedBlock, len(cursors)), ranges[0].End, int64(0)
		for i, c := range cursors {
			var err error
			if stored[i], err = c.blockOf(tasksCtx, t, row, ranges[1:]); err != nil {
				return cmp.Or(tasks.Wait(), err)
			}
			end, bytes = min(end, stored[i].end), bytes+stored[i].bytes
		}
		release, err := t.Reserve(tasksCtx, bytes) // in order, so that later blocks cannot starve an earlier one
		if err != nil {
			tasks.Go(func() error { return err })
			break
		}
		previous, done, block := latest, make(chan struct{}), Block{First: first, Stored: row, Rows: int(end - row), Cells: make([]*Cells, len(refs))}
		latest, first, row = done, first+end-row, end
		tasks.Go(func() error {
			defer release()
			return fault.Recover(func() error {
				for i, c := range cursors {
					if err := c.open(block, stored[i], refs); err != nil {
						return err
					}
				}
				inOrder := visit(block)
				select {
				case <-previous:
				case <-tasksCtx.Done():
					return tasksCtx.Err()
				}
				err := inOrder()
				if err == nil {
					close(done)
				}
				return err
			})
		})
	}
	return tasks.Wait()
}

// cursors returns one for each group that holds any of the fields.
func (t *Table) cursors(refs []Ref) (cursors []*cursor) {
	found := make([]bool, len(refs))
	for _, g := range slices.Backward(t.Groups) {
		c, names := &cursor{Group: g}, schema.Names(g.Fields)
		for i, r := range refs {
			if !found[i] && slices.Contains(names, r.path[0]) {
				c.refs, found[i] = append(c.refs, i), true
			}
		}
		if c.refs != nil || (len(refs) == 0 && cursors == nil) {
			c.setNeeds(refs)
			cursors = append(cursors, c)
		}
	}
	return cursors
}
