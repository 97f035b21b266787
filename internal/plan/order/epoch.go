package order

import (
	"context"

	"github.com/flightsrv/flightsrv/protocol"
)

// Phase is a part of an epoch in which the shares of the sources are fixed.
type Phase struct {
	Start  int64 // its first position
	Mix    *Mix
	Groups *Groups // nil if each draw is a position
	unused int64   // groups at its end that are not served
}

// End returns the position that follows the phase.
func (p Phase) End() int64 {
	if p.Groups != nil {
		return p.Start + p.Groups.Len() - p.unused
	}
	return p.Start + p.Mix.Len
}

func (p Phase) isGrouped() bool {
	first := p.Mix.Sources[0]
	return p.Groups != nil || (first.isTiled() && first.tiles.Grouped)
}

// largest returns an upper bound on the rows of a group, or 0 if there are none.
func (p Phase) largest() (rows int) {
	if p.Groups != nil {
		return p.Groups.largest
	}
	for _, s := range p.Mix.Sources {
		if s.isTiled() {
			rows = max(rows, s.tiles.Largest)
		}
	}
	return rows
}

// Truncated returns the phase, cut off at a position.
func (p Phase) Truncated(position int64) Phase {
	p.unused += max(p.End()-max(position, p.Start), 0)
	return p
}

// DrawsBefore returns how many of the phase's draws decide the rows before a position.
func (p Phase) DrawsBefore(position int64) int64 {
	if p.Groups != nil {
		return p.Groups.drawsBefore(position - p.Start)
	}
	return position - p.Start
}

// Drawn returns how many rows each source has given by the end of the phase. If that is within a pool, the whole pool counts.
// The groups of tiles count as groups of the mean size.
func (p Phase) Drawn() []int64 {
	drawn := p.Mix.TakenAfter(p.DrawsBefore(p.End()))
	for i, s := range p.Mix.Sources {
		if s.isTiled() && drawn[i] > 0 {
			drawn[i] = mulAddDiv(drawn[i], s.tiles.draws, 0, s.Len)
		}
	}
	return drawn
}

// Epoch says which stored rows make each batch.
type Epoch struct {
	Schedule
	Phases       []Phase // the first holds the resume point
	RowsPerDraw  int64   // the length of an ngram, or 1
	WholeBatches bool    // each group is a batch, not a packed row

	splitBatches    map[int64][]batchPiece // by step and shard; see splitLastBatches
	filler, genuine int64                  // the rows of the last step, if it has filler
}

// New returns an epoch. It sets the schedule's Len and Wrap.
func New(ctx context.Context, s Schedule, phases []Phase, rowsPerDraw int64, wholeBatches bool) (*Epoch, error) {
	last := phases[len(phases)-1]
	s.Len, s.Wrap = last.End(), last.Start // a resume point records only the last phase
	if wholeBatches {
		s.BatchSize = 1
	}
	e := &Epoch{Schedule: s, Phases: phases, RowsPerDraw: rowsPerDraw, WholeBatches: wholeBatches}
	if err := e.spreadRemainder(ctx); err != nil {
		return nil, err
	}
	return e, e.countFiller(ctx)
}

func (e *Epoch) phaseAt(position int64) int {
	i := len(e.Phases) - 1
	for i > 0 && e.Phases[i].Start > position {
		i--
	}
	return i
}

// PhaseAt returns the phase of a position, as a resume point stores it.
func (e *Epoch) PhaseAt(position int64) *protocol.Phase {
	p := e.Phases[e.phaseAt(position)]
	return &protocol.Phase{Position: p.Start, Taken: p.Mix.Taken, Shares: p.Mix.Shares, Lanes: p.Mix.encodedLanes}
}

// MaxBatchRows returns upper bounds on a batch's rows, and on the stored rows that make them.
func (e *Epoch) MaxBatchRows() (served, stored int64) {
	served = e.BatchSize
	if e.Remainder != protocol.Mask {
		served = min(served, ceilDiv(e.Len-e.Start, e.Shards))
	}
	stored = served * e.RowsPerDraw
	for _, p := range e.Phases {
		stored = max(stored, served*int64(p.largest()))
	}
	if e.WholeBatches {
		served = stored
	}
	return served, stored
}

// Served returns the number of rows in the selected batches of all shards, or -1 if only reading all tiles could tell.
func (e *Epoch) Served(ctx context.Context, selection protocol.Batches) (rows int64, _ error) {
	steps, first := e.Count(selection), int64(0)
	if e.WholeBatches && e.Phases[0].Groups == nil && steps > 0 {
		if steps > 1 && selection.Stride > 1 {
			return -1, nil
		}
		return e.servedFromTiles(ctx, selection.Start, selection.Start+steps)
	}
	if !e.WholeBatches && steps > 2 { // only the last two steps can be short
		first = steps - 2
		rows = first * e.stepRows()
	}
	for i := first; i < steps; i++ {
		step := selection.Start + i*selection.Stride
		filler, _ := e.Filler(step)
		if rows += filler; !e.WholeBatches {
			rows += e.stepLen(step)
			continue
		}
		for position, end := e.stepStart(step), e.stepStart(step+1); position < end; position++ {
			p := e.Phases[e.phaseAt(position)]
			group, _ := p.Groups.at(position - p.Start)
			rows += int64(len(group))
		}
	}
	return rows, nil
}

// Filler counts a step's filler and genuine rows, in all shards together. Both are 0 if it has no filler.
func (e *Epoch) Filler(step int64) (filler, genuine int64) {
	if step < e.Steps()-1 || e.filler == 0 {
		return 0, 0
	}
	return e.filler, e.genuine
}

func (e *Epoch) countFiller(ctx context.Context) (err error) {
	last := e.Steps() - 1
	if last < 0 || e.stepLen(last) == e.stepRows() {
		return nil
	}
	var rows []int64
	var batch BatchRows
	c := e.NewCursor()
	for shard := range e.Shards {
		all, genuine := e.batchLen(last, shard)
		if e.WholeBatches {
			if rows, err = c.AppendRows(ctx, rows[:0], last, shard); err != nil {
				return err
			}
			c.Describe(&batch)
			all, genuine = int64(batch.Rows), int64(batch.Genuine)
		}
		e.filler, e.genuine = e.filler+all-genuine, e.genuine+genuine
	}
	return nil
}

// DrawRange returns the range of each source's draws that a step uses, apart from filler.
func (e *Epoch) DrawRange(step int64) (from, to []int64) {
	first, end := e.stepStart(step), e.stepStart(step+1)
	p, q := e.Phases[e.phaseAt(first)], e.Phases[e.phaseAt(end-1)]
	done := first - p.Start
	if p.Groups != nil {
		done = p.Groups.drawsDone(done)
	}
	return p.Mix.TakenAfter(done), q.Mix.TakenAfter(q.DrawsBefore(end))
}
