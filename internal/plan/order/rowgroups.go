package order

import (
	"iter"
)

// rowGroupsOf takes the stored size of each row group, and returns a table of the groups that have chosen
// rows. If sizes is empty, the groups are the blocks.
func rowGroupsOf(rows Rows, sizes []int64, blocks *ChosenBlocks) *Blocks {
	if sizes == nil || rows.Len == 0 {
		return nil
	} else if len(sizes) == 0 {
		return blocks.Blocks
	}
	return NewBlocks(func(yield func(Block) bool) {
		var end, from int64
		for _, size := range sizes {
			end += size
			to := rows.CountBelow(end)
			if to > from && !yield(Block{Rows: to - from}) {
				return
			}
			from = to
		}
	})
}

const markEvery = 8

// rowGroupLap serves shuffled row groups one after another, each with its rows in stored order.
type rowGroupLap struct {
	groups *Blocks
	order  permutation
	starts []int64 // the draw at which every markEvery-th group begins
}

func newRowGroupLap(groups *Blocks, seed, epoch uint64) *rowGroupLap {
	l := &rowGroupLap{groups: groups, order: globalPermutation(int64(groups.Len()), seed, epoch)}
	var start int64
	for i := range int64(groups.Len()) {
		if i%markEvery == 0 {
			l.starts = append(l.starts, start)
		}
		start += groups.At(int(l.order.at(i))).Rows
	}
	return l
}

// rowGroup is the rows [from, to) of a source, which a lap serves from its draw start on.
type rowGroup struct{ start, from, to int64 }

// from yields the groups, from the one that holds a draw on.
func (l *rowGroupLap) from(draw int64) iter.Seq[rowGroup] {
	return func(yield func(rowGroup) bool) {
		near := lastAtMost(l.starts, draw)
		for i, start := near*markEvery, l.starts[near]; i < l.groups.Len(); i++ {
			index := int(l.order.at(int64(i)))
			g := rowGroup{start, l.groups.FirstRow(index), l.groups.FirstRow(index + 1)}
			if start += g.to - g.from; start > draw && !yield(g) {
				return
			}
		}
	}
}

// rows caches the current group, so it is not safe for concurrent use.
func (l *rowGroupLap) rows() Order {
	var g rowGroup
	return func(draw int64) int64 {
		if draw < g.start || draw >= g.start+g.to-g.from {
			for g = range l.from(draw) {
				break
			}
		}
		return g.from + draw - g.start
	}
}

func (l *rowGroupLap) uses(blocks *Blocks, from int64) iter.Seq[BlockUse] {
	return func(yield func(BlockUse) bool) {
		for g := range l.from(from) {
			for u := range storedUses(blocks, g.from+max(from-g.start, 0)) {
				if u.From >= g.to {
					break
				} else if !yield(BlockUse{u.Block, g.start + max(u.From, g.from) - g.from, g.start + min(u.Until, g.to) - g.from}) {
					return
				}
			}
		}
	}
}
