package stream

import (
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/flightsrv/flightsrv/internal/fault"
)

const (
	maxWorkers     = 4         // building and sending take turns, and are about a quarter of the work
	minWorkerBytes = 128 << 10 // of a batch's records; for less, waking a worker costs more than it saves
)

// keepScratch returns the scratch of each of the stream's workers. Most of the work on records is to draw and gather
// them, so such a stream gets several workers. If memory is short, it has one with no scratch.
func (b *batcher) keepScratch() (scratches []*scratch, release func()) {
	bytes, workers := b.scratchBytes(), int64(1)
	if b.recordBytes() >= minWorkerBytes {
		workers = min(int64(runtime.GOMAXPROCS(0)), maxWorkers, b.Steps())
	}
	kept, release := b.loader.scratch.keep(bytes, workers)
	for range kept {
		scratches = append(scratches, newScratch(b.Prepared, b.readers))
	}
	return scratches, release
}

// sendAll sends the stream's batches. Workers draw theirs at the same time, and then take turns to build and send them.
func (b *batcher) sendAll(ctx context.Context) error {
	scratches, release := b.keepScratch()
	defer release()
	if len(scratches) == 0 {
		scratches = []*scratch{nil}
	}
	turns := make([]chan struct{}, len(scratches))
	for i := range turns {
		turns[i] = make(chan struct{}, 1)
	}
	turns[0] <- struct{}{}
	workers, ctx := errgroup.WithContext(ctx)
	for w, work := range scratches {
		workers.Go(func() error {
			return fault.Recover(func() error {
				if work != nil {
					defer work.returnMemory()
				}
				for i := int64(w); i < b.Steps(); i += int64(len(turns)) {
					if work != nil {
						if err := work.draw(ctx, b.Prepared, b.Step(i)); err != nil {
							return err
						}
					}
					select {
					case <-turns[w]:
					case <-ctx.Done():
						return ctx.Err()
					}
					if err := b.send(ctx, i, work); err != nil {
						return err
					}
					turns[(w+1)%len(turns)] <- struct{}{}
				}
				return nil
			})
		})
	}
	return workers.Wait()
}
