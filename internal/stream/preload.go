package stream

import (
	"context"
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/internal/stream/blockcache"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// Preload speeds up a first epoch. It maps the dataset's parts, or copies as many blocks as fit, and
// checks every page. Then it copies narrow columns by rows. It reports whether all blocks fit.
// Any goroutine may call progress.
func (l *Loader) Preload(ctx context.Context, reference string, progress func(bytes int64)) (fits bool, _ error) {
	d, err := l.Planner.Open(ctx, reference)
	if err != nil {
		return false, err
	}
	var room int64
	if slices.ContainsFunc(d.ColumnGroups, l.usesCopies) {
		if room, err = l.copies.Limit(); err != nil {
			return false, err
		}
	}
	err = l.Planner.Use(ctx, d, func() error {
		for _, g := range d.ColumnGroups {
			blocks, each := len(g.Blocks), parallel.Each
			load := func(_ context.Context, g *plan.ColumnGroup, block int) error {
				return l.preloadBlock(g, block, l.fitsRAM(d))
			}
			if l.usesCopies(g) {
				for blocks = 0; blocks < len(g.Blocks); blocks++ {
					if room -= l.newCopy(g, blocks).Size; room < 0 {
						break
					}
				}
				load, each = l.preloadCopy, parallel.Requests
			}
			err := each(ctx, blocks, func(ctx context.Context, i int) error {
				defer progress(g.Parts[g.Blocks[i].Part].Blocks[g.Blocks[i].InPart].Size)
				return load(ctx, g, i)
			})
			if err != nil {
				return err
			}
		}
		if room >= 0 {
			l.preloadRecords(ctx, d)
		}
		return ctx.Err()
	})
	return room >= 0, err
}

func (l *Loader) preloadRecords(ctx context.Context, d *plan.Dataset) {
	var reads []groupRead
	for i, g := range d.ColumnGroups {
		reads = append(reads, groupRead{ColumnGroup: g, group: i})
		for field := range g.Fields {
			reads[i].fields = append(reads[i].fields, field)
		}
	}
	for _, read := range reads {
		c := l.useRecords(d, read)
		if c == nil {
			continue
		}
		for block := range c.wanted {
			c.wanted[block].Store(true)
		}
		if filler := (recordFiller{c, l.newGroupReader(d, read), l.copyBytes(reads)}); filler.claim() {
			filler.fill(ctx)
		}
		l.leaveRecords(c)
	}
}

func (l *Loader) preloadBlock(g *plan.ColumnGroup, block int, hugePages bool) error {
	at := g.Blocks[block]
	p, err := l.openPart(g, at.Part, true)
	if err != nil {
		return err
	}
	defer p.release()
	p.useHugePages(hugePages)
	return fault.Recover(func() error { return p.CheckBlock(at.InPart) })
}

func (l *Loader) preloadCopy(ctx context.Context, g *plan.ColumnGroup, block int) error {
	reader, item := l.copies.NewReader(), l.newCopy(g, block)
	defer reader.Close()
	for range maxTries {
		if err := reader.Hold(ctx, []*blockcache.Item{item}); err != nil {
			return err
		}
		if err := l.checkCopy(g, block); !isBadCopy(err) {
			return err
		}
		reader.Replace(item)
		reader.Release()
	}
	return errBadCopies
}
