package order

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/flightsrv/flightsrv/protocol"
)

func TestGlobalDrawsAndBatchesAreThePlainOnes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows := rapid.Int64Range(1, 3000).Draw(t, "rows")
		source := NewSource(0, 0, Rows{Len: rows}, []Block{{rows, rows}}, Shuffle{Seed: rapid.Uint64().Draw(t, "seed")})
		mix := NewMix([]*Source{source}, []int64{0}, []int64{MaxShare}, rapid.Int64Range(1, rows).Draw(t, "length"))
		e := New(Schedule{
			Start: rapid.Int64Range(0, mix.Len).Draw(t, "start"), Shards: rapid.Int64Range(1, 5).Draw(t, "shards"),
			BatchSize: rapid.Int64Range(1, 3*chunk).Draw(t, "batch size"),
			Remainder: rapid.SampledFrom([]protocol.Remainder{protocol.Repeat, protocol.Drop, protocol.Mask, protocol.Exact}).Draw(t, "remainder"),
		}, []Phase{{Mix: mix}}, 1, false)
		draws, cut, order := mix.NewDraws(), rapid.Int64Range(0, mix.Len).Draw(t, "cut"), mix.order()
		mix.List(draws, 0, cut)
		mix.List(draws, cut, mix.Len)
		for i, row := range draws.Rows {
			if want := order(int64(i)); int64(row) != want {
				t.Fatalf("draw %d is row %d, not %d", i, row, want)
			}
		}
		fast, plain := e.globalBatches(source), e.anyBatches()
		for step := range e.Steps() {
			for shard := range e.Shards {
				if got, want := slices.Collect(fast(step, shard)), slices.Collect(plain(step, shard)); !slices.Equal(got, want) {
					t.Fatalf("step %d of shard %d is %v, not %v", step, shard, got, want)
				}
			}
		}
	})
}
