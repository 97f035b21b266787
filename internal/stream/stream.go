package stream

import (
	"context"
	"errors"
	"fmt"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
)

// Batch is one record batch, as an Arrow IPC message.
type Batch struct {
	Metadata protocol.BatchMetadata
	Rows     int64
	Header   []byte // valid only during Sink.Send
	Places   []int  // likewise; see gather.Message.Places
	Body     []byte
	Release  func() // call it once, when nothing reads Body any more
}

// Sink takes a stream. Blocking in it holds the stream back.
type Sink interface {
	Begin(*Plan) error
	Send(Batch) error
	// Await calls a function that waits until batches which Send has taken are released.
	Await(func() error) error
}

// Placer is a Sink with memory of its own for batches to be gathered into.
type Placer interface {
	// Place returns the next batch's body without waiting, or nil to leave that to the Loader.
	Place(header []byte, size int) []byte
}

// Stream sends the batches of one shard.
func (l *Loader) Stream(ctx context.Context, r protocol.Request, sink Sink) error {
	held := l.memo.newHolding()
	defer held.release()
	p, err := l.plan(ctx, r, held)
	if err != nil {
		return err
	}
	send := func() error { return l.stream(ctx, p, sink) }
	for _, s := range p.sources {
		inner := send
		send = func() error { return l.using(ctx, s.dataset, inner) }
	}
	return send()
}

// Peek is Stream for one who only looks. It writes nothing to the cache and counts as no use of a
// dataset, so it fails if that is deleted meanwhile.
func (l *Loader) Peek(ctx context.Context, r protocol.Request, maxBatch int, sink Sink) error {
	held := l.memo.newHolding()
	defer held.release()
	p, err := l.plan(ctx, r, held)
	if err != nil {
		return err
	}
	p.maxBody = min(p.maxBody, maxBatch)
	return l.stream(ctx, p, sink)
}

func (l *Loader) stream(ctx context.Context, p *Plan, sink Sink) error {
	if err := sink.Begin(p); err != nil || p.Steps() == 0 {
		return err
	}
	s := newStream(l, p, sink)
	defer s.account.close()
	if release, ok := l.scratch.keep(scratchBytes(p)); ok {
		defer release()
		s.kept = newScratch(p)
	}
	if s.ahead = l.newLookahead(p); s.ahead != nil {
		defer s.ahead.reader.Close()
	}
	hauls := l.newHauler(p)
	defer hauls.close()

	selection := p.Request.Batches
	for i := range p.Steps() {
		if err := ctx.Err(); err != nil {
			return err
		}
		s.index, s.step, s.haul = i, selection.Start+i*selection.Stride, hauls.haulOf(ctx, i)
		if s.ahead != nil {
			s.ahead.moveTo(s.step)
		}
		batch, err := s.gather(ctx)
		if errors.Is(err, fault.Invalid) {
			return fmt.Errorf("step %d of shard %d: %w", p.start.Step+s.step, p.Request.Shard, err)
		} else if err != nil {
			return err
		}
		batch.Metadata = protocol.BatchMetadata{Step: p.start.Step + s.step, Resume: p.resumeAfter(s.step)}
		batch.Metadata.Filler, batch.Metadata.Genuine = p.epoch.Filler(s.step)
		if err := sink.Send(batch); err != nil {
			return err
		}
	}
	return s.settle(ctx) // the last batch counts until it is sent
}
