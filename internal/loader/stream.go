package loader

import (
	"context"

	"github.com/flightsrv/flightsrv/protocol"
)

// Batch is one record batch, as an Arrow IPC message.
type Batch struct {
	Metadata protocol.BatchMetadata
	Header   []byte // valid only during Sink.Send
	Body     []byte
	Release  func() // call it once, when nothing reads Body any more
}

// Sink takes a stream. Blocking in it holds the stream back.
type Sink interface {
	Begin(*Plan) error
	Send(Batch) error
}

// Stream sends the batches of one shard.
func (l *Loader) Stream(ctx context.Context, r protocol.Request, sink Sink) error {
	d, p, err := l.plan(ctx, r)
	if err != nil {
		return err
	}
	return l.using(ctx, d, func() error { return l.stream(ctx, d, p, sink) })
}

func (l *Loader) stream(ctx context.Context, d *dataset, p *Plan, sink Sink) error {
	if err := sink.Begin(p); err != nil {
		return err
	}
	s := &stream{
		loader: l, dataset: d, plan: p, order: p.order(d.blocks), account: l.bodies.newAccount(),
		slots: make([]int32, len(d.blocks)), held: make(map[int]*openPart), checked: make([]bool, max(len(d.Parts), len(d.copies))),
	}
	var release func()
	s.kept, release = l.scratch.keep(d, p)
	defer release()
	defer s.account.close()
	if d.copies != nil {
		s.ahead = l.newLookahead(d, p)
		defer s.ahead.reader.Close()
	}

	selection := p.Request.Batches
	for i := range p.Steps() {
		if err := ctx.Err(); err != nil {
			return err
		}
		step := selection.Start + i*selection.Stride
		if s.ahead != nil {
			s.ahead.moveTo(p.schedule.Before(step), p.schedule.After(step))
		}
		s.step = step
		batch, err := s.gather(ctx)
		if err != nil {
			return err
		}
		batch.Metadata = protocol.BatchMetadata{Step: p.start.Step + step, Resume: p.start}
		batch.Metadata.Resume.Position, batch.Metadata.Resume.Step = p.schedule.After(step), batch.Metadata.Step+1
		if err := sink.Send(batch); err != nil {
			return err
		}
	}
	return s.account.settle(ctx) // the last batch counts until it is sent
}
