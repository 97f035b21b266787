package convert

import (
	"context"
	"io"
	"slices"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/part/gather"
	"github.com/flightsrv/flightsrv/schema"
)

// Rewrite stores a partition in the storages that suit all the rows, given the Like of a Commit.
//
// It reads the partition's own parts. Uploading it again would be wrong: a source such as a random
// sample may then give other rows, which another partition holds too.
func (c *Converter) Rewrite(ctx context.Context, multi cache.MultipartDraft, receipt, like cache.Key) (cache.Key, error) {
	if err := c.uploads.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer c.uploads.Release(1)
	draft := c.cache.NewDraft(ctx)
	defer draft.Discard()
	both, rules, err := loadPartitions(ctx, multi, draft, []cache.Key{receipt, like})
	if err != nil {
		return "", err
	}
	p, all := both[0], both[1]
	if len(p.parts) == 0 || all.Index != noIndex || all.Recipe != p.Recipe {
		return "", fault.Invalid.Errorf(`a rewrite takes the receipt of a partition that a commit has listed, and that commit's "like"`)
	}
	all.Summary.Merge(&p.Summary) // so that the storages suit these rows, whatever the caller has passed
	stored, wanted := rules.Fields(&p.Summary), rules.Fields(&all.Summary)
	if len(p.Storages) != len(storages(stored)) {
		return "", fault.Damaged.Errorf("receipt %s does not fit its own columns; convert the source again", receipt)
	}
	rest := p.Storages // it may have been rewritten before
	for _, f := range schema.All(stored) {
		f.Storage, rest = rest[0], rest[1:]
	}

	w := &partWriter{draft: draft, layout: part.NewLayout(wanted), compression: p.parts[0].Compression}
	if err := fault.Recover(func() error { return c.copyParts(ctx, w, stored, p.parts) }); err != nil {
		return "", err
	}
	p.parts, p.Storages = w.parts, storages(wanted)
	return p.addTo(ctx, multi, draft)
}

func (c *Converter) copyParts(ctx context.Context, w *partWriter, fields []schema.Field, parts []cache.Part) error {
	layout := part.NewLayout(fields)
	for _, p := range parts {
		read := func(offset, length int64) (io.ReadCloser, error) { return c.cache.ReadPart(ctx, p, offset, length) }
		for block := range p.Blocks {
			columns, err := readBlock(fields, layout, p, block, read)
			if err == nil {
				err = w.add(ctx, columns)
			}
			if err != nil {
				return err
			}
		}
	}
	return w.end(ctx)
}

// readBlock returns the vectors that a block was written from.
func readBlock(fields []schema.Field, layout *part.Layout, p cache.Part, block int, read part.RangeReader) ([]*vector.Vector, error) {
	chosen, leaves := make([]int, len(fields)), 0
	for i, f := range fields {
		chosen[i], leaves = i, leaves+len(vector.New(f.Stored()).Paths())
	}
	chunks, err := part.ReadLeaves(layout, p, block, slices.Repeat([]part.Need{part.NeedValues}, leaves), read)
	if err != nil {
		return nil, err
	}
	locator := gather.NewLocator(fields, chosen, layout)
	columns, err := locator.Locate(gather.AllRows(chunks, int(p.Blocks[block].Rows)))
	if err != nil {
		return nil, err
	}
	for _, column := range columns {
		for _, path := range column.Paths() {
			leaf := path[len(path)-1]
			size := leaf.Present() * leaf.Width
			if leaf.Kind == vector.Bytes {
				size = leaf.Lengths.Total
			}
			leaf.Values = make([]byte, size)
			leaf.LoadAt(leaf.Values, 0)
		}
	}
	return columns, locator.Err()
}
