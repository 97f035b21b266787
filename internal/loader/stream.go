package loader

import (
	"cmp"
	"context"

	"github.com/dustin/go-humanize"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/gather"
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
	d, p, err := l.plan(r)
	if err != nil {
		return err
	}
	release, err := l.hold(d)
	if err != nil {
		return err
	}
	defer release()
	if err := sink.Begin(p); err != nil {
		return err
	}
	s := &stream{
		Loader: l, dataset: d, account: l.bodies.newAccount(),
		gatherer: gather.New(p.fields, p.chosen, d.layout),
		slots:    make([]int32, len(d.blocks)),
		held:     make(map[int]*openPart),
		checked:  make([]bool, len(d.Parts)),
	}
	defer s.account.close()

	order, shard, selection := p.order(d.blocks), int64(r.Shard), p.Request.Batches
	var rows []int64
	for i := range p.Steps() {
		if err := ctx.Err(); err != nil {
			return err
		}
		step := selection.Start + i*selection.Stride
		rows = p.schedule.AppendRows(rows[:0], order, step, shard)
		_, genuine := p.schedule.Size(step, shard)
		batch, err := s.gather(ctx, rows, int(genuine))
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

type stream struct {
	*Loader
	dataset  *dataset
	gatherer *gather.Gatherer
	account  *account
	checked  []bool // the parts whose files this stream has looked at

	// For the batch at hand.
	rows   gather.Rows
	blocks []int   // the dataset's blocks that rows.Blocks holds
	slots  []int32 // for each of the dataset's blocks, 1 + its index there, or 0
	held   map[int]*openPart
}

func (s *stream) gather(ctx context.Context, rows []int64, genuine int) (batch Batch, err error) {
	defer s.releaseParts()
	err = fault.Contain(func() error {
		if err := s.locate(rows); err != nil {
			return err
		}
		s.rows.Genuine = genuine
		size, err := s.gatherer.Plan(s.rows, s.bodies.maxBody)
		if err != nil {
			return err
		}
		if size > s.bodies.maxBody {
			return s.tooLarge(int64(len(rows)))
		}
		if batch.Body, batch.Release, err = s.account.borrow(ctx, size); err != nil {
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

// locate finds each row's block, and holds the parts that they are in.
func (s *stream) locate(rows []int64) error {
	d := s.dataset
	for _, row := range rows {
		block := d.blockOf(row)
		if s.slots[block] == 0 {
			if err := s.hold(block); err != nil {
				return err
			}
		}
		s.rows.Picks = append(s.rows.Picks, gather.Pick{Block: s.slots[block] - 1, Row: int32(row - d.firstRows[block])})
	}
	return nil
}

func (s *stream) hold(block int) (err error) {
	at := s.dataset.places[block]
	p := s.held[at.part]
	if p == nil {
		if p, err = s.parts.acquire(s.dataset.Parts[at.part], s.dataset.layout, !s.checked[at.part]); err != nil {
			return err
		}
		s.held[at.part], s.checked[at.part] = p, true
	}
	chunks, err := p.Chunks(at.block)
	if err != nil {
		return err
	}
	s.rows.Blocks, s.blocks = append(s.rows.Blocks, chunks), append(s.blocks, block)
	s.slots[block] = int32(len(s.blocks))
	return nil
}

func (s *stream) releaseParts() {
	for _, p := range s.held {
		p.release()
	}
	clear(s.held)
	for _, block := range s.blocks {
		s.slots[block] = 0
	}
	s.rows.Blocks, s.rows.Picks, s.blocks = s.rows.Blocks[:0], s.rows.Picks[:0], s.blocks[:0]
}

func (l *Loader) tooLarge(rows int64) error {
	return fault.TooLarge.Errorf("a batch of %d rows needs more than the %s that one may take; lower batch_size, or raise the server's --memory",
		rows, humanize.IBytes(uint64(l.bodies.maxBody)))
}
