package order

import (
	"iter"
	"sort"
)

// poolGroups is about how many groups a pool makes. That is enough for little padding, and few
// enough that a pool's rows lie close together in the epoch.
const poolGroups = 256

// Rule is a way to make groups.
type Rule uint8

// The rules.
const (
	TokenBudget Rule = iota // rows of similar length, whose number times the longest is at most the size
	Pack                    // whole rows whose lengths add up to at most the size
	Cut                     // the next so many tokens, whichever rows they are in
)

// Grouping says how rows are put into groups: whole batches, or packed rows.
type Grouping struct {
	Rule    Rule
	Size    int64
	Costs   func(rows, into []uint32) // each at least 1; and at most Size, except under Cut
	OnePool bool                      // for each lap; it makes the number of groups depend on the costs alone, and not on their order
	Shuffle Shuffle

	Reserve func(bytes int64) error // is asked before much is allocated
	Err     func() error            // is asked often; once it has an error, it must keep to that
}

// Groups is a sequence of groups of rows.
type Groups struct {
	largest int      // the most rows in a group
	rows    []uint32 // group after group
	starts  []uint32 // of each group in rows, and then the end
	skips   []uint32 // under Cut, for each start: the tokens of that row that earlier groups hold
	pools   []uint32 // otherwise, the first group of each pool, and then the end
	key     uint64   // of the order of the groups in each pool
	stored  bool     // they keep the order in which they were made
}

// costs yields the index and the cost of each row. Each cost is a cache miss, and the processor
// overlaps those only in a short loop, so they are looked up some hundreds at a time. It ends early
// if the grouping is stopped.
func (g Grouping) costs(rows []uint32) iter.Seq2[int, int64] {
	return func(yield func(int, int64) bool) {
		var costs [512]uint32
		for first := 0; first < len(rows) && g.Err() == nil; first += len(costs) {
			n := min(len(costs), len(rows)-first)
			g.Costs(rows[first:][:n], costs[:n])
			for i, cost := range costs[:n] {
				if !yield(first+i, int64(cost)) {
					return
				}
			}
		}
	}
}

// Group puts the draws of an epoch, from the one at offset on, into groups. It takes over their list.
// Its errors are those of Reserve and Stopped.
func (g Grouping) Group(draws Draws, offset int64) (*Groups, error) {
	groups := &Groups{rows: draws.Rows, stored: g.Shuffle.Off}
	if g.Rule == Cut {
		return groups, g.cut(groups)
	}
	groups.key = derive(orderKey(offset, g.Shuffle.Seed, g.Shuffle.Epoch), groupKey)
	groups.starts, groups.pools = []uint32{0}, []uint32{0}
	p := pool{Grouping: g, groups: groups}
	// A pool ends with any source's lap. Sorting would put a row beside its repeat, and ahead of rows not yet given.
	for first, end := int64(0), int64(0); first < int64(len(draws.Rows)); {
		if first == end {
			end = draws.Laps.next(first+1, int64(len(draws.Rows)))
		}
		n, err := p.arrange(draws.Rows[first:end])
		if err == nil {
			groups.pools, err = grow(groups.pools, 1, 4, g.Reserve)
		}
		if err != nil {
			return nil, err
		}
		first, groups.pools = first+int64(n), append(groups.pools, uint32(groups.Len()))
	}
	return groups, nil
}

func (g Grouping) cut(groups *Groups) error {
	var tokens int64
	for _, cost := range g.costs(groups.rows) {
		tokens += cost
	}
	count := ceilDiv(tokens, g.Size)
	if err := g.Reserve(8 * count); err != nil {
		return err
	}
	groups.starts, groups.skips = make([]uint32, 0, count+1), make([]uint32, 0, count+1)
	var next int64 // where the next group begins, counted from the row's first token
	for i, cost := range g.costs(groups.rows) {
		for ; next < cost; next += g.Size {
			groups.starts, groups.skips = append(groups.starts, uint32(i)), append(groups.skips, uint32(next))
		}
		next -= cost
	}
	if err := g.Err(); err != nil {
		return err
	}
	groups.starts, groups.skips = append(groups.starts, uint32(len(groups.rows))), append(groups.skips, 0)
	for i := range count {
		rows, _ := groups.at(i)
		groups.largest = max(groups.largest, len(rows))
	}
	return nil
}

// Len returns the number of groups.
func (g *Groups) Len() int64 { return int64(len(g.starts) - 1) }

// Footprint returns the bytes that the groups take.
func (g *Groups) Footprint() int64 {
	return 4 * int64(cap(g.rows)+cap(g.starts)+cap(g.skips)+cap(g.pools))
}

// at returns the rows of a group, and how many tokens of the first it leaves to earlier groups.
func (g *Groups) at(position int64) (rows []uint32, skip int) {
	if g.skips != nil {
		return g.rows[g.starts[position]:g.drawsBefore(position+1)], int(g.skips[position])
	}
	if !g.stored {
		index := g.poolOf(position)
		first, end := int64(g.pools[index]), int64(g.pools[index+1])
		position = first + interleave(position-first, end-first, derive(g.key, int64(index)))
	}
	return g.rows[g.starts[position]:g.starts[position+1]], 0
}

// interleave is a random permutation of n groups that are sorted by length, in which any stretch has long
// and short ones in proportion. So it also has the sources of a mix in proportion, if their lengths differ.
// Each pair of positions takes one group from each half, and the halves are ordered likewise.
func interleave(position, n int64, key uint64) (group int64) {
	for n > 1 {
		pair, half := position/2, (n+1)/2
		if pair < n/2 && uint64(position)&1 != derive(key, pair+2)&1 {
			group, n, key = group+half, n-half, derive(key, 1)
		} else {
			n, key = half, derive(key, 0)
		}
		position = pair
	}
	return group
}

func (g *Groups) poolOf(position int64) int {
	return sort.Search(len(g.pools), func(i int) bool { return int64(g.pools[i]) > position }) - 1
}

// drawsBefore returns the fewest draws that settle the groups before a position. Grouped on their own,
// those draws give the same groups there.
func (g *Groups) drawsBefore(position int64) int64 {
	if g.skips != nil {
		return int64(g.starts[position]) + int64(min(g.skips[position], 1))
	}
	return int64(g.starts[g.pools[g.poolOf(position-1)+1]])
}

// drawsDone returns the number of draws that no group from a position on needs.
func (g *Groups) drawsDone(position int64) int64 {
	if g.skips != nil {
		return int64(g.starts[position])
	}
	return int64(g.starts[g.pools[g.poolOf(position)]])
}
