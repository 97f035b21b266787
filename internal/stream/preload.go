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
// checks every page. It reports whether all blocks fit. Any goroutine may call progress.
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
		return nil
	})
	return room >= 0, err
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
