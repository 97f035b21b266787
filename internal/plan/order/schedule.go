package order

import (
	"iter"

	"github.com/flightsrv/flightsrv/protocol"
)

// Schedule deals the positions of an epoch, from Start on, to shards and steps.
// Shard r of S takes positions Start+r, Start+r+S, and so on, unless a step is dealt in runs.
type Schedule struct {
	Rows      int64 // the length of the epoch
	Start     int64 // the resume point
	Wrap      int64 // the position from which filler repeats the epoch
	Shards    int64
	BatchSize int64
	Remainder protocol.Remainder
	Runs      Runs

	deferred []int64 // for the last steps, from the very last back: the positions that each takes from the step before
}

// Runs says in which steps each shard takes consecutive positions.
type Runs uint8

// The steps that are dealt in runs.
const (
	NoRuns Runs = iota
	LastStepInRuns
	AllInRuns
)

// Steps returns the number of batches that every shard gets.
func (s Schedule) Steps() int64 {
	if s.Remainder == protocol.Drop {
		return (s.Rows - s.Start) / s.stepRows()
	}
	return ceilDiv(s.Rows-s.Start, s.stepRows())
}

// Size returns the number of rows in a shard's batch, and how many of them, from the front, are
// not filler.
func (s Schedule) Size(step, shard int64) (rows, genuine int64) {
	n := s.span(step)
	genuine = ceilDiv(max(n-shard, 0), s.Shards)
	switch {
	case s.isExact(n):
		return genuine, genuine
	case s.Remainder == protocol.Mask:
		rows = s.BatchSize
	default:
		rows = ceilDiv(n, s.Shards)
	}
	if s.isInRuns(step) {
		genuine = min(max(n-shard*rows, 0), rows)
	}
	return rows, genuine
}

// isExact reports whether a step of n positions gets no filler.
func (s Schedule) isExact(n int64) bool {
	return s.Remainder == protocol.Exact || (s.Remainder == protocol.Spread && n >= s.Shards)
}

func (s Schedule) isInRuns(step int64) bool {
	return s.Runs == AllInRuns || (s.Runs == LastStepInRuns && step == s.Steps()-1)
}

// positions yields the positions of a shard's batch.
func (s Schedule) positions(step, shard int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		rows, _ := s.Size(step, shard)
		offset, stride := shard, s.Shards
		if n := s.span(step); s.isInRuns(step) && s.isExact(n) {
			offset, stride = shard*(n/s.Shards)+min(shard, n%s.Shards), 1
		} else if s.isInRuns(step) {
			offset, stride = shard*rows, 1
		}
		for position := s.before(step) + offset; rows > 0; rows, position = rows-1, position+stride {
			if position >= s.Rows {
				position = s.Wrap + (position-s.Wrap)%(s.Rows-s.Wrap)
			}
			if !yield(position) {
				return
			}
		}
	}
}

// before returns the first position of a step.
func (s Schedule) before(step int64) int64 {
	first := s.Start + step*s.stepRows()
	if back := s.Steps() - 1 - step; back >= 0 && back < int64(len(s.deferred)) {
		return first - s.deferred[back]
	}
	return min(first, s.Rows)
}

// span returns the number of positions in a step, for all shards together and without filler.
func (s Schedule) span(step int64) int64 { return s.before(step+1) - s.before(step) }

// After returns the resume point that follows a step. The last step ends the epoch even if it
// drops rows, so that no other shard count finds more to send.
func (s Schedule) After(step int64) int64 {
	if step+1 == s.Steps() {
		return s.Rows
	}
	return s.before(step + 1)
}

// Count returns how many of the steps the selection picks.
func (s Schedule) Count(selection protocol.Batches) int64 {
	count := ceilDiv(max(s.Steps()-selection.Start, 0), selection.Stride)
	if selection.Count != nil {
		return min(count, *selection.Count)
	}
	return count
}

func (s Schedule) stepRows() int64 { return s.Shards * s.BatchSize }

func ceilDiv(a, b int64) int64 {
	if a == 0 {
		return 0
	}
	return (a-1)/b + 1
}
