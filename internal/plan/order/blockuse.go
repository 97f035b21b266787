package order

import (
	"cmp"
	"slices"
)

// BlockUse says that a block is needed from position From up to Until, at positions that equal
// Lane modulo Lanes. A block may have several uses.
type BlockUse struct {
	Block       int
	From, Until int64
	Lane, Lanes int64
}

// NeededBy reports whether a shard that reads positions first, first+shards, … can need the block.
func (u BlockUse) NeededBy(first, shards int64) bool {
	return (first-u.Lane)%laneSets(shards, u.Lanes) == 0
}

// LaneSets returns n such that shards with equal numbers modulo n read the same lanes.
func LaneSets(shards int) int { return int(laneSets(int64(shards), maxLanes)) }

// laneSets is the greatest common divisor, since lanes is a power of two.
func laneSets(shards, lanes int64) int64 { return min(shards&-shards, lanes) }

func storedUses(blocks []Block) []BlockUse {
	uses := make([]BlockUse, len(blocks))
	var row int64
	for i, b := range blocks {
		uses[i] = BlockUse{Block: i, From: row, Until: row + b.Rows, Lanes: 1}
		row += b.Rows
	}
	return uses
}

func globalUses(blocks []Block) []BlockUse {
	uses := storedUses(blocks)
	for i := range uses {
		uses[i].From, uses[i].Until = 0, uses[len(uses)-1].Until
	}
	return uses
}

func windowedUses(blocks []Block, windowBytes int64, seed, epoch uint64) (uses []BlockUse) {
	o := newWindowed(blocks, windowBytes, seed, epoch)
	lanes, lane := int64(len(o.laneStarts)), int64(0)
	for _, w := range o.windows {
		for lane+1 < lanes && o.laneStarts[lane+1] <= w.start {
			lane++
		}
		from := (w.start-o.laneStarts[lane])*lanes + lane
		for _, s := range o.tape[o.blockAt(w.start) : o.blockAt(w.start+w.rows-1)+1] {
			uses = append(uses, BlockUse{s.index, from, from + (w.rows-1)*lanes + 1, lane, lanes})
		}
	}
	slices.SortStableFunc(uses, func(a, b BlockUse) int { return cmp.Compare(a.From, b.From) })
	return uses
}
