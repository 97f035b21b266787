package loader

import (
	"cmp"
	"context"
	"errors"

	"github.com/dustin/go-humanize"

	"github.com/flightsrv/flightsrv/internal/epoch"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/gather"
	"github.com/flightsrv/flightsrv/internal/mmap"
)

// maxTries bounds the attempts at a batch whose files keep changing under it.
const maxTries = 4

var errUnsent = errors.New("the stream's last batch has to be sent first")

// stream gathers one batch after another.
type stream struct {
	loader      *Loader
	dataset     *dataset
	plan        *Plan
	order       epoch.Order
	account     *account
	withScratch func(context.Context, func(*scratch) error) error
	ahead       *lookahead // nil unless the dataset is served from copies
	checked     []bool     // the parts whose files this stream has looked at
	lastSize    int

	// For the batch at hand.
	*scratch
	held map[int]*openPart // by part; or by block, for copies
}

func (s *stream) gather(ctx context.Context, step int64) (batch Batch, err error) {
	from := s.fromParts
	if s.ahead != nil {
		from = s.fromCopies
	}
	for try, again := 1, true; again && try <= maxTries; try++ {
		// A trainer may pause for any length of time, so this wait comes before anything is held.
		if errors.Is(err, errUnsent) || s.account.mustSettle(s.lastSize) {
			if err := s.account.settle(ctx); err != nil {
				return Batch{}, err
			}
		}
		batch, again = Batch{}, false
		err = s.withScratch(ctx, func(lent *scratch) (err error) {
			s.scratch = lent
			s.locate(step)
			batch, again, err = from(ctx)
			s.scratch = nil
			return err
		})
		if err != nil && batch.Release != nil {
			batch.Release()
		}
	}
	return batch, err
}

// locate finds the rows of a step, and their blocks.
func (s *stream) locate(step int64) {
	for _, block := range s.blocks {
		s.slots[block] = 0
	}
	d, shard := s.dataset, int64(s.plan.Request.Shard)
	_, genuine := s.plan.schedule.Size(step, shard)
	s.stored = s.plan.schedule.AppendRows(s.stored[:0], s.order, step, shard)
	s.blocks, s.rows.Picks, s.rows.Genuine = s.blocks[:0], s.rows.Picks[:0], int(genuine)
	for _, row := range s.stored {
		block := d.blockOf(row)
		if s.slots[block] == 0 {
			s.blocks = append(s.blocks, block)
			s.slots[block] = int32(len(s.blocks))
		}
		s.rows.Picks = append(s.rows.Picks, gather.Pick{Block: s.slots[block] - 1, Row: int32(row - d.firstRows[block])})
	}
}

// fromParts looks at the files after it has copied the rows, since a page that has passed its
// checksum is not checked again, and may have been overwritten since.
func (s *stream) fromParts(ctx context.Context) (batch Batch, again bool, err error) {
	defer s.releaseParts()
	batch, err = s.fill(ctx, func(block int) (p *openPart, index int, err error) {
		at := s.dataset.places[block]
		if p = s.held[at.part]; p == nil {
			if p, err = s.loader.openPart(s.dataset, at.part, !s.checked[at.part]); err == nil {
				s.held[at.part], s.checked[at.part] = p, true
			}
		}
		return p, at.block, err
	})
	for index, p := range s.held {
		if info := &s.dataset.Parts[index]; p.file.Fate() == mmap.Written {
			s.loader.parts.open.remove(info.SHA256)
			again, err = true, info.Damaged(errors.New("it is being overwritten"))
		}
	}
	return batch, again || errors.Is(err, errUnsent), err
}

// fromCopies replaces the copies that turn out bad, which says nothing against their parts.
func (s *stream) fromCopies(ctx context.Context) (batch Batch, again bool, err error) {
	reader := s.ahead.reader
	s.items = s.items[:0]
	for _, block := range s.blocks {
		s.items = append(s.items, s.dataset.copies[block])
	}
	defer reader.Release()
	if err := reader.Hold(ctx, s.items); err != nil {
		return batch, false, err
	}
	defer s.releaseParts()
	batch, err = s.fill(ctx, func(block int) (p *openPart, _ int, err error) {
		if p, err = s.loader.openCopy(s.dataset, block); err == nil {
			s.held[block] = p
		}
		return p, 0, err
	})
	if !isBadCopy(err) {
		return batch, errors.Is(err, errUnsent), err
	}
	for i, block := range s.blocks {
		if isBadCopy(s.loader.checkCopy(s.dataset, block)) {
			reader.Replace(s.items[i])
		}
	}
	return batch, true, errBadCopies
}

// fill gathers the batch from the blocks, each of which open finds at an index in a held part.
func (s *stream) fill(ctx context.Context, open func(block int) (*openPart, int, error)) (batch Batch, err error) {
	err = fault.Contain(func() error {
		for _, block := range s.blocks {
			p, index, err := open(block)
			if err != nil {
				return err
			}
			chunks, err := p.Chunks(index)
			if err != nil {
				return err
			}
			s.rows.Blocks = append(s.rows.Blocks, chunks)
		}
		switch s.lastSize, err = s.gatherer.Plan(s.rows, s.loader.bodies.maxBody); {
		case err != nil:
			return err
		case s.lastSize > s.loader.bodies.maxBody:
			return s.loader.tooLarge(int64(len(s.rows.Picks)))
		case s.account.mustSettle(s.lastSize):
			return errUnsent
		}
		if batch.Body, batch.Release, err = s.account.borrow(ctx, s.lastSize); err != nil {
			return err
		}
		batch.Header, err = s.gatherer.Fill(batch.Body)
		return err
	})
	for _, p := range s.held {
		err = cmp.Or(p.CheckEnd(), err) // it names the part, which a fault cannot
	}
	return batch, err
}

func (s *stream) releaseParts() {
	for _, p := range s.held {
		p.release()
	}
	clear(s.held)
	clear(s.rows.Blocks)
	s.rows.Blocks = s.rows.Blocks[:0]
}

func (l *Loader) tooLarge(rows int64) error {
	return fault.TooLarge.Errorf("a batch of %d rows needs more than the %s that one may take; lower batch_size, or raise the server's --memory",
		rows, humanize.IBytes(uint64(l.bodies.maxBody)))
}
