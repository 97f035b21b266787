package order

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// The file is part of the format, and is what integration/model.py gives. If this fails, mend the code.
func TestGoldenLapsOfOrder2(t *testing.T) {
	var cases []struct {
		Blocks, Rows, Bytes int64 // the number of blocks, and the most that one has
		Window, Lanes       int64
		Digest              string
	}
	if err := json.Unmarshal(must(os.ReadFile("testdata/order2.json")), &cases); err != nil || len(cases) == 0 {
		t.Fatal(err)
	}
	for _, c := range cases {
		blocks := make([]Block, c.Blocks)
		for i := range blocks {
			blocks[i] = Block{1 + below(derive(1, int64(i)), c.Rows), 1 + below(derive(2, int64(i)), c.Bytes)}
		}
		lanes := CountLanes([]*Blocks{allOf(blocks...).Blocks}, c.Window, 1, false)
		s, sum := sourceOf(blocks, Shuffle{Window: c.Window, Lanes: lanes, Seed: 42, Epoch: 3}), sha256.New()
		for _, row := range sequence(s.order(), s.Len) {
			_, _ = fmt.Fprintln(sum, row)
		}
		if got := fmt.Sprintf("%x", sum.Sum(nil)); lanes != c.Lanes || got != c.Digest {
			t.Errorf("%v has %d lanes and the digest %s", c, lanes, got)
		}
	}
}

func TestEachLapOfOrder2IsAPermutation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		blocks := make([]Block, rapid.IntRange(1, 200).Draw(t, "blocks"))
		for i := range blocks {
			blocks[i] = Block{Rows: rapid.Int64Range(1, 20).Draw(t, "rows"), Bytes: rapid.Int64Range(0, 1000).Draw(t, "bytes")}
		}
		s := sourceOf(blocks, Shuffle{Window: rapid.Int64Range(0, 30000).Draw(t, "window"), Lanes: rapid.Int64Range(1, 40).Draw(t, "lanes"), Seed: rapid.Uint64().Draw(t, "seed")})
		for lap := range slices.Chunk(sequence(s.order(), 3*s.Len), int(s.Len)) {
			if !isPermutation(lap) {
				t.Fatal(lap)
			}
		}
	})
}

func TestOrder2NeedsAboutAWindowOfBlocksAtOnce(t *testing.T) {
	const count, window = 4000, 200_000
	for name, block := range map[string]func(random int64) Block{
		"equal":       func(int64) Block { return Block{50, 1000} },
		"any size":    func(random int64) Block { return Block{1 + random/20, 1 + random} },
		"mostly tiny": func(random int64) Block { return []Block{{1, 20}, {50, 1000}}[random/800] },
	} {
		var blocks []Block
		for i := range int64(count) {
			blocks = append(blocks, block(below(derive(0, i), 1000)))
		}
		table := allOf(blocks...).Blocks
		s := sourceOf(blocks, Shuffle{Window: window, Lanes: CountLanes([]*Blocks{table}, window, 1, false)})
		read := make([]int64, count)
		var open, most int64
		for _, row := range sequence(s.order(), s.Len) {
			i, _ := table.Find(row)
			if read[i]++; read[i] == 1 {
				open += blocks[i].Bytes
			}
			if most = max(most, open); read[i] == blocks[i].Rows {
				open -= blocks[i].Bytes
			}
		}
		// A block that two lanes share counts here for the whole epoch, though it is fetched twice.
		if most < window/2 || most > window*5/4+1000*s.Lanes() {
			t.Errorf("%s: %d bytes were in use at once, in %d lanes", name, most, s.Lanes())
		}
	}
}

// BenchmarkFirstBatch measures an epoch's first batch of 100 TB, which lays the tape, and then one row.
func BenchmarkFirstBatch(b *testing.B) {
	const window = 4 << 30
	blocks := NewBlocks(func(yield func(Block) bool) {
		for i := int64(0); i < 12_500_000 && yield(Block{8000 + below(derive(0, i), 100), 8<<20 + below(derive(1, i), 1000)}); {
			i++
		}
	})
	for name, lanes := range map[string]int64{"order 1": 0, "order 2": CountLanes([]*Blocks{blocks}, window, 1, false)} {
		start := func(epoch int) *Cursor {
			s := NewSource(0, 0, Rows{Len: blocks.Rows()}, &ChosenBlocks{Blocks: blocks}, Shuffle{Window: window, Lanes: lanes, Epoch: uint64(epoch)})
			mix := NewMix([]*Source{s}, []int64{0}, []int64{MaxShare}, s.Len)
			return newEpoch(Schedule{Shards: 7, BatchSize: 512, Lanes: lanes, Replicas: 4}, []Phase{{Mix: mix}}, false).NewCursor()
		}
		b.Run(name+"/epoch", func(b *testing.B) {
			for epoch := range b.N {
				c := start(epoch)
				for shard := range int64(4) {
					must(c.AppendRows(b.Context(), nil, 0, shard))
				}
			}
		})
		b.Run(name+"/row", func(b *testing.B) {
			c := start(0)
			rows := must(c.AppendRows(b.Context(), nil, 0, 0))
			b.ResetTimer()
			for step := range int64(b.N) / 512 {
				rows = must(c.AppendRows(b.Context(), rows[:0], step, 0))
			}
		})
	}
}
