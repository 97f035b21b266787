package order

import (
	"context"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/flightsrv/flightsrv/protocol"
)

func storedMix(rows int64) *Mix {
	source := NewSource(0, 0, Rows{Len: rows}, allOf(Block{Rows: rows}), Shuffle{Off: true})
	return NewMix([]*Source{source}, []int64{0}, []int64{MaxShare}, rows)
}

// groupsOf numbers rows through groups of some sizes, which are one pool in stored order.
func groupsOf(sizes []int) *Groups {
	g := &Groups{starts: []uint32{0}, pools: []uint32{0, uint32(len(sizes))}, stored: true, largest: slices.Max(sizes)}
	for _, size := range sizes {
		for range size {
			g.rows = append(g.rows, uint32(len(g.rows)))
		}
		g.starts = append(g.starts, uint32(len(g.rows)))
	}
	return g
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newEpoch(s Schedule, phases []Phase, wholeBatches bool) *Epoch {
	return must(New(context.Background(), s, phases, 1, wholeBatches))
}

// dealt returns each shard's rows in each step.
func dealt(e *Epoch) (steps [][][]int64) {
	c := e.NewCursor()
	for step := range e.Steps() {
		var batches [][]int64
		for shard := range e.Shards {
			batches = append(batches, must(c.AppendRows(context.Background(), nil, step, shard)))
		}
		steps = append(steps, batches)
	}
	return steps
}

func joined(steps [][][]int64) []int64 { return slices.Concat(slices.Concat(steps...)...) }

// checkSpread returns the number of repeated rows.
func checkSpread(t *rapid.T, rows int64, from func(start int64) *Epoch) int64 {
	e := from(0)
	steps := dealt(e)
	all := slices.Sorted(slices.Values(joined(steps)))
	filler, _ := e.Filler(e.Steps() - 1)
	if served := must(e.Served(t.Context(), protocol.Batches{Stride: 1})); int64(len(all)) != served || served != rows+filler {
		t.Fatalf("%d rows are dealt, %d are served, and %d are filler", len(all), served, filler)
	}
	if !slices.Equal(slices.Compact(all), sequence(storedOrder, rows)) {
		t.Fatalf("dealt %v", steps)
	}
	most, _ := e.MaxBatchRows()
	for step, batches := range steps {
		if slices.ContainsFunc(batches, func(batch []int64) bool { return len(batch) == 0 || int64(len(batch)) > most }) {
			t.Fatalf("step %d is %v, where a batch has from 1 to %d rows", step, batches, most)
		}
		if rest := dealt(from(e.After(int64(step)))); !slices.EqualFunc(slices.Concat(rest...), slices.Concat(steps[step+1:]...), slices.Equal) {
			t.Fatalf("after step %d of %v comes %v", step, steps, rest)
		}
	}
	return filler
}

func TestSpreadRepeatsRowsOnlyIfItMust(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := Schedule{
			Shards: rapid.Int64Range(1, 9).Draw(t, "shards"), BatchSize: rapid.Int64Range(1, 6).Draw(t, "batch"),
			Remainder: protocol.Spread, Contiguous: StepSet(rapid.Uint8Range(0, uint8(AllSteps)).Draw(t, "runs")),
		}
		rows := rapid.Int64Range(1, 120).Draw(t, "rows")
		filler := checkSpread(t, rows, func(start int64) *Epoch {
			s.Start = start
			return newEpoch(s, []Phase{{Mix: storedMix(rows)}}, false)
		})
		if want := max(ceilDiv(rows, s.stepRows())*s.Shards-rows, 0); filler != want {
			t.Fatalf("%d rows are repeated, want %d", filler, want)
		}
	})
}

func TestSpreadSplitsWholeBatches(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := Schedule{Shards: rapid.Int64Range(1, 6).Draw(t, "shards"), Remainder: protocol.Spread}
		sizes := rapid.SliceOfN(rapid.IntRange(1, 5), 1, 30).Draw(t, "sizes")
		groups := groupsOf(sizes)
		rows := int64(len(groups.rows))
		filler := checkSpread(t, rows, func(start int64) *Epoch {
			s.Start = start
			return newEpoch(s, []Phase{{Mix: storedMix(rows), Groups: groups}}, true)
		})
		if filler > 0 && int64(sizes[0]) >= s.Shards {
			t.Fatalf("%d rows are repeated, though the first batch could fill a step on its own", filler)
		}
	})
}

func TestJoinedRunsAreInOrderWithTheFillerLast(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := Schedule{
			Shards: rapid.Int64Range(1, 9).Draw(t, "shards"), BatchSize: rapid.Int64Range(1, 6).Draw(t, "batch"), Contiguous: AllSteps,
			Remainder: rapid.SampledFrom([]protocol.Remainder{protocol.Repeat, protocol.Mask, protocol.Exact, protocol.Spread}).Draw(t, "remainder"),
		}
		rows := rapid.Int64Range(1, 120).Draw(t, "rows")
		e := newEpoch(s, []Phase{{Mix: storedMix(rows)}}, false)
		all := joined(dealt(e))
		if filler, _ := e.Filler(e.Steps() - 1); !slices.Equal(all[:int64(len(all))-filler], sequence(storedOrder, rows)) {
			t.Fatalf("dealt %v, of which %d are filler", all, filler)
		}
	})
}

func TestSplitGroupsKeepTheirRows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		groups := groupsOf(rapid.SliceOfN(rapid.IntRange(1, 5), 1, 30).Draw(t, "sizes"))
		count := rapid.Int64Range(groups.Len(), int64(len(groups.rows))).Draw(t, "count")
		more, err := groups.SplitInto(count, func(int64) error { return nil })
		if err != nil || more.Len() != count || int64(more.pools[1]) != count {
			t.Fatalf("got %d groups in the pools %v, want %d: %v", more.Len(), more.pools, count, err)
		}
		lostBorder := slices.ContainsFunc(groups.starts, func(start uint32) bool { return !slices.Contains(more.starts, start) })
		if lostBorder || !slices.IsSorted(more.starts) || len(slices.Compact(slices.Clone(more.starts))) != len(more.starts) {
			t.Fatalf("%v became %v", groups.starts, more.starts)
		}
	})
}

func TestShuffledRowGroupsVisitTheirBlocks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.Int64Range(1, 9), 1, 20).Draw(t, "groups")
		var rows int64
		for _, size := range sizes {
			rows += size
		}
		const blockRows = 7
		blocks := slices.Repeat([]Block{{Rows: blockRows}}, int(ceilDiv(rows, blockRows)))
		s := NewSource(0, 0, Rows{Len: rows}, ChooseBlocks(Rows{Len: rows}, NewBlocks(slices.Values(blocks))), Shuffle{RowGroups: sizes, Seed: rapid.Uint64().Draw(t, "seed")})
		order, position := s.order(), int64(0)
		for v := range s.BlockUses(0, 0, 0) {
			for ; position < v.Until; position++ {
				if position < v.From || order(position)/blockRows != int64(v.Block) {
					t.Fatalf("position %d is row %d, in the visit %v", position, order(position), v)
				}
			}
		}
		if position != rows {
			t.Fatalf("the visits cover %d of %d rows", position, rows)
		}
	})
}
