package stream

import (
	"context"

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
	blocks, load, each := len(d.Blocks), l.preloadBlock, parallel.Each
	if l.usesCopies(d) {
		room, err := l.copies.Limit()
		if err != nil {
			return false, err
		}
		for blocks = 0; blocks < len(d.Blocks); blocks++ {
			if room -= l.newCopy(d, blocks).Size; room < 0 {
				break
			}
		}
		load, each = l.preloadCopy, parallel.Requests
	}
	return blocks == len(d.Blocks), l.Planner.Use(ctx, d, func() error {
		return each(ctx, blocks, func(ctx context.Context, i int) error {
			defer progress(d.Parts[d.Blocks[i].Part].Blocks[d.Blocks[i].InPart].Size)
			return load(ctx, d, i)
		})
	})
}

func (l *Loader) preloadBlock(_ context.Context, d *plan.Dataset, block int) error {
	at := d.Blocks[block]
	p, err := l.openPart(d, at.Part, true)
	if err != nil {
		return err
	}
	defer p.release()
	p.useHugePages(l.fitsRAM(d))
	return fault.Recover(func() error { return p.CheckBlock(at.InPart) })
}

func (l *Loader) preloadCopy(ctx context.Context, d *plan.Dataset, block int) error {
	reader, item := l.copies.NewReader(), l.newCopy(d, block)
	defer reader.Close()
	for range maxTries {
		if err := reader.Hold(ctx, []*blockcache.Item{item}); err != nil {
			return err
		}
		if err := l.checkCopy(d, block); !isBadCopy(err) {
			return err
		}
		reader.Replace(item)
		reader.Release()
	}
	return errBadCopies
}
