package order

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	_ "github.com/flightsrv/flightsrv/internal/seeded"
	"github.com/flightsrv/flightsrv/protocol"
)

func sequence(order Order, n int64) []int64 {
	rows := make([]int64, n)
	for p := range rows {
		rows[p] = order(int64(p))
	}
	return rows
}

func allOf(blocks ...Block) *ChosenBlocks {
	return &ChosenBlocks{Blocks: NewBlocks(slices.Values(blocks))}
}

func sourceOf(blocks []Block, s Shuffle) *Source {
	all := allOf(blocks...)
	return NewSource(0, 0, Rows{Len: all.Rows()}, all, s)
}

func windowedOrder(blocks []Block, windowBytes int64, seed, epoch uint64) Order {
	return sourceOf(blocks, Shuffle{Window: windowBytes, Seed: seed, Epoch: epoch}).order()
}

func isPermutation(rows []int64) bool {
	return slices.Equal(slices.Sorted(slices.Values(rows)), sequence(storedOrder, int64(len(rows))))
}

// The golden file is part of the format. If this fails, mend the code.
func TestGoldenOrders(t *testing.T) {
	var got strings.Builder
	for _, rows := range []int64{1, 2, 10, 256, 257, 1797, 1 << 40} {
		fmt.Fprintln(&got, "global", rows, sequence(globalOrder(rows, 42, 3), min(rows, 10)))
	}
	var blocks []Block
	for i := range int64(40) {
		blocks = append(blocks, Block{Rows: 50 + i, Bytes: 900 + 7*i})
	}
	for _, window := range []int64{100, 1500, 5000, 35000} {
		rows := sequence(windowedOrder(blocks, window, 42, 3), 2780)
		fmt.Fprintln(&got, "window", window, rows[:18], rows[1400:1404], rows[2776:])
	}
	if want, err := os.ReadFile("testdata/orders.golden"); got.String() != string(want) {
		t.Errorf("the orders have changed (%v):\n%s", err, got.String())
	}
}

// A ticket that is written by hand leaves the window to its default.
func TestTheDefaultWindowIsPartOfTheFormat(t *testing.T) {
	for bytes, want := range map[int64]int64{0: 16 << 30, 16 << 30: 16 << 30, 16<<30 + 1: 4 << 30} {
		if got := DefaultWindow(bytes); got != want {
			t.Errorf("%d bytes get a window of %d, not %d", bytes, got, want)
		}
	}
}

func TestGlobalIsAPermutationAroundPowersOfTwo(t *testing.T) {
	for k := range 15 {
		for rows := int64(1)<<k - 1; rows <= 1<<k+1; rows++ {
			if !isPermutation(sequence(globalOrder(rows, 1, 2), rows)) {
				t.Errorf("%d rows are not permuted", rows)
			}
		}
	}
}

func chiSquare(counts []int, draws int) (sum float64) {
	expected := float64(draws) / float64(len(counts))
	for _, n := range counts {
		sum += (float64(n) - expected) * (float64(n) - expected) / expected
	}
	return sum
}

func TestEveryOrderOfFourRowsIsEquallyLikely(t *testing.T) {
	const draws = 12000
	seen := make(map[[4]int64]int)
	for e := range uint64(draws) {
		seen[[4]int64(sequence(globalOrder(4, 0, e), 4))]++
	}
	var counts []int
	for _, n := range seen {
		counts = append(counts, n)
	}
	if x := chiSquare(counts, draws); len(counts) != 24 || x > 49.7 { // 23 degrees of freedom, p = 0.001
		t.Errorf("%d orders, with a chi-square of %.1f", len(counts), x)
	}
}

func TestARowSaysNothingOfTheNext(t *testing.T) {
	const rows, bins = 100_000, 10
	order := sequence(globalOrder(rows, 0, 0), rows)
	high, low := make([]int, bins*bins), make([]int, bins*bins)
	for p := 0; p < rows; p += 2 {
		high[order[p]*bins/rows*bins+order[p+1]*bins/rows]++
		low[order[p]%bins*bins+order[p+1]%bins]++
	}
	if x := max(chiSquare(high, rows/2), chiSquare(low, rows/2)); x > 148 { // 99 degrees of freedom, p = 0.001
		t.Errorf("neighbours have a chi-square of %.1f", x)
	}
}

func TestWindowedIsAPermutation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var rows int64
		blocks := make([]Block, rapid.IntRange(1, 50).Draw(t, "blocks"))
		for i := range blocks {
			blocks[i] = Block{Rows: rapid.Int64Range(1, 40).Draw(t, "rows"), Bytes: rapid.Int64Range(1, 1000).Draw(t, "bytes")}
			rows += blocks[i].Rows
		}
		order := windowedOrder(blocks, rapid.Int64Range(1, 30000).Draw(t, "window"), rapid.Uint64().Draw(t, "seed"), 0)
		if got := sequence(order, rows); !isPermutation(got) {
			t.Fatal(got)
		}
	})
}

func TestWindowedNeedsOnlyAWindowOfBlocksAtOnce(t *testing.T) {
	const count, blockRows, inWindow = 320, 100, 32
	blocks := slices.Repeat([]Block{{Rows: blockRows, Bytes: 1000}}, count)
	left, open, most := slices.Repeat([]int{blockRows}, count), 0, 0
	for _, row := range sequence(windowedOrder(blocks, inWindow*1000, 0, 0), count*blockRows) {
		if left[row/blockRows] == blockRows {
			open++
		}
		most = max(most, open)
		if left[row/blockRows]--; left[row/blockRows] == 0 {
			open--
		}
	}
	if most != inWindow {
		t.Errorf("%d blocks were in use at once, want %d", most, inWindow)
	}
}

func TestResumingOnAnyShardsDealsEachRowOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows := rapid.Int64Range(0, 300).Draw(t, "rows")
		order := globalOrder(rows, rapid.Uint64().Draw(t, "seed"), 0)
		var dealt []int64
		var dropped int64
		for start := int64(0); start < rows; {
			s := Schedule{
				Len: rows, Start: start,
				Shards: rapid.Int64Range(1, 9).Draw(t, "shards"), BatchSize: rapid.Int64Range(1, 12).Draw(t, "batch"),
				Remainder: rapid.SampledFrom([]protocol.Remainder{protocol.Repeat, protocol.Drop, protocol.Mask, protocol.Exact}).Draw(t, "remainder"),
			}
			steps := min(s.Steps(), rapid.Int64Range(1, 20).Draw(t, "steps"))
			for step := range steps {
				dealt = append(dealt, genuineRows(t, s, order, step)...)
			}
			if start = rows; steps > 0 {
				start = s.After(steps - 1)
			}
			if s.Remainder == protocol.Drop && start == rows {
				dropped = (rows - s.Start) % (s.Shards * s.BatchSize)
			}
		}
		if want := sequence(order, rows-dropped); !slices.Equal(dealt, want) {
			t.Fatalf("dealt %v, want %v", dealt, want)
		}
	})
}

// genuineRows returns a step's rows in the epoch's order, after checking its filler.
func genuineRows(t *rapid.T, s Schedule, order Order, step int64) (rows []int64) {
	batches := make([][]int64, s.Shards)
	var filler int64
	for shard := range s.Shards {
		var batch []int64
		for position := range s.positions(step, shard) {
			batch = append(batch, order(position))
		}
		_, genuine := s.batchLen(step, shard)
		batches[shard], filler = batch[:genuine], filler+int64(len(batch))-genuine
		mayBeShort := step == s.Steps()-1 && (s.Remainder == protocol.Repeat || s.Remainder == protocol.Exact)
		if int64(len(batch)) != s.BatchSize && !mayBeShort {
			t.Fatalf("step %d of shard %d has %d rows", step, shard, len(batch))
		}
	}
	if limit := map[protocol.Remainder]int64{protocol.Repeat: s.Shards - 1, protocol.Mask: s.Shards*s.BatchSize - 1}; filler > limit[s.Remainder] {
		t.Fatalf("step %d has %d rows of filler", step, filler)
	}
	for i := range int(s.BatchSize) {
		for _, batch := range batches {
			if i < len(batch) {
				rows = append(rows, batch[i])
			}
		}
	}
	return rows
}

func TestVisitsSayJustWhenABlockIsNeeded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var blocks []Block
		var blockOf []int
		for i, rows := range rapid.SliceOfN(rapid.Int64Range(1, 30), 1, 40).Draw(t, "rows") {
			blocks, blockOf = append(blocks, Block{Rows: rows, Bytes: 10 * rows}), append(blockOf, slices.Repeat([]int{i}, int(rows))...)
		}
		s := sourceOf(blocks, Shuffle{Window: rapid.Int64Range(1, 8000).Draw(t, "window"), Lanes: rapid.Int64Range(0, 9).Draw(t, "lanes"), Seed: 1})
		order, lap, count := s.order(), rapid.Int64Range(0, 2).Draw(t, "lap"), 0
		for lane := range s.Lanes() {
			visits, used := slices.Collect(s.BlockUses(lap, lane, 0)), make(map[BlockUse]bool)
			for p := lane; p < s.Len; p += s.Lanes() {
				i := slices.IndexFunc(visits, func(v BlockUse) bool { return v.Block == blockOf[order(lap*s.Len+p)] && v.From <= p && p < v.Until })
				if i < 0 {
					t.Fatalf("no visit has position %d", p)
				}
				used[visits[i]] = true
				later := slices.DeleteFunc(slices.Clone(visits), func(v BlockUse) bool { return v.Until <= p })
				if got := slices.Collect(s.BlockUses(lap, lane, p)); !slices.Equal(got, later) {
					t.Fatalf("the visits from position %d on are %v, not %v", p, got, later)
				}
			}
			if count += len(visits); len(used) != len(visits) {
				t.Fatalf("lane %d has %d visits, of which %d are used", lane, len(visits), len(used))
			}
		}
		if count >= len(blocks)+int(s.Lanes()) {
			t.Fatalf("%d blocks in %d lanes have %d visits", len(blocks), s.Lanes(), count)
		}
	})
}
