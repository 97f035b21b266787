package gather

import "slices"

// blockSorter is a stable counting sort of picks by block, so that nearby reads happen together.
type blockSorter struct {
	ends []int // the next position for each block
}

// count starts a sort. The caller then calls position for each pick, in order.
func (b *blockSorter) count(picks []Pick, blocks int) {
	starts := slices.Grow(b.ends[:0], blocks+1)[:blocks+1]
	clear(starts)
	for _, pick := range picks {
		starts[pick.Block+1]++
	}
	for i := range blocks {
		starts[i+1] += starts[i]
	}
	b.ends = starts
}

func (b *blockSorter) position(pick Pick) int {
	b.ends[pick.Block]++
	return b.ends[pick.Block] - 1
}

// of returns the range of a block's positions, once the sort is done.
func (b *blockSorter) of(block int) (lo, hi int) {
	if block > 0 {
		lo = b.ends[block-1]
	}
	return lo, b.ends[block]
}
