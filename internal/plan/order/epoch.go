package order

import (
	"slices"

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
func (p Phase) Drawn() []int64 { return p.Mix.TakenAfter(p.DrawsBefore(p.End())) }

// Epoch says which stored rows make each batch.
type Epoch struct {
	Schedule
	Phases       []Phase // the first holds the resume point
	RowsPerDraw  int64   // the length of an ngram, or 1
	WholeBatches bool    // each group is a batch, not a packed row

	splitBatches map[int64][][]uint32 // by step and shard; see splitLastBatches
}

// New returns an epoch. It sets the schedule's Len and Wrap.
func New(s Schedule, phases []Phase, rowsPerDraw int64, wholeBatches bool) *Epoch {
	last := phases[len(phases)-1]
	s.Len, s.Wrap = last.End(), last.Start // a resume point records only the last phase
	if wholeBatches {
		s.BatchSize = 1
	}
	e := &Epoch{Schedule: s, Phases: phases, RowsPerDraw: rowsPerDraw, WholeBatches: wholeBatches}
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

// PhaseAt returns the phase of a position, as a resume point stores it.
func (e *Epoch) PhaseAt(position int64) *protocol.Phase {
	p := e.Phases[e.phaseAt(position)]
	return &protocol.Phase{Position: p.Start, Taken: p.Mix.Taken, Shares: p.Mix.Shares}
}

func (e *Epoch) group(position int64) (rows []uint32, skip int) {
	p := e.Phases[e.phaseAt(position)]
	return p.Groups.at(position - p.Start)
}

// MaxBatchRows returns upper bounds on a batch's rows, and on the stored rows that make them.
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

// Served returns the number of rows in the selected batches of all shards.
func (e *Epoch) Served(selection protocol.Batches) (rows int64) {
	steps, first := e.Count(selection), int64(0)
	if !e.WholeBatches && steps > 2 { // only the last two steps can be short
		first = steps - 2
		rows = first * e.stepRows()
	}
	var batch BatchRows
	for i := first; i < steps; i++ {
		for shard := range e.Shards {
			e.size(selection.Start+i*selection.Stride, shard, &batch)
			rows += int64(batch.Rows)
		}
	}
	return rows
}

// Filler counts a step's filler and genuine rows, in all shards together. Both are 0 if it has no filler.
func (e *Epoch) Filler(step int64) (filler, genuine int64) {
	if step < e.Steps()-1 {
		return 0, 0
	}
	var batch BatchRows
	for shard := range e.Shards {
		e.size(step, shard, &batch)
		filler, genuine = filler+int64(batch.Rows-batch.Genuine), genuine+int64(batch.Genuine)
	}
	if filler == 0 {
		return 0, 0
	}
	return filler, genuine
}

// BatchRows says how stored rows make the rows of a batch.
type BatchRows struct {
	Rows, Genuine int // the genuine rows come first, and the rest are filler
	Packed        []PackedRow
}

// PackedRow takes the next Rows stored rows, without the first Skip tokens.
type PackedRow struct{ Rows, Skip int }

func (e *Epoch) size(step, shard int64, b *BatchRows) {
	rows, genuine := e.batchLen(step, shard)
	if split := e.splitBatches[step]; split != nil {
		rows, genuine = int64(len(split[shard])), int64(len(split[shard]))
	} else if e.WholeBatches {
		for position := range e.positions(step, shard) {
			group, _ := e.group(position)
			rows, genuine = int64(len(group)), genuine*int64(len(group))
		}
	}
	b.Rows, b.Genuine = int(rows), int(genuine)
}

// Describe fills in the BatchRows of a shard's batch.
func (e *Epoch) Describe(step, shard int64, b *BatchRows) {
	e.size(step, shard, b)
	if b.Packed = b.Packed[:0]; e.Phases[0].Groups != nil && !e.WholeBatches {
		for position := range e.positions(step, shard) {
			group, skip := e.group(position)
			b.Packed = append(b.Packed, PackedRow{len(group), skip})
		}
	}
}

// Batches returns a function that appends a batch's stored rows, numbered across all sources.
// The function is not safe for concurrent use.
func (e *Epoch) Batches() func(rows []int64, step, shard int64) []int64 {
	if p := e.Phases[0]; len(e.Phases) > 1 || p.Groups != nil || e.RowsPerDraw > 1 {
		return e.anyBatches()
	}
	drawer := e.Phases[0].Mix.newDrawer()
	return func(rows []int64, step, shard int64) []int64 {
		first, start := len(rows), e.Phases[0].Start
		for position := range e.positions(step, shard) {
			rows = append(rows, position-start)
		}
		for draws := range slices.Chunk(rows[first:], chunk) {
			drawer.rows(draws)
		}
		return rows
	}
}

// anyBatches is a slower Batches, which also suits phases, groups and ngrams.
func (e *Epoch) anyBatches() func(rows []int64, step, shard int64) []int64 {
	orders := make([]Order, len(e.Phases))
	for i, p := range e.Phases {
		orders[i] = p.Mix.order()
	}
	return func(rows []int64, step, shard int64) []int64 {
		if split := e.splitBatches[step]; split != nil {
			return appendGroup(rows, split[shard])
		}
		for position := range e.positions(step, shard) {
			i := e.phaseAt(position)
			if e.Phases[i].Groups != nil {
				group, _ := e.group(position)
				rows = appendGroup(rows, group)
				continue
			}
			first := orders[i](position - e.Phases[i].Start)
			for row := first; row < first+e.RowsPerDraw; row++ {
				rows = append(rows, row)
			}
		}
		return rows
	}
}

func appendGroup(rows []int64, group []uint32) []int64 {
	for _, row := range group {
		rows = append(rows, int64(row))
	}
	return rows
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
