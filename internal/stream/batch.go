package stream

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part/gather"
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
	rows     func(step, shard int64) iter.Seq[int64]
	readers  []*groupReader
	account  *account
	scratch  *scratch   // nil if it must borrow one for each batch
	ahead    *lookahead // nil unless a source is read from copies
	lastSize int

	firstReaders []int // of each source, and then the end

	// For the current batch.
	step, index int64
	bulk        *bulk // may be nil
	needed      []*blockcache.Item
}

func (b *batcher) next(ctx context.Context) (batch Batch, err error) {
	for try, retry := 1, true; retry && try <= maxTries; try++ {
		// A trainer may pause for any length of time, so wait before holding anything.
		if errors.Is(err, errUnsent) || b.account.mustWait(b.lastSize) {
			if err := b.waitUntilSent(ctx); err != nil {
				return Batch{}, err
			}
		}
		b.locate(b.scratch)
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

// locate finds the batch's blocks. Unless into is nil, it also records each row's place there.
func (b *batcher) locate(into *scratch) {
	for i, r := range b.readers {
		for _, block := range r.needed {
			r.slots[block] = 0
		}
		r.needed, r.changed = r.needed[:0], r.changed[:0]
		if into != nil {
			into.groups[i].rows.Picks = into.groups[i].rows.Picks[:0]
		}
	}
	request := &b.Request
	if into != nil {
		b.Epoch.Describe(b.step, int64(request.Shard), &into.batch.BatchRows)
		into.batch.Sources, into.batch.Indexes = into.batch.Sources[:0], into.batch.Indexes[:0]
		if request.RowSeed {
			into.batch.Seeds = b.Epoch.AppendSeeds(into.batch.Seeds[:0], request.Seed, request.Epoch, b.step, int64(request.Shard))
		}
	}
	for source, pick := range b.picks {
		first, end := b.firstReaders[source], b.firstReaders[source+1]
		row := b.readers[first].Blocks[pick.Block].FirstRow + int64(pick.Row)
		for i := first; i < end; i++ {
			if i > first {
				pick = b.readers[i].Locate(row)
			}
			if needed := b.readers[i].need(pick); into != nil {
				picks := &into.groups[i].rows.Picks
				*picks = append(*picks, needed)
			}
		}
		if into != nil && request.Mix != nil {
			into.batch.Sources = append(into.batch.Sources, int32(source))
		}
		if into != nil && request.RowIndex {
			into.batch.Indexes = append(into.batch.Indexes, row)
		}
	}
}

// picks yields the source of each stored row of the batch, and its place in the first group that is read.
func (b *batcher) picks(yield func(int, gather.Pick) bool) {
	if b.bulk != nil {
		picks, _ := b.bulk.batch(b.index)
		for _, pick := range picks {
			if !yield(0, pick) {
				return
			}
		}
		return
	}
	for row := range b.rows(b.step, int64(b.Request.Shard)) {
		i := b.SourceOf(row)
		if !yield(i, b.readers[b.firstReaders[i]].Locate(row-b.Sources[i].First)) {
			return
		}
	}
}

// try builds the batch once, and reports whether a retry may succeed.
func (b *batcher) try(ctx context.Context) (batch Batch, retry bool, err error) {
	if b.ahead != nil {
		b.needed = b.needed[:0]
		for r, block := range b.copiedBlocks {
			b.needed = append(b.needed, r.copy(block))
		}
		defer b.ahead.Release()
		if err := b.ahead.Hold(ctx, b.needed); err != nil {
			return batch, false, err
		}
	}
	batch, err = b.build(ctx)
	retry, badCopies := errors.Is(err, errUnsent), b.ahead != nil && isBadCopy(err)
	for _, r := range b.readers {
		if r.copies != nil {
			badCopies = badCopies || len(r.changed) > 0
			continue
		}
		for _, index := range r.changed {
			b.loader.mapped.Remove(r.Parts[index].SHA256)
			retry, err = true, r.Parts[index].Damaged(errors.New("it is being overwritten"))
		}
	}
	if !badCopies || slices.ContainsFunc(b.readers, func(r *groupReader) bool { return r.copies == nil && r.hasDamagedPart(err) }) {
		return batch, retry, err
	}
	// A bad copy is fetched again. It does not mean that the part is damaged.
	for r, block := range b.copiedBlocks {
		if isBadCopy(b.loader.checkCopy(r.ColumnGroup, block)) {
			b.ahead.Replace(r.copy(block))
		}
	}
	return batch, true, errBadCopies
}

// copiedBlocks yields the batch's blocks that are read from copies.
func (b *batcher) copiedBlocks(yield func(*groupReader, int) bool) {
	for _, r := range b.readers {
		for i := 0; i < len(r.needed) && r.copies != nil; i++ {
			if !yield(r, r.needed[i]) {
				return
			}
		}
	}
}

func (b *batcher) build(ctx context.Context) (batch Batch, err error) {
	work := b.scratch
	if work == nil { // borrowed this late, so that it is not held during a fetch
		release, err := b.loader.scratch.borrow(ctx, scratchBytes(b.Prepared))
		if err != nil {
			return batch, err
		}
		defer release()
		work = newScratch(b.Prepared)
		b.locate(work)
	}
	err = fault.Recover(func() error {
		for i, r := range b.readers {
			if err := r.open(&work.groups[i].rows); err != nil {
				return err
			}
		}
		if rows := &work.groups[0].rows; b.bulk != nil {
			_, first := b.bulk.batch(b.index)
			rows.Bulk = b.bulk.Batch(first, *rows)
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
