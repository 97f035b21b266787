package order

import (
	"context"
	"iter"
	"sort"
	"sync"
)

// tileKey derives the key of a lap over tiles.
const tileKey = -7

// NoLane is the lane of a pool that is needed only for a moment.
const NoLane = -1

// Tiles is a dataset's tiles, and the means to read them.
type Tiles struct {
	*Tiling
	Draws, Items []int64 // of each tile
	Largest      int     // at least the rows of any item
	Grouped      bool

	// Load reads a tile, and arranges the pool that choose picks. It keeps that in memory until the lane needs another.
	Load func(ctx context.Context, lane int64, tile int, choose func(*Tile) PoolID) (*Pool, error)
}

// tiledSource puts the items of tiles in order. It is safe for concurrent use.
type tiledSource struct {
	*Tiles
	items, draws int64 // in a lap
	key          func(lap int64) uint64
	keepsTiles   bool // each lane has the same tiles in every lap, so that a replica fetches them once

	mu      sync.Mutex
	tape    *tileTape  // of the latest lap
	current []tileSpan // the latest of each lane
}

// NewTiledSource returns the index-th source of an epoch. Its Len counts items, and not rows.
func NewTiledSource(index int, first int64, tiles *Tiles, s Shuffle) *Source {
	t := &tiledSource{Tiles: tiles, current: make([]tileSpan, tiles.lanes), keepsTiles: s.Window == 0 && tiles.lanes > 1}
	for i, items := range tiles.Items {
		t.items, t.draws = t.items+items, t.draws+tiles.Draws[i]
	}
	source := &Source{Rows: Rows{Len: t.items}, First: first, shuffle: s, index: int64(index), tiles: t}
	t.key = func(lap int64) uint64 { return derive(orderKey(t.items, source.seed(lap), s.Epoch), tileKey) }
	return source
}

func (s *Source) isTiled() bool { return s.tiles != nil }

// TileBytes returns the mean size of the shuffled tiles that all lanes read at once, or 0 if there are none. Large
// groups can make that more than the shuffle window.
func (s *Source) TileBytes() int64 {
	if !s.isTiled() || s.shuffle.Off || s.Len == 0 {
		return 0
	}
	return min(s.tiles.Bytes/s.tiles.tiles.k*s.tiles.lanes, s.tiles.Bytes)
}

// tileTape is the tiles of one lap, end to end. It is cut into lanes, which take turns.
type tileTape struct {
	lap    int64
	key    uint64
	tiles  []int32
	starts []int64 // the items before each, and then of all
	lanes  []int64 // where each begins
}

// shuffled returns the place of each of n things, which is their own if the tiles are in stored order.
func (t *tiledSource) shuffled(n int64, key uint64) Order {
	if t.tiles.consecutive {
		return storedOrder
	}
	p := newPermutation(n, key)
	return p.at
}

func (t *tiledSource) tapeOf(lap int64) *tileTape {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tape != nil && t.tape.lap == lap {
		return t.tape
	}
	t.tape = &tileTape{lap, t.key(lap), make([]int32, t.Len()), make([]int64, t.Len()+1), make([]int64, t.lanes)}
	// A lap numbers the lanes from its own first draw, and they lie on the tape as the epoch numbers them.
	var start int64
	for i := range t.lanes {
		lane := (i + t.lanes - lap*t.items%t.lanes) % t.lanes
		t.tape.lanes[lane], start = start, start+inLane(t.items, lane, t.lanes)
	}
	key := t.tape.key
	if t.keepsTiles {
		key = t.key(0)
	}
	at := t.shuffled(int64(t.Len()), derive(key, 0))
	for i := range t.tape.tiles {
		tile := at(int64(i))
		t.tape.tiles[i], t.tape.starts[i+1] = int32(tile), t.tape.starts[i]+t.Items[tile]
	}
	return t.tape
}

// find returns the index on the tape of the tile that holds a place.
func (t *tileTape) find(place int64) int {
	return sort.Search(len(t.tiles), func(i int) bool { return t.starts[i+1] > place })
}

// tileSpan is the places of a lane that one pool holds. They may reach beyond the lane's ends.
type tileSpan struct {
	lap, from, to int64
	drawsBefore   int64 // in the tile's earlier pools
	pool          *Pool
}

func (s *tileSpan) holds(lap, place int64) bool {
	return s.lap == lap && s.from <= place && place < s.to
}

// loadSpan keeps the pool in memory for the lane keeper, which may be NoLane.
func (t *tiledSource) loadSpan(ctx context.Context, keeper, lap, lane, place int64) (s tileSpan, err error) {
	tape := t.tapeOf(lap)
	i := tape.find(tape.lanes[lane] + place)
	key := derive(tape.key, int64(tape.tiles[i])+1)
	pool, err := t.Load(ctx, keeper, int(tape.tiles[i]), func(tile *Tile) PoolID {
		s = tileSpan{lap: lap, from: tape.starts[i] - tape.lanes[lane]}
		at := t.shuffled(tile.pools.k, derive(key, 0))
		for j := int64(0); ; j++ {
			pool := at(j)
			if s.to = s.from + tile.items[pool]; place < s.to {
				return PoolID{pool, derive(key, pool+1)}
			}
			s.from, s.drawsBefore = s.to, s.drawsBefore+tile.pools.size(pool)
		}
	})
	s.pool = pool
	return s, err
}

// span returns the span of a place. The cursors of a stream share it, also those that last for only one batch.
func (t *tiledSource) span(ctx context.Context, lap, lane, place int64) (s tileSpan, err error) {
	t.mu.Lock()
	s = t.current[lane]
	t.mu.Unlock()
	if s.holds(lap, place) {
		return s, nil
	} else if s, err = t.loadSpan(ctx, lane, lap, lane, place); err != nil {
		return tileSpan{}, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.current[lane] = s
	return s, nil
}

// appendItem appends the rows of one of a source's draws. spans is the caller's own, and has the latest of each lane.
func (s *Source) appendItem(ctx context.Context, rows []int64, draw int64, spans []tileSpan) (_ []int64, skip int, err error) {
	t := s.tiles
	lap, item := draw/t.items, draw%t.items
	lane, place := item%t.lanes, item/t.lanes
	span := &spans[lane]
	if !span.holds(lap, place) {
		if *span, err = t.span(ctx, lap, lane, place); err != nil {
			return nil, 0, err
		}
	}
	group, skip := span.pool.at(place - span.from)
	for _, row := range group {
		rows = append(rows, s.First+span.pool.index.stored(row))
	}
	return rows, skip, nil
}

// uses is Source.BlockUses.
func (t *tiledSource) uses(lap, lane, after int64) iter.Seq[BlockUse] {
	return func(yield func(BlockUse) bool) {
		tape := t.tapeOf(lap)
		start, length := tape.lanes[lane], inLane(t.items, lane, t.lanes)
		for place := inLane(after, lane, t.lanes); place < length; {
			i := tape.find(start + place)
			place = min(tape.starts[i+1]-start, length)
			use := BlockUse{From: max(tape.starts[i]-start, 0)*t.lanes + lane, Until: (place-1)*t.lanes + lane + 1}
			for use.Block = range t.Blocks(int(tape.tiles[i])) {
				if !yield(use) {
					return
				}
			}
		}
	}
}
