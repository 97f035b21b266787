// Package scan reads a few columns of every row of a dataset, for planning an epoch.
//
// It fetches only those columns. If only lengths are needed, it fetches only the row directories.
package scan

import (
	"context"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/part/gather"
	"github.com/flightsrv/flightsrv/schema"
)

// Table is a dataset, with functions to read it.
type Table struct {
	Rows   int64
	Fields []schema.Field
	Layout *part.Layout
	Parts  []part.Info

	Read    func(ctx context.Context, p part.Info, offset, length int64) (io.ReadCloser, error)
	Reserve func(ctx context.Context, bytes int64) (release func(), err error) // memory for one block
	AtOnce  int                                                                // the most blocks read at once
}

// Block is consecutive rows, with Cells for each Ref.
type Block struct {
	First int64
	Rows  int
	Cells []*Cells
}

// Scan calls visit for several blocks concurrently. It calls the functions that visit returns one at a time, in stored
// order, so their first error does not depend on timing.
func (t *Table) Scan(ctx context.Context, refs []Ref, visit func(Block) (inOrder func() error)) error {
	const bytesPerRow, copies = 32, 3
	columns, needs := t.needs(refs)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(t.AtOnce)
	latest, row := make(chan struct{}), int64(0)
	close(latest)
	for _, p := range t.Parts {
		for index, b := range p.Blocks {
			bytes := b.Rows * bytesPerRow * int64(len(columns))
			if slices.Contains(needs, part.NeedValues) {
				bytes += copies * b.Bytes * int64(len(columns)) / int64(len(t.Fields))
			}
			release, err := t.Reserve(groupCtx, bytes) // in order, so that later blocks cannot starve an earlier one
			if err != nil {
				group.Go(func() error { return err })
				return group.Wait()
			}
			previous, done, block := latest, make(chan struct{}), Block{First: row, Rows: int(b.Rows)}
			latest, row = done, row+b.Rows
			group.Go(func() error {
				defer release()
				return fault.Recover(func() error {
					chunks, err := part.ReadLeaves(t.Layout, p, index, needs, func(offset, length int64) (io.ReadCloser, error) {
						return t.Read(groupCtx, p, offset, length)
					})
					if err == nil {
						err = t.open(&block, chunks, columns, refs)
					}
					if err != nil {
						return err
					}
					inOrder := visit(block)
					select {
					case <-previous:
					case <-groupCtx.Done():
						return groupCtx.Err()
					}
					if err = inOrder(); err == nil {
						close(done)
					}
					return err
				})
			})
		}
	}
	return group.Wait()
}

// needs returns the columns that hold the fields, and how much to read of each leaf of the table.
func (t *Table) needs(refs []Ref) (columns []int, needs []part.Need) {
	for i := range t.Fields {
		wanted := slices.DeleteFunc(slices.Clone(refs), func(r Ref) bool { return r.steps[0].index != i })
		if len(wanted) > 0 {
			columns = append(columns, i)
		}
		for path, f := range schema.All(t.Fields[i : i+1]) {
			need := part.NeedNothing
			if slices.ContainsFunc(wanted, func(r Ref) bool { return r.Values && slices.Equal(r.path, path) }) {
				need = part.NeedValues
			} else if len(wanted) > 0 {
				need = part.NeedLengths
			}
			if f.Storage == schema.ShapedBytes && need == part.NeedNothing {
				needs = append(needs, need)
			} else if f.Storage == schema.ShapedBytes { // its shapes are the values of an extra leaf
				needs = append(needs, part.NeedValues)
			}
			if f.Fields == nil {
				needs = append(needs, need)
			}
		}
	}
	return columns, needs
}

func (t *Table) open(b *Block, chunks []part.Chunk, columns []int, refs []Ref) error {
	locator := gather.NewLocator(t.Fields, columns, t.Layout)
	vectors, err := locator.Locate(gather.AllRows(chunks, b.Rows))
	if err != nil {
		return err
	}
	for _, ref := range refs {
		b.Cells = append(b.Cells, ref.open(vectors[slices.Index(columns, ref.steps[0].index)]))
	}
	return locator.Err()
}
