package stream

import (
	"context"
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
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
			if err := l.preloadGroup(ctx, d, g, &room, progress); err != nil {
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

// preloadGroup takes the size of each copy from room, and stops once that is negative.
func (l *Loader) preloadGroup(ctx context.Context, d *plan.Dataset, g *plan.ColumnGroup, room *int64, progress func(bytes int64)) error {
	const blocksAtOnce = 4096
	each := parallel.Each
	if l.usesCopies(g) {
		each = parallel.Requests
	}
	for first, isFull := 0, false; first < g.Blocks.Len() && !isFull; first += blocksAtOnce {
		blocks := make([]int, min(blocksAtOnce, g.Blocks.Len()-first))
		for i := range blocks {
			blocks[i] = first + i
		}
		found, err := l.findBlocks(ctx, g, blocks...)
		if err != nil {
			return err
		}
		for i := 0; i < len(found) && l.usesCopies(g); i++ {
			if *room -= found[i].copy.Size; *room < 0 {
				found, isFull = found[:i], true
			}
		}
		err = each(ctx, len(found), func(ctx context.Context, i int) error {
			defer progress(found[i].Block().Size)
			if found[i].copy != nil {
				return l.preloadCopy(ctx, g, found[i])
			}
			return l.preloadBlock(g, found[i].BlockRef, l.fitsRAM(d))
		})
		if err != nil {
			return err
		}
	}
	return nil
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

func (l *Loader) preloadBlock(g *plan.ColumnGroup, at part.BlockRef, hugePages bool) error {
	p, err := l.openPart(g, at.Part, true)
	if err != nil {
		return err
	}
	defer p.release()
	p.useHugePages(hugePages)
	return fault.Recover(func() error { return p.CheckBlock(at.Index) })
}

func (l *Loader) preloadCopy(ctx context.Context, g *plan.ColumnGroup, block *knownBlock) error {
	reader, item := l.copies.NewReader(), block.copy
	defer reader.Close()
	for range maxTries {
		if err := reader.Hold(ctx, []*blockcache.Item{item}); err != nil {
			return err
		}
		if err := l.checkCopy(g, block.BlockRef); !isBadCopy(err) {
			return err
		}
		reader.Replace(item)
		reader.Release()
	}
	return errBadCopies
}
