package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/stream/blockcache"
	"github.com/flightsrv/flightsrv/internal/stream/transform"
)

// maxTries limits the attempts at a batch whose files keep changing.
const maxTries = 4

var errUnsent = errors.New("the stream's last batch has to be sent first")

// batcher builds the batches of one stream.
type batcher struct {
	*Prepared
	loader   *Loader
	sink     Sink
	readers  []*groupReader
	account  *account
	ahead    *lookahead // nil unless a source is read from copies
	lastSize int

	bulks      *bulkGatherer // may be nil
	triedBulks bool

	// For the current batch.
	step, index int64
	scratch     *scratch // with its rows drawn; nil if one must be borrowed
	bulk        *bulk    // may be nil
	needed      []*blockcache.Item
}

func (b *batcher) recordBytes() (bytes int64) {
	for _, r := range b.readers {
		if r.records != nil {
			bytes += r.records.batchBytes
		}
	}
	return bytes
}

func (b *batcher) scratchBytes() int64 {
	return scratchBytes(b.Prepared) + drawnBytes(b.Prepared) + b.recordBytes()
}

// send builds and sends the stream's i-th batch.
func (b *batcher) send(ctx context.Context, i int64, drawn *scratch) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if b.index, b.step, b.scratch = i, b.Step(i), drawn; b.ahead != nil {
		if err := b.ahead.moveTo(ctx, b.step); err != nil {
			return err
		}
	}
	if drawn != nil {
		b.findBulk(ctx, drawn.groups[0].rows.Records != nil)
	}
	batch, err := b.next(ctx)
	batch.Metadata = b.Metadata(b.step)
	if errors.Is(err, fault.Invalid) {
		return fmt.Errorf("step %d of shard %d: %w", batch.Metadata.Step, b.Request.Shard, err)
	} else if err != nil {
		return err
	}
	return b.sink.Send(batch)
}

func (b *batcher) next(ctx context.Context) (batch Batch, err error) {
	for try, retry := 1, true; retry && try <= maxTries; try++ {
		// A trainer may pause for any length of time, so wait before holding anything.
		if errors.Is(err, errUnsent) || b.account.mustWait(b.lastSize) {
			if err := b.waitUntilSent(ctx); err != nil {
				return Batch{}, err
			}
		}
		for _, r := range b.readers {
			r.changed = r.changed[:0]
		}
		batch, retry, err = b.try(ctx)
		if err != nil && batch.Release != nil {
			batch.Release()
		}
	}
	return batch, err
}

func (b *batcher) waitUntilSent(ctx context.Context) error {
	return b.sink.Await(func() error { return b.account.waitUntilSent(ctx) })
}

// locate finds the blocks of the drawn rows, for the columns that records have not given.
func (b *batcher) locate(work *scratch) {
	for i, r := range b.readers {
		g, rows := &work.groups[i], work.bySource[r.source]
		if g.rows.Records != nil && r.records.hasAll {
			rows = nil
		}
		if r.locate(rows, &g.rows); r.records != nil && g.rows.Records == nil {
			r.records.readByColumns(b.index, len(rows), r.needed.list)
		}
	}
}

// findBlocks is locate, for a stream that has no scratch yet. It finds every block that the batch may need.
func (b *batcher) findBlocks(ctx context.Context) error {
	release, err := b.loader.scratch.borrow(ctx, drawnBytes(b.Prepared))
	if err != nil {
		return err
	}
	defer release()
	rows, err := b.Epoch.NewCursor().AppendRows(ctx, nil, b.step, int64(b.Request.Shard))
	if err != nil {
		return err
	}
	var d drawn
	d.setRows(b.Prepared, rows)
	for _, r := range b.readers {
		r.locate(d.bySource[r.source], nil)
	}
	return nil
}

// try builds the batch once, and reports whether a retry may succeed.
func (b *batcher) try(ctx context.Context) (batch Batch, retry bool, err error) {
	if b.scratch != nil {
		b.locate(b.scratch)
	} else if b.ahead != nil {
		if err := b.findBlocks(ctx); err != nil {
			return batch, false, err
		}
	}
	if b.ahead != nil {
		b.needed = b.needed[:0]
		for _, r := range b.readers {
			if err := r.find(ctx); err != nil {
				return batch, false, err
			}
		}
		for _, block := range b.copiedBlocks {
			b.needed = append(b.needed, block.copy)
		}
		defer b.ahead.Release()
		if err := b.ahead.Hold(ctx, b.needed); err != nil {
			return batch, false, err
		}
	}
	batch, err = b.build(ctx)
	retry, badCopies := errors.Is(err, errUnsent), b.ahead != nil && isBadCopy(err)
	for _, r := range b.readers {
		if r.copies {
			badCopies = badCopies || len(r.changed) > 0
			continue
		}
		for _, p := range r.changed {
			b.loader.mapped.Remove(p.SHA256)
			retry, err = true, p.Damaged(errors.New("it is being overwritten"))
		}
	}
	if !badCopies || slices.ContainsFunc(b.readers, func(r *groupReader) bool { return !r.copies && r.hasDamagedPart(err) }) {
		return batch, retry, err
	}
	// A bad copy is fetched again. It does not mean that the part is damaged.
	for r, block := range b.copiedBlocks {
		if isBadCopy(b.loader.checkCopy(r.ColumnGroup, block.BlockRef)) {
			b.ahead.Replace(block.copy)
		}
	}
	return batch, true, errBadCopies
}

// copiedBlocks yields the batch's blocks that are read from copies.
func (b *batcher) copiedBlocks(yield func(*groupReader, *knownBlock) bool) {
	for _, r := range b.readers {
		for i := 0; i < len(r.found) && r.copies; i++ {
			if !yield(r, r.found[i]) {
				return
			}
		}
	}
}

func (b *batcher) build(ctx context.Context) (batch Batch, err error) {
	work := b.scratch
	if work == nil { // borrowed this late, so that it is not held during a fetch
		release, err := b.loader.scratch.borrow(ctx, b.scratchBytes())
		if err != nil {
			return batch, err
		}
		defer release()
		work = newScratch(b.Prepared, b.readers)
		defer work.returnMemory()
		if err := work.draw(ctx, b.Prepared, b.step); err != nil {
			return batch, err
		}
		b.locate(work)
	}
	err = fault.Recover(func() error {
		for i, r := range b.readers {
			if err := r.open(ctx, &work.groups[i].rows); err != nil {
				return err
			}
		}
		if rows := &work.groups[0].rows; b.bulk != nil {
			rows.Bulk = b.bulk.Batch(b.bulk.starts[b.index-b.bulk.first], *rows)
		}
		columns, err := work.columns(b.pipeline)
		if err == nil {
			b.lastSize = work.message.Prepare(b.pipeline.Fields, columns, b.maxBody)
		}
		switch {
		case errors.Is(err, transform.ErrTooLarge) || (err == nil && b.lastSize > b.maxBody):
			return b.tooLarge(int64(work.batch.Rows))
		case err != nil:
			return err
		case b.account.mustWait(b.lastSize):
			return errUnsent
		}
		batch.Rows, batch.Header, batch.Places = int64(work.batch.Rows), work.message.Header(), work.message.ColumnOffsets()
		if batch.Body, batch.Release, err = b.newBody(ctx, batch.Header); err != nil {
			return err
		}
		return work.fill(batch.Body)
	})
	for i, r := range b.readers {
		err = cmp.Or(r.release(&work.groups[i].rows), err) // unlike a memory fault, its error names the part
	}
	return batch, err
}

func (b *batcher) newBody(ctx context.Context, header []byte) (body []byte, release func(), _ error) {
	if placer, ok := b.sink.(Placer); ok {
		if body = placer.Place(header, b.lastSize); body != nil {
			return body, func() {}, nil
		}
	}
	return b.account.borrow(ctx, b.lastSize)
}
