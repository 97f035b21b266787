package order

import (
	"context"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/flightsrv/flightsrv/protocol"
)

func unlimited(int64) error { return nil }

func TestACountIsThatOfTheGroups(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := Grouping{Rule: Rule(rapid.Uint8Range(0, uint8(Cut)).Draw(t, "rule")), Size: rapid.Int64Range(1, 40).Draw(t, "size")}
		longest := uint32(g.Size)
		if g.Rule == Cut {
			longest *= 3
		}
		kinds := rapid.SliceOfN(rapid.Uint32Range(1, longest), 1, 12).Draw(t, "kinds")
		costs := rapid.SliceOfN(rapid.SampledFrom(kinds), 1, 300).Draw(t, "costs")
		g.Costs = func(rows, into []uint32) { copy(into, rows) }
		c := newCounter(g, t.Context().Err)
		c.rows = slices.Clone(costs)
		count, largest, err := c.count()
		made := must(c.Group(Draws{costs, NewBitset(int64(len(costs)))}, 0))
		if err != nil || count != made.Len() || largest < made.largest || (g.Rule != Cut && largest != made.largest) {
			t.Fatalf("counted %d groups of up to %d rows, and made %d of up to %d: %v", count, largest, made.Len(), made.largest, err)
		}
	})
}

// budgetTiles returns tiles whose rows cost from 1 to 7 tokens, by their places in the tile. If the tiles are
// alike, only the first is counted.
func budgetTiles(blocks []Block, s Shuffle, areAlike bool) *Tiles {
	tiling := NewTiling(NewBlocks(slices.Values(blocks)), Rows{Len: int64(len(blocks))}, s, -1)
	g := Grouping{Rule: TokenBudget, Size: 20, Shuffle: s, Costs: func(rows, into []uint32) {
		for i, row := range rows {
			into[i] = 1 + row%7
		}
	}}
	read := func(i int) *Tile {
		return must(tiling.NewTile(context.Background(), i, TileRows{Chosen: Rows{Len: tiling.index(i).blocks.Rows()}, Grouping: g}, unlimited))
	}
	tiles, tile := &Tiles{Tiling: tiling, Grouped: true}, read(0)
	for i := range tiling.Len() {
		if !areAlike {
			tile = read(i)
		}
		tiles.Draws, tiles.Items, tiles.Largest = append(tiles.Draws, tile.Chosen.Len), append(tiles.Items, tile.Items), max(tiles.Largest, tile.Largest)
	}
	tiles.Load = func(ctx context.Context, _ int64, i int, choose func(*Tile) PoolID) (*Pool, error) {
		tile := read(i)
		return tile.Arrange(ctx, choose(tile), unlimited)
	}
	return tiles
}

func TestALapOfTilesHasEachRowOnceInBlocksThatItNames(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var blocks []Block
		for _, rows := range rapid.SliceOfN(rapid.Int64Range(1, 30), 1, 40).Draw(t, "blocks") {
			blocks = append(blocks, Block{rows, rows})
		}
		s := Shuffle{Window: rapid.Int64Range(0, 200).Draw(t, "window"), Lanes: rapid.Int64Range(1, 5).Draw(t, "lanes"), Seed: rapid.Uint64().Draw(t, "seed")}
		tiles, lap := budgetTiles(blocks, s, false), rapid.Int64Range(0, 3).Draw(t, "lap")
		source, spans := NewTiledSource(0, 0, tiles, s), make([]tileSpan, s.Lanes)
		var all []int64
		for item := range source.Len {
			if counted := must(source.tiles.rowsIn(t.Context(), lap*source.Len+item)); counted != lap*tiles.Rows+int64(len(all)) {
				t.Fatalf("%d rows are counted before item %d of lap %d, which has had %d of %d", counted, item, lap, len(all), tiles.Rows)
			}
			rows, _, err := source.appendItem(t.Context(), nil, lap*source.Len+item, spans)
			uses := slices.Collect(source.BlockUses(lap, item%s.Lanes, item))
			for _, row := range rows {
				block, _ := tiles.blocks.Find(row)
				if !slices.ContainsFunc(uses, func(u BlockUse) bool { return u.Block == block && u.From <= item && item < u.Until }) {
					t.Fatalf("item %d has a row of block %d, and the uses are %v", item, block, uses)
				}
			}
			all = append(all, must(rows, err)...)
		}
		if slices.Sort(all); !slices.Equal(all, sequence(storedOrder, tiles.Rows)) {
			t.Fatalf("the lap has the rows %v", all)
		}
	})
}

func TestTilesServeRowsBeyond32Bits(t *testing.T) {
	const blockRows, blockCount = 5000, 2_000_000
	s := Shuffle{Window: 40, Lanes: 1}
	source := NewTiledSource(0, 0, budgetTiles(slices.Repeat([]Block{{blockRows, 1}}, blockCount), s, true), s)
	mix := NewMix([]*Source{source}, []int64{0}, []int64{MaxShare}, source.Len)
	e := newEpoch(Schedule{Shards: 1, Remainder: protocol.Repeat, Lanes: 1, Replicas: 1}, []Phase{{Mix: mix}}, true)
	if served := must(e.Served(t.Context(), protocol.Batches{Stride: 1})); served != blockRows*blockCount {
		t.Fatalf("the epoch has %d rows", served)
	}
	var rows, want []int64
	for c, step := e.NewCursor(), e.Steps()-source.tiles.Items[0]; step < e.Steps(); step++ {
		rows = must(c.AppendRows(t.Context(), rows, step, 0))
	}
	tape := source.tiles.tapeOf(0)
	for block := range source.tiles.Blocks(int(tape.tiles[len(tape.tiles)-1])) {
		for i := range int64(blockRows) {
			want = append(want, int64(block)*blockRows+i)
		}
	}
	if slices.Sort(rows); !slices.Equal(rows, want) || slices.Max(rows) < 2*MaxRows {
		t.Fatalf("the last tile gave %d rows up to %d, want the %d of its blocks", len(rows), slices.Max(rows), len(want))
	}
}
