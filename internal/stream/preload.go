package stream

import (
	"context"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// Preload does what makes a first epoch slower than later ones: it maps the dataset's parts, or
// makes as many copies of blocks as fit, and checks every page. It reports whether all did fit, and
// tells progress, from any goroutine, of each run of bytes.
func (l *Loader) Preload(ctx context.Context, reference string, progress func(bytes int64)) (fits bool, _ error) {
	d, err := l.open(ctx, reference)
	if err != nil {
		return false, err
	}
	blocks, load, each := len(d.places), l.preloadBlock, parallel.Each
	if d.copies != nil {
		room, err := l.shelf.Limit()
		if err != nil {
			return false, err
		}
		for blocks = 0; blocks < len(d.copies) && d.copies[blocks].Size <= room; blocks++ {
			room -= d.copies[blocks].Size
		}
		load, each = l.preloadCopy, parallel.Requests
	}
	return blocks == len(d.places), l.using(ctx, d, func() error {
		return each(ctx, blocks, func(ctx context.Context, i int) error {
			defer progress(d.Parts[d.places[i].part].Blocks[d.places[i].block].Size)
			return load(ctx, d, i)
		})
	})
}

func (l *Loader) preloadBlock(_ context.Context, d *dataset, block int) error {
	at := d.places[block]
	p, err := l.openPart(d, at.part, true)
	if err != nil {
		return err
	}
	defer p.release()
	p.expect(d.fitsRAM)
	return fault.Recover(func() error { return p.CheckBlock(at.block) })
}

func (l *Loader) preloadCopy(ctx context.Context, d *dataset, block int) error {
	reader, item := l.shelf.NewReader(), d.copies[block:block+1]
	defer reader.Close()
	for range maxTries {
		if err := reader.Hold(ctx, item); err != nil {
			return err
		}
		if err := l.checkCopy(d, block); !isBadCopy(err) {
			return err
		}
		reader.Replace(item[0])
		reader.Release()
	}
	return errBadCopies
}
