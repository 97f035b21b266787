package order

import (
	"context"
	"iter"
	"slices"

	"github.com/flightsrv/flightsrv/protocol"
)

// spreadRemainder gives every shard a batch in the last step without repeating a row, if that is possible.
func (e *Epoch) spreadRemainder(ctx context.Context) error {
	last := e.Steps() - 1
	if e.Remainder != protocol.Spread || last < 0 || e.stepLen(last) >= e.Shards {
		return nil
	}
	if e.WholeBatches {
		return e.splitLastBatches(ctx, last)
	} else if last > 0 {
		// Half of each batch moves, since layers such as batch normalisation fail on a single row.
		e.deferred = []int64{e.Shards * (e.BatchSize / 2)}
	}
	return nil
}

// batchPiece is some consecutive rows of the group at a position.
type batchPiece struct {
	position, from int64
	rows           []int64
}

// maxSplitSteps limits the search for batches to split. Changing it would change orders.
const maxSplitSteps = 64

// splitLastBatches splits the last step's batches so that each shard gets one. If they have too few
// rows, it takes batches from the step before, and then splits that step too.
func (e *Epoch) splitLastBatches(ctx context.Context, last int64) error {
	var deferred []int64
	split, end, c := make(map[int64][]batchPiece), e.Len, e.NewCursor()
	for step := last; step >= max(last-maxSplitSteps+1, 0); step-- {
		var groups []batchPiece
		first, rows := end, int64(0)
		for ; first > e.stepStart(step) || (rows < e.Shards && first > e.Start); first-- {
			group, _, err := c.appendPosition(ctx, nil, first-1)
			if err != nil {
				return err
			}
			groups, rows = append(groups, batchPiece{position: first - 1, rows: group}), rows+int64(len(group))
		}
		if rows < e.Shards {
			return nil
		}
		slices.Reverse(groups)
		split[step], deferred, end = e.dealPieces(splitInto(groups, rows, e.Shards)), append(deferred, e.stepStart(step)-first), first
		if first == e.stepStart(step) {
			e.splitBatches, e.deferred = split, deferred
			break
		}
	}
	return nil
}

func splitInto(groups []batchPiece, rows, count int64) (pieces []batchPiece) {
	s := newSplitter(int64(len(groups)), rows, count)
	for _, group := range groups {
		for from, to := range s.split(int64(len(group.rows))) {
			pieces = append(pieces, batchPiece{group.position, from, group.rows[from:to]})
		}
	}
	return pieces
}

// splitter cuts groups into more groups. It spaces the cuts evenly over the places between two rows.
type splitter struct{ cuts, places, passed int64 }

// newSplitter needs groups <= count <= rows.
func newSplitter(groups, rows, count int64) *splitter {
	return &splitter{cuts: count - groups, places: max(rows-groups, 1)}
}

// split yields the range of each piece of the next group.
func (s *splitter) split(rows int64) iter.Seq2[int64, int64] {
	before := mulAddDiv(s.passed, s.cuts, 0, s.places)
	s.passed += rows - 1
	pieces := 1 + mulAddDiv(s.passed, s.cuts, 0, s.places) - before
	return func(yield func(int64, int64) bool) {
		for i := range pieces {
			if !yield(mulAddDiv(i, rows, 0, pieces), mulAddDiv(i+1, rows, 0, pieces)) {
				return
			}
		}
	}
}

// SplitInto returns the same rows in count groups, where Len <= count <= rows. The result shares
// g's list of rows. It does not work for the rule Cut.
func (g *Groups) SplitInto(count int64, reserve func(bytes int64) error) (*Groups, error) {
	if err := reserve(4 * (count + 1 + int64(len(g.pools)))); err != nil {
		return nil, err
	}
	more, s := *g, newSplitter(g.Len(), int64(len(g.rows)), count)
	more.starts, more.pools = make([]uint32, 1, count+1), make([]uint32, 1, len(g.pools))
	for i, start := range g.starts[:g.Len()] {
		for _, to := range s.split(int64(g.starts[i+1] - start)) {
			more.starts = append(more.starts, start+uint32(to))
		}
		if uint32(i+1) == g.pools[len(more.pools)] {
			more.pools = append(more.pools, uint32(more.Len()))
		}
	}
	return &more, nil
}
