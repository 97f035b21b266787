package order

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/flightsrv/flightsrv/protocol"
)

func TestDrawsAndBatchesHaveTheRowsOfThePlainOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var sources []*Source
		var taken []int64
		var weights []float64
		shuffle := Shuffle{Seed: rapid.Uint64().Draw(t, "seed"), Window: rapid.SampledFrom([]int64{0, 0, 0, 100}).Draw(t, "window")}
		for i := range rapid.SampledFrom([]int{1, 1, 2, 3, 6}).Draw(t, "sources") {
			rows := rapid.Int64Range(1, 5000).Draw(t, "rows")
			sources = append(sources, NewSource(i, int64(i)*5000, Rows{Len: rows}, allOf(Block{rows, rows}), shuffle))
			taken = append(taken, rapid.Int64Range(0, 200).Draw(t, "taken"))
			weights = append(weights, float64(rapid.IntRange(max(1-i, 0), 9).Draw(t, "weight")))
		}
		mix := NewMix(sources, taken, Shares(weights), rapid.Int64Range(1201, 4000).Draw(t, "length"))
		e := newEpoch(Schedule{
			Start: rapid.Int64Range(0, mix.Len).Draw(t, "start"), Shards: rapid.Int64Range(1, 5).Draw(t, "shards"),
			BatchSize: rapid.Int64Range(1, 3*chunk).Draw(t, "batch size"),
			Remainder: rapid.SampledFrom([]protocol.Remainder{protocol.Repeat, protocol.Drop, protocol.Mask, protocol.Exact}).Draw(t, "remainder"),
		}, []Phase{{Mix: mix}}, false)
		fast, plain := e.NewCursor(), mix.order()
		draws, cut := mix.NewDraws(), rapid.Int64Range(0, mix.Len).Draw(t, "cut")
		mix.List(draws, 0, cut)
		mix.List(draws, cut, mix.Len)
		for i, row := range draws.Rows {
			if want := plain(int64(i)); int64(row) != want {
				t.Fatalf("draw %d is row %d, not %d", i, row, want)
			}
		}
		for step := range e.Steps() {
			for shard := range e.Shards {
				var want []int64
				for position := range e.positions(step, shard) {
					want = append(want, plain(position))
				}
				if got := must(fast.AppendRows(t.Context(), nil, step, shard)); !slices.Equal(got, want) {
					t.Fatalf("step %d of shard %d is %v, not %v", step, shard, got, want)
				}
			}
		}
	})
}

// BenchmarkBatches measures one row.
func BenchmarkBatches(b *testing.B) {
	for name, sizes := range map[string][]int64{"2M": {2_000_000}, "20M": {20_000_000}, "mix": {1_000_000, 1_000_000}} {
		var sources []*Source
		for i, rows := range sizes {
			sources = append(sources, NewSource(i, 0, Rows{Len: rows}, allOf(Block{rows, rows}), Shuffle{}))
		}
		mix := NewMix(sources, make([]int64, len(sizes)), Shares([]float64{0.6, 0.4}[:len(sizes)]), 2_000_000)
		e := newEpoch(Schedule{Shards: 1, BatchSize: 4096}, []Phase{{Mix: mix}}, false)
		b.Run(name, func(b *testing.B) {
			c, rows := e.NewCursor(), []int64(nil)
			for done := int64(0); done < int64(b.N); done += e.BatchSize {
				rows = must(c.AppendRows(b.Context(), rows[:0], done/e.BatchSize%e.Steps(), 0))
			}
		})
	}
}
