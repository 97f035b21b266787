// Package scan reads a few columns of every row of a dataset, for planning an epoch.
//
// It fetches only those columns, and of an array whose lengths alone matter, only the guides.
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

// Table is a dataset, and the means to read it.
type Table struct {
	Rows   int64
	Fields []schema.Field
	Layout *part.Layout
	Parts  []part.Info

	Read    func(ctx context.Context, p part.Info, offset, length int64) (io.ReadCloser, error)
	Reserve func(ctx context.Context, bytes int64) (release func(), err error) // memory for one block
	AtOnce  int                                                                // blocks
}

// Block is a run of rows, with Cells for each field that was asked for.
type Block struct {
	First int64
	Rows  int
	Cells []*Cells
}

// Scan calls look for several blocks at once. It calls the functions that those return one at a
// time and in stored order, so the first error of theirs does not depend on timing.
func (t *Table) Scan(ctx context.Context, refs []Ref, look func(Block) (inOrder func() error)) error {
	const bytesToTraceRow, copies = 32, 3
	columns, needs := t.needs(refs)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(t.AtOnce)
	latest, row := make(chan struct{}), int64(0)
	close(latest)
	for _, p := range t.Parts {
		for index, b := range p.Blocks {
			bytes := b.Rows * bytesToTraceRow * int64(len(columns))
			if slices.Contains(needs, part.Values) {
				bytes += copies * b.Bytes * int64(len(columns)) / int64(len(t.Fields))
			}
			release, err := t.Reserve(groupCtx, bytes) // in order, or a later block could wait with what an earlier needs
			if err != nil {
				group.Go(func() error { return err })
				return group.Wait()
			}
			before, done, block := latest, make(chan struct{}), Block{First: row, Rows: int(b.Rows)}
			latest, row = done, row+b.Rows
			group.Go(func() error {
				defer release()
				return fault.Recover(func() error {
					chunks, err := part.ReadExcerpt(t.Layout, p, index, needs, func(offset, length int64) (io.ReadCloser, error) {
						return t.Read(groupCtx, p, offset, length)
					})
					if err == nil {
						err = t.open(&block, chunks, columns, refs)
					}
					if err != nil {
						return err
					}
					inOrder := look(block)
					select {
					case <-before:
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

// needs returns the columns that hold the fields, and what has to be read of each leaf of the table.
func (t *Table) needs(refs []Ref) (columns []int, needs []part.Need) {
	for i := range t.Fields {
		own := slices.DeleteFunc(slices.Clone(refs), func(r Ref) bool { return r.column != i })
		if len(own) > 0 {
			columns = append(columns, i)
		}
		for path, f := range schema.All(t.Fields[i : i+1]) {
			need := part.Nothing
			if slices.ContainsFunc(own, func(r Ref) bool { return r.Values && slices.Equal(r.path, path) }) {
				need = part.Values
			} else if len(own) > 0 {
				need = part.Guides
			}
			if f.Storage == schema.ShapedBytes && need == part.Nothing {
				needs = append(needs, need)
			} else if f.Storage == schema.ShapedBytes { // its dimensions are the values of a leaf of their own
				needs = append(needs, part.Values)
			}
			if f.Fields == nil {
				needs = append(needs, need)
			}
		}
	}
	return columns, needs
}

func (t *Table) open(b *Block, chunks []part.Chunk, columns []int, refs []Ref) error {
	tracer := gather.NewTracer(t.Fields, columns, t.Layout)
	vectors, err := tracer.Trace(gather.Whole(chunks, b.Rows))
	if err != nil {
		return err
	}
	for _, ref := range refs {
		b.Cells = append(b.Cells, ref.open(vectors[slices.Index(columns, ref.column)]))
	}
	return tracer.Err()
}
