// Package cut divides a sequence into runs by its contents, so that a change moves only the cuts beside it.
package cut

import (
	"crypto/sha256"
	"encoding/binary"
)

// Item is one element of a sequence.
type Item struct {
	Key    uint64 // from Key
	Weight int64
}

// Key hashes a text that identifies an item, wherever it stands.
func Key(identity string) uint64 {
	sum := sha256.Sum256([]byte(identity))
	return binary.LittleEndian.Uint64(sum[:])
}

// Runs returns the end of each run. A run weighs at most limit, unless it is one item, and about half of that on average.
//
// A sequence that is too heavy is cut before the item with the lowest rank, and so are both its sides. An item's rank comes
// from its key. Datasets' ids depend on the result.
func Runs(items []Item, limit int64) (ends []int) {
	// A candidate is a cut if the items between the nearest lower ranks on its two sides are too heavy.
	type candidate struct {
		index         int
		rank          uint64
		start, offset int64 // the weight before the lower rank on its left, and before itself
	}
	var open []candidate // those with no lower rank on their right so far, by rising rank
	var offset int64
	var repeats uint64
	isCut := make([]bool, len(items))
	for i, item := range items {
		if i > 0 {
			if repeats++; item.Key != items[i-1].Key {
				repeats = 0
			}
			next := candidate{index: i, rank: mix(item.Key + repeats), offset: offset}
			for ; len(open) > 0 && isBelow(next.rank, i, open[len(open)-1].rank, open[len(open)-1].index); open = open[:len(open)-1] {
				last := open[len(open)-1]
				isCut[last.index] = offset-last.start > limit
			}
			if len(open) > 0 {
				next.start = open[len(open)-1].offset
			}
			open = append(open, next)
		}
		offset += item.Weight
	}
	for _, c := range open {
		isCut[c.index] = offset-c.start > limit
	}
	for i := range items {
		if i+1 == len(items) || isCut[i+1] {
			ends = append(ends, i+1)
		}
	}
	return ends
}

// isBelow orders equal ranks at random, or each copy of a repeated item would begin a run.
func isBelow(rank uint64, index int, otherRank uint64, otherIndex int) bool {
	if rank == otherRank {
		return mix(uint64(index)) < mix(uint64(otherIndex))
	}
	return rank < otherRank
}

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
