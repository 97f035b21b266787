package cache

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// claimBatches lets the goroutines of a draft share claims. Each costs three requests, and a folder of samples has thousands of parts.
type claimBatches struct {
	mu   sync.Mutex
	open *claimBatch         // nil until a part waits
	turn *semaphore.Weighted // held while a batch is claimed
}

type claimBatch struct {
	parts   []Part
	claimed bool // read and written only during a turn
}

// claimTogether is claim. In a bucket, the parts that arrive during one claim all go into the next.
func (d *Draft) claimTogether(ctx context.Context, parts []Part) error {
	if !d.cache.IsRemote() {
		return d.claim(ctx, parts)
	}
	b := &d.batches
	batch := b.join(parts)
	if err := b.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer b.turn.Release(1)
	if batch.claimed {
		return nil
	}
	b.close(batch)
	err := d.claim(ctx, batch.parts) // after an error, the batch's next goroutine tries again
	batch.claimed = err == nil
	return err
}

func (b *claimBatches) join(parts []Part) *claimBatch {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.turn == nil {
		b.turn = semaphore.NewWeighted(1)
	}
	if b.open == nil {
		b.open = &claimBatch{}
	}
	b.open.parts = append(b.open.parts, parts...)
	return b.open
}

func (b *claimBatches) close(batch *claimBatch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open == batch {
		b.open = nil
	}
}
