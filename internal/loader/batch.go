package loader

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/flightsrv/flightsrv/internal/epoch"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/gather"
	"github.com/flightsrv/flightsrv/internal/shelf"
)

const (
	// maxTries bounds the attempts at a batch whose files keep changing under it.
	maxTries = 4
	// Looking at a file takes longer than copying a row from it. So of a batch's many files, only
	// those are looked at that have not just been.
	manyFiles, lookLasts = 8, 20 * time.Millisecond
)

var errUnsent = errors.New("the stream's last batch has to be sent first")

// stream gathers one batch after another.
type stream struct {
	loader   *Loader
	dataset  *dataset
	plan     *Plan
	order    epoch.Order
	account  *account
	kept     *scratch   // nil if it has to borrow one for each batch
	ahead    *lookahead // nil unless the dataset is served from copies
	checked  []bool     // the files that this stream has looked at, numbered as in held
	lastSize int

	// For the batch at hand.
	step   int64
	blocks []int   // that have its rows
	slots  []int32 // for each of the dataset's blocks, 1 + its index there, or 0
	items  []*shelf.Item
	held   map[int]*openPart // by part; or by block, for copies
}

func (s *stream) gather(ctx context.Context) (batch Batch, err error) {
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
		s.locate(s.kept)
		batch, again, err = from(ctx)
		if err != nil && batch.Release != nil {
			batch.Release()
		}
	}
	return batch, err
}

// locate finds the step's blocks. Given a scratch, it also notes each row's place in them.
func (s *stream) locate(into *scratch) {
	for _, block := range s.blocks {
		s.slots[block] = 0
	}
	d, shard := s.dataset, int64(s.plan.Request.Shard)
	s.blocks = s.blocks[:0]
	if into != nil {
		_, genuine := s.plan.schedule.Size(s.step, shard)
		into.rows.Picks, into.rows.Genuine = into.rows.Picks[:0], int(genuine)
	}
	for row := range s.plan.schedule.Batch(s.order, s.step, shard) {
		block := d.blockOf(row)
		if s.slots[block] == 0 {
			s.blocks = append(s.blocks, block)
			s.slots[block] = int32(len(s.blocks))
		}
		if into != nil {
			into.rows.Picks = append(into.rows.Picks, gather.Pick{Block: s.slots[block] - 1, Row: int32(row - d.firstRows[block])})
		}
	}
}

func (s *stream) fromParts(ctx context.Context) (batch Batch, again bool, err error) {
	batch, changed, err := s.fill(ctx)
	for _, index := range changed {
		info := &s.dataset.Parts[index]
		s.loader.parts.open.remove(info.SHA256)
		err = info.Damaged(errors.New("it is being overwritten"))
	}
	return batch, changed != nil || errors.Is(err, errUnsent), err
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
	batch, changed, err := s.fill(ctx)
	if changed == nil && !isBadCopy(err) {
		return batch, errors.Is(err, errUnsent), err
	}
	for i, block := range s.blocks {
		if isBadCopy(s.loader.checkCopy(s.dataset, block)) {
			reader.Replace(s.items[i])
		}
	}
	return batch, true, errBadCopies
}

// open returns the file that has a block, and the block's index in it. It is held until releaseParts.
func (s *stream) open(block int) (p *openPart, index int, err error) {
	at := s.dataset.places[block]
	file, index, open := at.part, at.block, s.loader.openPart
	if s.ahead != nil {
		file, index, open = block, 0, s.loader.openCopy
	}
	if p = s.held[file]; p == nil {
		if p, err = open(s.dataset, file, !s.checked[file]); err == nil {
			s.held[file], s.checked[file] = p, true
		}
	}
	return p, index, err
}

// fill gathers the batch. Then it looks which of its files have changed, since a page that has
// passed its checksum is not checked again. If any has, the batch cannot be trusted: even one that
// is gone may have been written to first.
func (s *stream) fill(ctx context.Context) (batch Batch, changed []int, err error) {
	work := s.kept
	if work == nil { // borrowed only now, so that no stream waits for a copy while others wait for its scratch
		var release func()
		if work, release, err = s.loader.scratch.borrow(ctx, s.dataset, s.plan); err != nil {
			return batch, nil, err
		}
		defer release()
		s.locate(work)
	}
	defer s.releaseParts(work)
	err = fault.Contain(func() error {
		for _, block := range s.blocks {
			p, index, err := s.open(block)
			if err != nil {
				return err
			}
			chunks, err := p.Chunks(index)
			if err != nil {
				return err
			}
			work.rows.Blocks = append(work.rows.Blocks, chunks)
		}
		switch s.lastSize, err = work.gatherer.Plan(work.rows, s.loader.bodies.maxBody); {
		case err != nil:
			return err
		case s.lastSize > s.loader.bodies.maxBody:
			return s.loader.tooLarge(int64(len(work.rows.Picks)))
		case s.account.mustSettle(s.lastSize):
			return errUnsent
		}
		if batch.Body, batch.Release, err = s.account.borrow(ctx, s.lastSize); err != nil {
			return err
		}
		batch.Header, err = work.gatherer.Fill(batch.Body)
		return err
	})
	now, maxAge := time.Now(), time.Duration(0)
	if len(s.held) > manyFiles {
		maxAge = lookLasts
	}
	for file, p := range s.held {
		err = cmp.Or(p.CheckEnd(), err) // it names the part, which a fault cannot
		if p.changed(now, maxAge) {
			changed = append(changed, file)
		}
	}
	return batch, changed, err
}

func (s *stream) releaseParts(work *scratch) {
	for _, p := range s.held {
		p.release()
	}
	clear(s.held)
	clear(work.rows.Blocks)
	work.rows.Blocks = work.rows.Blocks[:0]
}

func (l *Loader) tooLarge(rows int64) error {
	return fault.TooLarge.Errorf("a batch of %d rows needs more than the %s that one may take; lower batch_size, or raise the server's --memory",
		rows, humanize.IBytes(uint64(l.bodies.maxBody)))
}
