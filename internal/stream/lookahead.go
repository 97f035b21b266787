package stream

import (
	"cmp"
	"math"
	"slices"

	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/stream/blockcache"
)

const (
	minLookahead = 64 << 20 // keeps several fetches running even if the shuffle window is small
	staleLanes   = 16       // a source's blocks are listed again once one in so many lanes has left its window
)

// lookahead tells the block cache which blocks a stream needs now, and which it needs next.
type lookahead struct {
	*blockcache.Reader
	epoch   *order.Epoch
	cursors []*cursor
}

// cursor follows a stream through the draws of one source, for one of its groups.
type cursor struct {
	source *order.Source
	base   *plan.ColumnGroup // the source's first group, whose blocks the order speaks of
	reader *groupReader
	lanes  []lane // that the stream's replica reads

	now, next []*blockcache.Item
	until     int64 // the draw in lane 0 at which they are stale
}

type lane struct{ number, end int64 } // end is that of the draws that the stream needs

// newLookahead returns nil if no source is read from copies.
func (l *Loader) newLookahead(p *Prepared, readers []*groupReader) *lookahead {
	if !slices.ContainsFunc(readers, func(r *groupReader) bool { return r.copies != nil }) {
		return nil
	}
	a := &lookahead{Reader: l.copies.NewReader(), epoch: p.Epoch}
	if p.Steps() == 1 || p.Request.Rows != nil { // each batch fetches just what it needs
		return a
	}
	last := p.Step(p.Steps() - 1)
	from, _ := p.Epoch.DrawRange(p.Step(0))
	_, to := p.Epoch.DrawRange(last)
	for _, r := range readers {
		i := r.source
		if r.copies == nil || from[i] == to[i] {
			continue
		}
		c := &cursor{source: p.Epoch.Phases[0].Mix.Sources[i], base: p.Sources[i].ColumnGroups[0], reader: r}
		for number, isRead := range p.Epoch.ReadLanes(i, int64(p.Request.Shard), to[i]) {
			if isRead {
				_, end := p.Epoch.NextDraws(last, int64(number))
				c.lanes = append(c.lanes, lane{int64(number), end[i]})
			}
		}
		a.cursors = append(a.cursors, c)
	}
	return a
}

func (a *lookahead) moveTo(step int64) {
	if len(a.cursors) == 0 {
		return
	}
	from, _ := a.epoch.NextDraws(step, 0)
	moved := false
	for _, c := range a.cursors {
		if draw := from[c.reader.source]; draw >= c.until {
			c.until, moved = draw+c.list(a.epoch, step, minLookahead/int64(len(a.cursors))), true
		}
	}
	if !moved {
		return
	}
	var now, next []*blockcache.Item
	for _, c := range a.cursors {
		now, next = append(now, c.now...), append(next, c.next...)
	}
	a.Want(append(now, next...))
}

// list finds the blocks that a step needs, and at least minBytes of those that follow. It returns the number of
// draws after which to call it again.
func (c *cursor) list(epoch *order.Epoch, step, minBytes int64) int64 {
	type coming struct {
		wait  int64
		items []*blockcache.Item
	}
	var next []coming
	var waits []int64
	c.now, c.next = nil, nil
	for _, l := range c.lanes {
		froms, tos := epoch.NextDraws(step, l.number)
		from, to := froms[c.reader.source], tos[c.reader.source]
		if from >= l.end {
			continue
		}
		lap := from / c.source.Len
		start, inLap := lap*c.source.Len, l.number
		if epoch.Lanes > 0 { // such lanes are the epoch's, and a lap numbers them from its own first draw
			inLap = (from - start) % c.source.Lanes()
		}
		var bytes, ahead int64
		wait, lastFrom := start+c.source.Len-from, int64(-1)
		for u := range c.source.BlockUses(lap, inLap, from-start) {
			if start+u.From < max(to, from+1) {
				c.now, wait = c.appendCopies(c.now, u, &bytes), min(wait, start+u.Until-from)
				continue
			}
			if start+u.From >= l.end || (u.From > lastFrom && lastFrom >= 0 && ahead >= minBytes/int64(len(c.lanes))) {
				break
			}
			next, lastFrom = append(next, coming{start + u.From - from, c.appendCopies(nil, u, &ahead)}), u.From
		}
		waits = append(waits, wait)
	}
	slices.SortStableFunc(next, func(a, b coming) int { return cmp.Compare(a.wait, b.wait) })
	for _, n := range next {
		c.next = append(c.next, n.items...)
	}
	if len(waits) == 0 {
		return math.MaxInt64 / 2
	}
	slices.Sort(waits)
	return waits[len(waits)/staleLanes]
}

// appendCopies appends the group's blocks that hold the rows of a use, and adds up their bytes.
func (c *cursor) appendCopies(items []*blockcache.Item, u order.BlockUse, bytes *int64) []*blockcache.Item {
	for block, end := c.reader.Overlapping(c.base.Blocks[u.Block]); block < end; block++ {
		items = append(items, c.reader.copy(block))
		*bytes += c.reader.copy(block).Size
	}
	return items
}
