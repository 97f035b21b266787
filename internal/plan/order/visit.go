package order

import (
	"cmp"
	"slices"
)

// Visit says that a block holds rows for some of the positions from From up to Until, and for no
// others but those of its other visits. Those positions all leave the remainder Lane when divided by Lanes.
type Visit struct {
	Block       int
	From, Until int64
	Lane, Lanes int64
}

// Concerns reports whether any position first + k*shards can be among the visit's.
func (v Visit) Concerns(first, shards int64) bool {
	return (first-v.Lane)%Classes(shards, v.Lanes) == 0
}

// Classes returns the number modulo which shards agree if they read the same lanes. It is the greatest
// common divisor of the two counts, as that of the lanes is a power of two.
func Classes(shards, lanes int64) int64 { return min(shards&-shards, lanes) }

// storedVisits returns the visits of storedOrder, in order.
func storedVisits(blocks []Block) []Visit {
	visits := make([]Visit, len(blocks))
	var row int64
	for i, b := range blocks {
		visits[i] = Visit{Block: i, From: row, Until: row + b.Rows, Lanes: 1}
		row += b.Rows
	}
	return visits
}

// globalVisits returns the visits of globalOrder.
func globalVisits(blocks []Block) []Visit {
	visits := storedVisits(blocks)
	for i := range visits {
		visits[i].From, visits[i].Until = 0, visits[len(visits)-1].Until
	}
	return visits
}

// windowedVisits returns the visits of windowedOrder, in the order in which they begin.
func windowedVisits(blocks []Block, windowBytes int64, seed, epoch uint64) (visits []Visit) {
	o := newWindowed(blocks, windowBytes, seed, epoch)
	lanes, lane := int64(len(o.laneStarts)), int64(0)
	for _, w := range o.windows {
		for lane+1 < lanes && o.laneStarts[lane+1] <= w.start {
			lane++
		}
		from := (w.start-o.laneStarts[lane])*lanes + lane
		for _, s := range o.tape[o.stretchAt(w.start) : o.stretchAt(w.start+w.rows-1)+1] {
			visits = append(visits, Visit{s.index, from, from + (w.rows-1)*lanes + 1, lane, lanes})
		}
	}
	slices.SortStableFunc(visits, func(a, b Visit) int { return cmp.Compare(a.From, b.From) })
	return visits
}
