package order

import (
	"iter"
	"sort"
)

// poolGroups is roughly the number of groups in a pool. More would need less padding, but would mix rows
// from farther apart.
const poolGroups = 256

// Rule is a way to make groups.
type Rule uint8

// The rules.
const (
	TokenBudget Rule = iota // rows of similar length, whose count times the longest is at most Size
	Pack                    // whole rows whose lengths add up to at most Size
	Cut                     // the next Size tokens, across the ends of rows
)

// Grouping says how rows are put into groups: whole batches, or packed rows.
type Grouping struct {
	Rule    Rule
	Size    int64
	Costs   func(rows, into []uint32) // each at least 1; and at most Size, except under Cut
	Columns Columns                   // needed only if there are several
	OnePool bool                      // one pool for each lap, so that the shuffle does not change the number of groups
	Shuffle Shuffle

	Reserve func(bytes int64) error // called before large allocations
	Err     func() error            // a context's Err
}

// Groups is a sequence of groups of rows.
type Groups struct {
	largest int      // the most rows in a group
	rows    []uint32 // group after group
	starts  []uint32 // of each group in rows, and then the end
	skips   []uint32 // under Cut: for each start, the tokens of that row that are in earlier groups
	pools   []uint32 // otherwise: the first group of each pool, and then the end
	key     uint64   // shuffles the groups of each pool
	stored  bool     // the groups are not shuffled
}

// costs yields each row's index and cost, until Err is set. It looks up many costs at a time, so that
// their cache misses overlap.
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

// Group puts draws into groups, and reuses their memory. offset is the epoch's number of earlier draws.
func (g Grouping) Group(draws Draws, offset int64) (*Groups, error) {
	groups := &Groups{rows: draws.Rows, stored: g.Shuffle.Off}
	if g.Rule == Cut {
		return groups, g.cut(groups)
	}
	groups.key = derive(orderKey(offset, g.Shuffle.Seed, g.Shuffle.Epoch), groupKey)
	groups.starts, groups.pools = []uint32{0}, []uint32{0}
	p := pool{Grouping: g, groups: groups}
	// A pool ends when a source starts a new lap. Otherwise sorting would put a row beside its own repeat.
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

// at returns a group's rows, and how many tokens of the first belong to earlier groups.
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

// interleave shuffles n groups that are sorted by length, so that any range has a fair share of long and short
// ones. Each pair of positions takes one group from each half, and the halves are ordered in the same way.
func interleave(position, n int64, key uint64) (group int64) {
	for n > 1 {
		pair, half := position/2, (n+1)/2
		var upper int64 // 1 for the second half; a branch on it would be mispredicted half the time
		if pair < n/2 {
			upper = (position ^ int64(derive(key, pair+2))) & 1
		}
		group, n, key, position = group+upper*half, half-upper*(n&1), derive(key, upper), pair
	}
	return group
}

func (g *Groups) poolOf(position int64) int {
	return sort.Search(len(g.pools), func(i int) bool { return int64(g.pools[i]) > position }) - 1
}

// drawsBefore returns how many draws decide the groups before a position. Grouping only those draws
// gives the same groups.
func (g *Groups) drawsBefore(position int64) int64 {
	if g.skips != nil {
		return int64(g.starts[position]) + int64(min(g.skips[position], 1))
	}
	return int64(g.starts[g.pools[g.poolOf(position-1)+1]])
}

// drawsDone returns how many draws are not needed from a position on.
func (g *Groups) drawsDone(position int64) int64 {
	if g.skips != nil {
		return int64(g.starts[position])
	}
	return int64(g.starts[g.pools[g.poolOf(position)]])
}
