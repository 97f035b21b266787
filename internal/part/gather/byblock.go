package gather

import "slices"

// byBlock gives picks places that are grouped by block, so that reads that are close come together.
// Within a block they keep their order.
type byBlock struct {
	ends []int // of the places that each block has given out
}

// count makes room for the picks. Each has then to be placed, in order.
func (b *byBlock) count(picks []Pick, blocks int) {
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

func (b *byBlock) place(pick Pick) int {
	b.ends[pick.Block]++
	return b.ends[pick.Block] - 1
}

// of returns the range of a block's places, once all the picks have theirs.
func (b *byBlock) of(block int) (lo, hi int) {
	if block > 0 {
		lo = b.ends[block-1]
	}
	return lo, b.ends[block]
}
