package order

import (
	"context"
	"slices"
	"sort"
	"sync"

	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// poolDraws is the most draws in a pool of a tile. It decides orders, so it must never change.
const poolDraws = 1 << 18

// TileRows is what has been read of a tile's rows, which are numbered from 0 in stored order.
type TileRows struct {
	Chosen   Rows
	Ends     []int64  // for each chosen row, the draws up to its last; nil if each is drawn once
	Grouping Grouping // its Size is 0 if there are no groups
	Bytes    int64    // the memory that all this takes
}

// Tile is a tile's draws, divided into pools. An item is a group, or a draw if there are no groups. Which rows make
// the items of a pool depends on the seed, but their number does not.
type Tile struct {
	Items   int64
	Largest int // at least the rows of any item

	TileRows
	index tileIndex
	pools division
	items []int64 // of each pool
}

// NewTile counts the items of a tile, on all cores.
func (t *Tiling) NewTile(ctx context.Context, index int, rows TileRows, reserve func(bytes int64) error) (*Tile, error) {
	tile := &Tile{TileRows: rows, Largest: 1, index: t.index(index)}
	draws, g := rows.Chosen.Len, rows.Grouping
	if len(rows.Ends) > 0 {
		draws = rows.Ends[len(rows.Ends)-1]
	}
	pools := ceilDiv(draws, poolDraws)
	// Small pools keep the repeats of a row apart, and keep unshuffled rows near their places.
	if g.Size > 0 && g.Rule != Cut && (rows.Ends != nil || t.tiles.consecutive) {
		pools = max(pools, tile.tokens()/(poolGroups*g.Size))
	}
	if err := reserve(8*pools + tile.index.footprint()); err != nil {
		return nil, err
	}
	tile.pools, tile.items = division{draws, pools, t.tiles.consecutive}, make([]int64, pools)
	return tile, tile.countItems(ctx)
}

func (t *Tile) tokens() (tokens int64) {
	var rows, costs [512]uint32
	var before int64
	for first := int64(0); first < t.Chosen.Len; first += int64(len(rows)) {
		n := min(int64(len(rows)), t.Chosen.Len-first)
		for i := range n {
			rows[i] = uint32(t.Chosen.At(first + i))
		}
		t.Grouping.Costs(rows[:n], costs[:n])
		for i, cost := range costs[:n] {
			end := before + 1
			if t.Ends != nil {
				end = t.Ends[first+int64(i)]
			}
			tokens, before = tokens+(end-before)*int64(cost), end
		}
	}
	return tokens
}

func (t *Tile) countItems(ctx context.Context) error {
	if t.Grouping.Size == 0 {
		for i := range t.items {
			t.items[i] = t.pools.size(int64(i))
		}
		t.Items = t.pools.n
		return nil
	}
	var mu sync.Mutex
	counters := sync.Pool{New: func() any { return newCounter(t.Grouping, ctx.Err) }}
	return parallel.Each(ctx, len(t.items), func(_ context.Context, i int) error {
		c := counters.Get().(*counter)
		defer counters.Put(c)
		c.rows = t.appendDraws(c.rows[:0], int64(i))
		groups, largest, err := c.count()
		mu.Lock()
		defer mu.Unlock()
		t.items[i], t.Items, t.Largest = groups, t.Items+groups, max(t.Largest, largest)
		return err
	})
}

// appendDraws appends the rows of a pool, in stored order.
func (t *Tile) appendDraws(rows []uint32, pool int64) []uint32 {
	n, first := t.pools.size(pool), len(rows)
	rows = slices.Grow(rows, int(n))[:first+int(n)]
	var chosen int64
	for i := range n {
		if draw := t.pools.at(pool, i); t.Ends == nil {
			chosen = draw
		} else {
			chosen += firstAbove(t.Ends[chosen:], draw)
		}
		rows[first+int(i)] = uint32(chosen)
	}
	if t.Chosen.list != nil {
		for i, chosen := range rows[first:] {
			rows[first+i] = uint32(t.Chosen.At(int64(chosen)))
		}
	}
	return rows
}

// firstAbove searches an ascending list. It is quickest if the result is near the start.
func firstAbove(list []int64, limit int64) int64 {
	from, to := 0, 1
	for to < len(list) && list[to-1] <= limit {
		from, to = to, 2*to
	}
	return int64(from + sort.Search(min(to, len(list))-from, func(i int) bool { return list[from+i] > limit }))
}

// Footprint returns the bytes that the tile takes.
func (t *Tile) Footprint() int64 { return t.Bytes + 8*int64(len(t.items)) + t.index.footprint() }

// PoolID names a pool of a tile, in one lap's order.
type PoolID struct {
	Index int64
	Key   uint64
}

// Pool is the items of a pool, in the order in which they are served.
type Pool struct {
	index  tileIndex
	rows   []uint32 // if there are no groups
	groups *Groups
}

// Arrange shuffles a pool's draws, and groups them.
func (t *Tile) Arrange(ctx context.Context, id PoolID, reserve func(bytes int64) error) (*Pool, error) {
	n := t.pools.size(id.Index)
	if err := reserve(8*n + n/8 + t.index.footprint()); err != nil {
		return nil, err
	}
	rows := t.appendDraws(nil, id.Index)
	if !t.pools.consecutive {
		rows = permuted(rows, derive(id.Key, 0))
	}
	g := t.Grouping
	if g.Size == 0 {
		return &Pool{index: t.index, rows: rows}, nil
	}
	g.OnePool, g.Reserve, g.Err = true, reserve, ctx.Err
	groups, err := g.Group(Draws{rows, NewBitset(n)}, 0)
	if err != nil {
		return nil, err
	}
	groups.key = derive(id.Key, 1)
	return &Pool{index: t.index, groups: groups}, nil
}

func permuted(rows []uint32, key uint64) []uint32 {
	p, out := newPermutation(int64(len(rows)), key), make([]uint32, 0, len(rows))
	var indexes [chunk]int64
	for len(out) < len(rows) {
		some := indexes[:min(chunk, len(rows)-len(out))]
		for i := range some {
			some[i] = int64(len(out) + i)
		}
		p.all(some)
		for _, index := range some {
			out = append(out, rows[index])
		}
	}
	return out
}

// at returns an item's rows in the tile, and how many tokens of the first belong to earlier groups.
func (p *Pool) at(item int64) (rows []uint32, skip int) {
	if p.groups == nil {
		return p.rows[item : item+1], 0
	}
	return p.groups.at(item)
}

// Footprint returns the bytes that the pool takes.
func (p *Pool) Footprint() int64 {
	if p.groups == nil {
		return p.index.footprint() + 4*int64(cap(p.rows))
	}
	return p.index.footprint() + p.groups.Footprint()
}
