package order

import (
	"iter"
	"slices"

	"github.com/flightsrv/flightsrv/protocol"
)

// Phase is a part of an epoch in which the shares of the sources stay as they are.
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

// Truncated returns the phase without what lies from a position on.
func (p Phase) Truncated(position int64) Phase {
	p.unused += max(p.End()-max(position, p.Start), 0)
	return p
}

// DrawsBefore returns the fewest of the phase's draws that settle what lies before a position.
func (p Phase) DrawsBefore(position int64) int64 {
	if p.Groups != nil {
		return p.Groups.drawsBefore(position - p.Start)
	}
	return position - p.Start
}

// Epoch joins the stages, and says which stored rows make each batch.
type Epoch struct {
	Schedule
	Phases       []Phase // from the one that holds the resume point on
	RowsPerDraw  int64   // each draw stands for so many consecutive rows
	WholeBatches bool    // a group is a batch, and not a packed row

	splitBatches map[int64][][]uint32 // each shard's rows, in the last steps of whole batches under Spread
}

// New returns an epoch that a schedule, whose length and filler it sets, deals out.
func New(s Schedule, phases []Phase, window int64, wholeBatches bool) *Epoch {
	last := phases[len(phases)-1]
	s.Len, s.Wrap = last.End(), last.Start // a later resume point knows of no earlier phase
	if wholeBatches {
		s.BatchSize = 1
	}
	e := &Epoch{Schedule: s, Phases: phases, RowsPerDraw: window, WholeBatches: wholeBatches}
	e.spreadRemainder()
	return e
}

func (e *Epoch) phaseAt(position int64) int {
	i := len(e.Phases) - 1
	for i > 0 && e.Phases[i].Start > position {
		i--
	}
	return i
}

// PhaseAt returns what a resume point has to keep of the phase that holds its position.
func (e *Epoch) PhaseAt(position int64) *protocol.Phase {
	p := e.Phases[e.phaseAt(position)]
	return &protocol.Phase{Position: p.Start, Taken: p.Mix.Taken, Shares: p.Mix.Shares}
}

func (e *Epoch) group(position int64) (rows []uint32, skip int) {
	p := e.Phases[e.phaseAt(position)]
	return p.Groups.at(position - p.Start)
}

// MaxBatchRows returns a bound on the rows that a batch has, and on the stored rows that it is made of.
func (e *Epoch) MaxBatchRows() (served, stored int64) {
	served = e.BatchSize
	if e.Remainder != protocol.Mask {
		served = min(served, ceilDiv(e.Len-e.Start, e.Shards))
	}
	stored = served * e.RowsPerDraw
	for _, p := range e.Phases {
		if p.Groups != nil {
			stored = max(stored, served*int64(p.Groups.largest))
		}
	}
	if e.WholeBatches {
		served = stored
	}
	return served, stored
}

// Served returns the number of rows in the chosen batches of all shards.
func (e *Epoch) Served(selection protocol.Batches) (rows int64) {
	steps, first := e.Count(selection), int64(0)
	if !e.WholeBatches && steps > 2 { // only the last two steps can be short
		first = steps - 2
		rows = first * e.stepRows()
	}
	var layout BatchRows
	for i := first; i < steps; i++ {
		for shard := range e.Shards {
			e.size(selection.Start+i*selection.Stride, shard, &layout)
			rows += int64(layout.Rows)
		}
	}
	return rows
}

// Filler counts a step's filler and genuine rows, in all shards together. Both are 0 if it has no filler.
func (e *Epoch) Filler(step int64) (filler, genuine int64) {
	if step < e.Steps()-1 {
		return 0, 0
	}
	var layout BatchRows
	for shard := range e.Shards {
		e.size(step, shard, &layout)
		filler, genuine = filler+int64(layout.Rows-layout.Genuine), genuine+int64(layout.Genuine)
	}
	if filler == 0 {
		return 0, 0
	}
	return filler, genuine
}

// BatchRows says how a batch's stored rows make its rows.
type BatchRows struct {
	Rows, Genuine int // of those served; the genuine ones come before the filler
	Packed        []PackedRow
}

// PackedRow takes the next so many stored rows, but for the first tokens of the first.
type PackedRow struct{ Rows, Skip int }

func (e *Epoch) size(step, shard int64, l *BatchRows) {
	rows, genuine := e.batchLen(step, shard)
	if split := e.splitBatches[step]; split != nil {
		rows, genuine = int64(len(split[shard])), int64(len(split[shard]))
	} else if e.WholeBatches {
		for position := range e.positions(step, shard) {
			group, _ := e.group(position)
			rows, genuine = int64(len(group)), genuine*int64(len(group))
		}
	}
	l.Rows, l.Genuine = int(rows), int(genuine)
}

// Describe fills in the layout of a shard's batch.
func (e *Epoch) Describe(step, shard int64, l *BatchRows) {
	e.size(step, shard, l)
	if l.Packed = l.Packed[:0]; e.Phases[0].Groups != nil && !e.WholeBatches {
		for position := range e.positions(step, shard) {
			group, skip := e.group(position)
			l.Packed = append(l.Packed, PackedRow{len(group), skip})
		}
	}
}

// Batches returns a function that yields the stored rows of a batch, numbered through all the sources.
// It is for one goroutine.
func (e *Epoch) Batches() func(step, shard int64) iter.Seq[int64] {
	if p := e.Phases[0]; len(e.Phases) == 1 && p.Start == 0 && p.Groups == nil && e.RowsPerDraw == 1 {
		if s := p.Mix.Sources[0]; len(p.Mix.Sources) == 1 && p.Mix.Taken[0] == 0 && p.Mix.Len <= s.Len && !s.shuffle.Off && s.shuffle.Window == 0 && s.rowGroups == nil {
			return e.globalBatches(s)
		}
	}
	return e.anyBatches()
}

// globalBatches is anyBatches, made faster for the usual epoch: one lap of one source, mixed all at once.
func (e *Epoch) globalBatches(s *Source) func(step, shard int64) iter.Seq[int64] {
	p := globalPermutation(s.Len, s.seed(0), s.shuffle.Epoch)
	return func(step, shard int64) iter.Seq[int64] {
		return func(yield func(int64) bool) {
			var pending [chunk]int64
			left, _ := e.batchLen(step, shard)
			n := 0
			for position := range e.positions(step, shard) {
				pending[n] = position
				n, left = n+1, left-1
				if n < chunk && left > 0 {
					continue
				}
				p.all(&pending, n)
				for _, index := range pending[:n] {
					if !yield(s.First + s.At(index)) {
						return
					}
				}
				n = 0
			}
		}
	}
}

func (e *Epoch) anyBatches() func(step, shard int64) iter.Seq[int64] {
	orders := make([]Order, len(e.Phases))
	for i, p := range e.Phases {
		orders[i] = p.Mix.order()
	}
	return func(step, shard int64) iter.Seq[int64] {
		return func(yield func(int64) bool) {
			yieldAll := func(group []uint32) bool {
				return !slices.ContainsFunc(group, func(row uint32) bool { return !yield(int64(row)) })
			}
			if split := e.splitBatches[step]; split != nil {
				yieldAll(split[shard])
				return
			}
			for position := range e.positions(step, shard) {
				i := e.phaseAt(position)
				if e.Phases[i].Groups != nil {
					if group, _ := e.group(position); !yieldAll(group) {
						return
					}
					continue
				}
				first := orders[i](position - e.Phases[i].Start)
				for row := first; row < first+e.RowsPerDraw; row++ {
					if !yield(row) {
						return
					}
				}
			}
		}
	}
}

// DrawRange returns, for each source, the range of its draws in which the rows of a step lie, filler aside.
func (e *Epoch) DrawRange(step int64) (from, to []int64) {
	first, end := e.stepStart(step), e.stepStart(step+1)
	p, q := e.Phases[e.phaseAt(first)], e.Phases[e.phaseAt(end-1)]
	spent := first - p.Start
	if p.Groups != nil {
		spent = p.Groups.drawsDone(spent)
	}
	return p.Mix.TakenAfter(spent), q.Mix.TakenAfter(q.DrawsBefore(end))
}
