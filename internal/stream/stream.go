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

// Sink receives a stream. Blocking in it pauses the stream.
type Sink interface {
	Begin(*Prepared) error
	Send(Batch) error
	// Await must call wait, which blocks until earlier batches are released.
	Await(wait func() error) error
}

// Placer is a Sink that has its own memory for the bodies of batches.
type Placer interface {
	// Place returns memory for the next body without waiting, or nil if it has none.
	Place(header []byte, size int) []byte
}

// Stream sends the batches of one shard.
func (l *Loader) Stream(ctx context.Context, r protocol.Request, sink Sink) error {
	p := &Prepared{}
	return l.prepare(ctx, r, p, func() error {
		send := func() error { return l.send(ctx, p, sink) }
		for _, s := range p.Sources {
			inner := send
			send = func() error { return l.Planner.Use(ctx, s.Dataset, inner) }
		}
		return send()
	})
}

// Peek is like Stream, but writes nothing to the cache. The dataset is not held or marked as used.
func (l *Loader) Peek(ctx context.Context, r protocol.Request, maxBatch int, sink Sink) error {
	p := &Prepared{}
	return l.prepare(ctx, r, p, func() error {
		p.maxBody = min(p.maxBody, maxBatch)
		return l.send(ctx, p, sink)
	})
}

func (l *Loader) send(ctx context.Context, p *Prepared, sink Sink) error {
	if err := l.checkDisk(p); err != nil {
		return err
	}
	if err := sink.Begin(p); err != nil || p.Steps() == 0 {
		return err
	}
	b := &batcher{Prepared: p, loader: l, sink: sink, rows: p.Epoch.Batches(), account: l.buffers.newAccount(p.Memory)}
	defer b.account.close()
	for i := range p.Sources {
		b.readers = append(b.readers, l.newSourceReader(p, i))
	}
	if release, ok := l.scratch.keep(scratchBytes(p)); ok {
		defer release()
		b.scratch = newScratch(p)
	}
	if b.ahead = l.newLookahead(p, b.readers); b.ahead != nil {
		defer b.ahead.Close()
	}
	bulks := newBulkGatherer(ctx, p, b.readers[0])
	defer bulks.close()

	for i := range p.Steps() {
		if err := ctx.Err(); err != nil {
			return err
		}
		b.index, b.step, b.bulk = i, p.Step(i), bulks.forBatch(i)
		if b.ahead != nil {
			b.ahead.moveTo(b.step)
		}
		batch, err := b.next(ctx)
		batch.Metadata = p.Metadata(b.step)
		if errors.Is(err, fault.Invalid) {
			return fmt.Errorf("step %d of shard %d: %w", batch.Metadata.Step, p.Request.Shard, err)
		} else if err != nil {
			return err
		}
		if err := sink.Send(batch); err != nil {
			return err
		}
	}
	return b.waitUntilSent(ctx) // the last batch still takes memory
}
