package order

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/flightsrv/flightsrv/protocol"
)

func TestLanesDealAStepsPositionsOnceWhateverTheShards(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		plain := Schedule{
			Len: rapid.Int64Range(1, 1500).Draw(t, "rows"), Shards: rapid.Int64Range(1, 20).Draw(t, "shards"), BatchSize: rapid.Int64Range(1, 30).Draw(t, "batch"),
			Remainder:  rapid.SampledFrom([]protocol.Remainder{protocol.Repeat, protocol.Drop, protocol.Mask, protocol.Exact, protocol.Spread}).Draw(t, "remainder"),
			Contiguous: rapid.SampledFrom([]StepSet{NoSteps, LastStep}).Draw(t, "contiguous"),
		}
		plain.Start = rapid.Int64Range(0, plain.Len).Draw(t, "start")
		s := plain
		s.Lanes, s.Replicas = rapid.Int64Range(1, 70).Draw(t, "lanes"), rapid.Int64Range(1, 9).Draw(t, "replicas")
		e := newEpoch(s, []Phase{{Mix: NewMix([]*Source{sourceOf([]Block{{Rows: s.Len}}, Shuffle{})}, []int64{0}, []int64{MaxShare}, s.Len)}}, false)
		for step := range e.Steps() {
			var dealt []int64
			for shard := range e.Shards {
				batch, reads := slices.Collect(e.positions(step, shard)), e.LanesOf(shard)
				rows, genuine := e.batchLen(step, shard)
				if int64(len(batch)) != rows || (rows > 0 && slices.Max(batch) >= s.Len) {
					t.Fatalf("step %d of shard %d is %v, and should have %d positions", step, shard, batch, rows)
				} else if e.stepLen(step) == e.stepRows() && slices.ContainsFunc(batch, func(p int64) bool { return !reads[p%s.Lanes] }) {
					t.Fatalf("step %d of shard %d is %v, beyond its lanes %v", step, shard, batch, reads)
				}
				dealt = append(dealt, batch[:genuine]...)
			}
			want := sequence(func(i int64) int64 { return e.stepStart(step) + i }, e.stepLen(step))
			if slices.Sort(dealt); !slices.Equal(dealt, want) {
				t.Fatalf("step %d has %v, want %v", step, dealt, want)
			}
		}
	})
}

// With the blocks that two lanes share, at most an eighth, a third more makes 1.5 times the dataset.
func TestGroupsReadAtMostAThirdMoreThanTheLanes(t *testing.T) {
	for _, lanes := range []int64{1, 2, 3, 4, 5, 6, 8, 9, 10, 12, 15, 16, 17, 20, 24, 25, 28, 32, 37, 48, 64, 96} {
		for _, replicas := range []int64{2, 3, 4, 5, 6, 7, 8, 12, 16, 24} {
			for shards := int64(1); shards <= min(2*lanes+3, 70); shards++ {
				for _, batch := range []int64{1, 2, 3, 8, 13, 256} {
					s, read := Schedule{Shards: shards, BatchSize: batch, Lanes: lanes, Replicas: replicas}, int64(0)
					if groups := s.ShardGroups(); groups == replicas { // fewer are tried with fewer replicas
						for group := range groups {
							read += int64(len(slices.DeleteFunc(s.LanesOf(group), func(reads bool) bool { return !reads })))
						}
					}
					if 3*read > 4*lanes {
						t.Errorf("%d replicas read %d of %d lanes, for %d shards with batches of %d", replicas, read, lanes, shards, batch)
					}
				}
			}
		}
	}
}

// laneEpoch plans order 2 for sources of so many blocks, each of 1,000 bytes.
func laneEpoch(s Schedule, windowBlocks, blockRows int64, blocks []int, weights []float64, isGrouped bool) *Epoch {
	var tables []*Blocks
	for _, n := range blocks {
		tables = append(tables, allOf(slices.Repeat([]Block{{blockRows, 1000}}, n)...).Blocks)
	}
	s.Lanes = CountLanes(tables, 1000*windowBlocks, s.Replicas, isGrouped)
	var sources []*Source
	var rows int64
	for i, table := range tables {
		shuffle := Shuffle{Lanes: s.Lanes, IsSmall: IsSmall(table, tables)}
		if table.Bytes() > 1000*windowBlocks {
			shuffle.Window = 1000 * windowBlocks
		}
		sources, rows = append(sources, NewSource(i, rows, Rows{Len: table.Rows()}, &ChosenBlocks{Blocks: table}, shuffle)), rows+table.Rows()
	}
	return newEpoch(s, []Phase{{Mix: NewMix(sources, make([]int64, len(sources)), Shares(weights), rows)}}, false)
}

func TestReplicasFetchAtMostOneAndAHalfDatasets(t *testing.T) {
	const blockRows = 100
	for _, c := range []struct {
		window    int64
		blocks    []int
		weights   []float64
		isGrouped bool
	}{
		{16, []int{160}, []float64{1}, false},
		{9, []int{72}, []float64{1}, false},
		{64, []int{256}, []float64{1}, true},
		{32, []int{300, 200, 30, 1}, []float64{4, 2, 2, 1}, false}, // the small ones are repeated
	} {
		total := 0
		for _, n := range c.blocks {
			total += n
		}
		for _, replicas := range []int64{3, 4, 8} {
			for _, shards := range []int64{5, 7, 9, 13} {
				for _, batch := range []int64{1, 16} {
					e := laneEpoch(Schedule{Shards: shards, BatchSize: batch, Replicas: replicas, Remainder: protocol.Mask}, c.window, blockRows, c.blocks, c.weights, c.isGrouped)
					fetched, cursor := NewBitset(replicas*int64(total)), e.NewCursor()
					var rows []int64
					for step := range e.Steps() {
						for shard := range shards {
							rows = must(cursor.AppendRows(t.Context(), rows[:0], step, shard))
							for _, row := range rows {
								fetched.Set(row/blockRows*replicas + shard%e.ShardGroups())
							}
						}
					}
					if n := fetched.count(); 2*n > 3*int64(total) {
						t.Errorf("%v: %d replicas fetch %d blocks, for %d shards with batches of %d", c, replicas, n, shards, batch)
					}
				}
			}
		}
	}
}

// The data is 1,000 sorted classes in 4,096 blocks, and the window an eighth of it. A full shuffle gives 226.
func TestABatchHasAsManyClassesOnAnyShards(t *testing.T) {
	const blocks, blockRows, classes, steps = 4096, 1000, 1000, 30
	for _, c := range []struct {
		replicas, shards int64
		least            float64
	}{
		{1, 1, 190}, {1, 7, 190}, {1, 8, 190}, {1, 16, 190}, {1, 100, 190},
		{2, 7, 140}, {2, 16, 150}, {4, 7, 65}, {4, 16, 105}, {8, 16, 55}, // a replica has its shards' part of the window
	} {
		e := laneEpoch(Schedule{Shards: c.shards, BatchSize: 256, Replicas: c.replicas}, blocks/8, blockRows, []int{blocks}, []float64{1}, false)
		cursor := e.NewCursor()
		for shard := range c.shards {
			var seen int64
			for i := range int64(steps) {
				inBatch := NewBitset(classes)
				for _, row := range must(cursor.AppendRows(t.Context(), nil, i*e.Steps()/steps, shard)) {
					inBatch.Set(row * classes / (blocks * blockRows))
				}
				seen += inBatch.count()
			}
			if mean := float64(seen) / steps; mean < c.least {
				t.Errorf("with %d replicas, a batch of shard %d of %d has %.0f classes", c.replicas, shard, c.shards, mean)
			}
		}
	}
}
