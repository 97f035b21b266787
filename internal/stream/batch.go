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

// maxTries bounds the attempts at a batch whose files keep changing under it.
const maxTries = 4

var errUnsent = errors.New("the stream's last batch has to be sent first")

// stream gathers one batch after another.
type stream struct {
	loader   *Loader
	plan     *Plan
	sink     Sink
	rows     func(step, shard int64) iter.Seq[int64]
	feeds    []*feed
	account  *account
	kept     *scratch   // nil if it has to borrow one for each batch
	ahead    *lookahead // nil unless a source is served from copies
	lastSize int

	// For the batch at hand.
	step  int64
	haul  *haul // nil unless that has its narrow columns
	index int64 // among those that the stream sends
	items []*blockcache.Item
}

func newStream(l *Loader, p *Plan, sink Sink) *stream {
	s := &stream{loader: l, plan: p, sink: sink, rows: p.epoch.Batches(), account: l.bodies.newAccount(p.held)}
	for _, source := range p.sources {
		s.feeds = append(s.feeds, newFeed(source))
	}
	return s
}

func (s *stream) gather(ctx context.Context) (batch Batch, err error) {
	for try, again := 1, true; again && try <= maxTries; try++ {
		// A trainer may pause for any length of time, so this wait comes before anything is held.
		if errors.Is(err, errUnsent) || s.account.mustSettle(s.lastSize) {
			if err := s.settle(ctx); err != nil {
				return Batch{}, err
			}
		}
		s.locate(s.kept)
		batch, again, err = s.try(ctx)
		if err != nil && batch.Release != nil {
			batch.Release()
		}
	}
	return batch, err
}

func (s *stream) settle(ctx context.Context) error {
	return s.sink.Await(func() error { return s.account.settle(ctx) })
}

// locate finds the step's blocks. Given a scratch, it also notes each row's place in them.
func (s *stream) locate(into *scratch) {
	for i, f := range s.feeds {
		for _, block := range f.needed {
			f.slots[block] = 0
		}
		f.needed, f.changed = f.needed[:0], f.changed[:0]
		if into != nil {
			into.sources[i].rows.Picks = into.sources[i].rows.Picks[:0]
		}
	}
	r := &s.plan.Request
	if into != nil {
		s.plan.epoch.Lay(s.step, int64(r.Shard), &into.batch.Layout)
		into.batch.Sources, into.batch.Indexes = into.batch.Sources[:0], into.batch.Indexes[:0]
	}
	for i, pick := range s.picks {
		f, block := s.feeds[i], int(pick.Block)
		if f.slots[block] == 0 {
			f.needed = append(f.needed, block)
			f.slots[block] = int32(len(f.needed))
		}
		if into == nil {
			continue
		}
		picks := &into.sources[i].rows.Picks
		*picks = append(*picks, gather.Pick{Block: f.slots[block] - 1, Row: pick.Row})
		if r.Mix != nil {
			into.batch.Sources = append(into.batch.Sources, int32(i))
		}
		if r.RowIndex {
			into.batch.Indexes = append(into.batch.Indexes, f.firstRows[block]+int64(pick.Row))
		}
	}
}

// picks yields each of the step's stored rows, after the index of its source.
func (s *stream) picks(yield func(int, gather.Pick) bool) {
	if s.haul != nil {
		picks, _ := s.haul.batch(s.index)
		for _, pick := range picks {
			if !yield(0, pick) {
				return
			}
		}
		return
	}
	for row := range s.rows(s.step, int64(s.plan.Request.Shard)) {
		i := s.plan.sourceOf(row)
		if f := s.feeds[i]; !yield(i, f.pick(row-f.first)) {
			return
		}
	}
}

// try gathers the batch once, and reports whether another try may do better.
func (s *stream) try(ctx context.Context) (batch Batch, again bool, err error) {
	if s.ahead != nil {
		s.items = s.items[:0]
		for f, block := range s.copiedBlocks {
			s.items = append(s.items, f.copies[block])
		}
		defer s.ahead.reader.Release()
		if err := s.ahead.reader.Hold(ctx, s.items); err != nil {
			return batch, false, err
		}
	}
	batch, err = s.fill(ctx)
	again, badCopies := errors.Is(err, errUnsent), s.ahead != nil && isBadCopy(err)
	for _, f := range s.feeds {
		if f.copies != nil {
			badCopies = badCopies || len(f.changed) > 0
			continue
		}
		for _, index := range f.changed {
			s.loader.parts.open.remove(f.Parts[index].SHA256)
			again, err = true, f.Parts[index].Damaged(errors.New("it is being overwritten"))
		}
	}
	if !badCopies || slices.ContainsFunc(s.feeds, func(f *feed) bool { return f.copies == nil && f.hasPartOf(err) }) {
		return batch, again, err
	}
	// A copy that turns out bad is replaced, and says nothing against its part.
	for f, block := range s.copiedBlocks {
		if isBadCopy(s.loader.checkCopy(f.dataset, block)) {
			s.ahead.reader.Replace(f.copies[block])
		}
	}
	return batch, true, errBadCopies
}

// copiedBlocks yields those of the batch's blocks that are served from copies.
func (s *stream) copiedBlocks(yield func(*feed, int) bool) {
	for _, f := range s.feeds {
		for i := 0; i < len(f.needed) && f.copies != nil; i++ {
			if !yield(f, f.needed[i]) {
				return
			}
		}
	}
}

func (s *stream) fill(ctx context.Context) (batch Batch, err error) {
	work, maxBody := s.kept, s.plan.maxBody
	if work == nil { // borrowed only now, so that no stream waits for a copy while others wait for its scratch
		release, err := s.loader.scratch.reserve(ctx, scratchBytes(s.plan))
		if err != nil {
			return batch, err
		}
		defer release()
		work = newScratch(s.plan)
		s.locate(work)
	}
	err = fault.Recover(func() error {
		for i, f := range s.feeds {
			if err := f.open(s.loader, &work.sources[i].rows); err != nil {
				return err
			}
		}
		if rows := &work.sources[0].rows; s.haul != nil {
			_, first := s.haul.batch(s.index)
			rows.Haul = s.haul.Share(first, *rows)
		}
		columns, err := work.trace(s.plan.form)
		if err == nil {
			s.lastSize = work.message.Plan(s.plan.form.Fields, columns, maxBody)
		}
		switch {
		case errors.Is(err, transform.ErrTooLarge) || (err == nil && s.lastSize > maxBody):
			return s.plan.tooLarge(int64(work.batch.Rows))
		case err != nil:
			return err
		case s.account.mustSettle(s.lastSize):
			return errUnsent
		}
		batch.Rows, batch.Header, batch.Places = int64(work.batch.Rows), work.message.Header(), work.message.Places()
		if batch.Body, batch.Release, err = s.body(ctx, batch.Header); err != nil {
			return err
		}
		return work.fill(batch.Body)
	})
	for i, f := range s.feeds {
		err = cmp.Or(f.release(&work.sources[i].rows), err) // it names the part, which a fault cannot
	}
	return batch, err
}

func (s *stream) body(ctx context.Context, header []byte) (body []byte, release func(), _ error) {
	if placer, ok := s.sink.(Placer); ok {
		if body = placer.Place(header, s.lastSize); body != nil {
			return body, func() {}, nil
		}
	}
	return s.account.borrow(ctx, s.lastSize)
}
