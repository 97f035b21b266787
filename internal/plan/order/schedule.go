package order

import (
	"iter"

	"github.com/flightsrv/flightsrv/protocol"
)

// Schedule deals an epoch's positions to shards and steps. Without Lanes, shard r of S takes positions Start+r,
// Start+r+S and so on, except in the Contiguous steps, where it takes consecutive ones.
type Schedule struct {
	Len        int64
	Start      int64 // the resume point
	Wrap       int64 // the position from which filler repeats the epoch
	Shards     int64
	BatchSize  int64
	Remainder  protocol.Remainder
	Contiguous StepSet

	Lanes, Replicas int64 // of order 2, or else 0

	deferred []int64 // the positions that each step takes from the one before, last step first
}

// StepSet selects steps of an epoch.
type StepSet uint8

// The sets.
const (
	NoSteps StepSet = iota
	LastStep
	AllSteps
)

// Steps returns the number of batches that every shard gets.
func (s Schedule) Steps() int64 {
	if s.Remainder == protocol.Drop {
		return (s.Len - s.Start) / s.stepRows()
	}
	return ceilDiv(s.Len-s.Start, s.stepRows())
}

// batchLen returns the number of rows in a shard's batch, and how many are not filler.
func (s Schedule) batchLen(step, shard int64) (rows, genuine int64) {
	n := s.stepLen(step)
	genuine = ceilDiv(max(n-shard, 0), s.Shards)
	switch {
	case s.isExact(n):
		return genuine, genuine
	case s.Remainder == protocol.Mask:
		rows = s.BatchSize
	default:
		rows = ceilDiv(n, s.Shards)
	}
	if s.isContiguous(step) {
		genuine = min(max(n-shard*rows, 0), rows)
	}
	return rows, genuine
}

// isExact reports whether a step of n positions gets no filler.
func (s Schedule) isExact(n int64) bool {
	return s.Remainder == protocol.Exact || (s.Remainder == protocol.Spread && n >= s.Shards)
}

func (s Schedule) isContiguous(step int64) bool {
	return s.Contiguous == AllSteps || (s.Contiguous == LastStep && step == s.Steps()-1)
}

// positions yields the positions of a shard's batch.
func (s Schedule) positions(step, shard int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		if s.Lanes > 0 {
			s.dealByLanes(step, shard, yield)
		} else {
			s.dealInTurn(step, shard, 0, yield)
		}
	}
}

// dealInTurn yields the positions of a shard's batch under order 1, from its from-th on.
func (s Schedule) dealInTurn(step, shard, from int64, yield func(int64) bool) {
	rows, _ := s.batchLen(step, shard)
	offset, stride := shard, s.Shards
	if n := s.stepLen(step); s.isContiguous(step) && s.isExact(n) {
		offset, stride = shard*(n/s.Shards)+min(shard, n%s.Shards), 1
	} else if s.isContiguous(step) {
		offset, stride = shard*rows, 1
	}
	for position := s.stepStart(step) + offset + from*stride; rows > from; rows, position = rows-1, position+stride {
		if position >= s.Len {
			position = s.Wrap + (position-s.Wrap)%(s.Len-s.Wrap)
		}
		if !yield(position) {
			return
		}
	}
}

func (s Schedule) stepStart(step int64) int64 {
	first := s.Start + step*s.stepRows()
	if back := s.Steps() - 1 - step; back >= 0 && back < int64(len(s.deferred)) {
		return first - s.deferred[back]
	}
	return min(first, s.Len)
}

// stepLen returns the number of positions in a step, for all shards together and without filler.
func (s Schedule) stepLen(step int64) int64 { return s.stepStart(step+1) - s.stepStart(step) }

// After returns the resume point that follows a step. The last step always ends the epoch, even if it
// drops rows, so that a resume on fewer shards sends nothing more.
func (s Schedule) After(step int64) int64 {
	if step+1 == s.Steps() {
		return s.Len
	}
	return s.stepStart(step + 1)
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

// RoundUp rounds n up to a multiple.
func RoundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }

func ceilDiv(a, b int64) int64 {
	if a == 0 {
		return 0
	}
	return (a-1)/b + 1
}
