package order

import (
	"cmp"
	"slices"
)

// BlockUse says that a block holds rows for some of the positions from From up to Until, and for no
// others but those of its other visits. Those positions all leave the remainder Lane when divided by Lanes.
type BlockUse struct {
	Block       int
	From, Until int64
	Lane, Lanes int64
}

// NeededBy reports whether any position first + k*shards can be among the visit's.
func (v BlockUse) NeededBy(first, shards int64) bool {
	return (first-v.Lane)%laneSets(shards, v.Lanes) == 0
}

// LaneSets returns n such that shards with equal numbers modulo n read the same lanes.
func LaneSets(shards int) int { return int(laneSets(int64(shards), maxLanes)) }

// laneSets is the greatest common divisor, since lanes is a power of two.
func laneSets(shards, lanes int64) int64 { return min(shards&-shards, lanes) }

// storedUses returns the visits of storedOrder, in order.
func storedUses(blocks []Block) []BlockUse {
	visits := make([]BlockUse, len(blocks))
	var row int64
	for i, b := range blocks {
		visits[i] = BlockUse{Block: i, From: row, Until: row + b.Rows, Lanes: 1}
		row += b.Rows
	}
	return visits
}

// globalUses returns the visits of globalOrder.
func globalUses(blocks []Block) []BlockUse {
	visits := storedUses(blocks)
	for i := range visits {
		visits[i].From, visits[i].Until = 0, visits[len(visits)-1].Until
	}
	return visits
}

// windowedUses returns the visits of windowedOrder, in the order in which they begin.
func windowedUses(blocks []Block, windowBytes int64, seed, epoch uint64) (visits []BlockUse) {
	o := newWindowed(blocks, windowBytes, seed, epoch)
	lanes, lane := int64(len(o.laneStarts)), int64(0)
	for _, w := range o.windows {
		for lane+1 < lanes && o.laneStarts[lane+1] <= w.start {
			lane++
		}
		from := (w.start-o.laneStarts[lane])*lanes + lane
		for _, s := range o.tape[o.blockAt(w.start) : o.blockAt(w.start+w.rows-1)+1] {
			visits = append(visits, BlockUse{s.index, from, from + (w.rows-1)*lanes + 1, lane, lanes})
		}
	}
	slices.SortStableFunc(visits, func(a, b BlockUse) int { return cmp.Compare(a.From, b.From) })
	return visits
}
