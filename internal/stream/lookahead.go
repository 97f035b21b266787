package stream

import (
	"math"
	"slices"

	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/stream/blockcache"
)

// minLookahead keeps several fetches running even if the shuffle window is small.
const minLookahead = 64 << 20

// lookahead tells the block cache which blocks a stream needs now, and which it needs next.
type lookahead struct {
	*blockcache.Reader
	epoch   *order.Epoch
	cursors []*cursor
}

// cursor follows a stream through the draws of one source, for one of its groups.
type cursor struct {
	source   *order.Source
	base     *plan.ColumnGroup // the source's first group, whose blocks the order speaks of
	reader   *groupReader
	end      int64 // of the draws that the stream needs
	isNeeded func(order.BlockUse) bool

	lap             int64
	current, coming []order.BlockUse
	until           int64 // where the first of current ends
}

// newLookahead returns nil if no source is read from copies.
func (l *Loader) newLookahead(p *Prepared, readers []*groupReader) *lookahead {
	if !slices.ContainsFunc(readers, func(r *groupReader) bool { return r.copies != nil }) {
		return nil
	}
	a, phase := &lookahead{Reader: l.copies.NewReader(), epoch: p.Epoch}, p.Epoch.Phases[0]
	if p.Steps() == 1 || p.Request.Rows != nil { // each batch fetches just what it needs
		return a
	}
	from, _ := p.Epoch.DrawRange(p.Step(0))
	_, to := p.Epoch.DrawRange(p.Step(p.Steps() - 1))
	for _, r := range readers {
		i := r.source
		c := &cursor{source: phase.Mix.Sources[i], base: p.Sources[i].ColumnGroups[0], reader: r, end: to[i], lap: -1}
		keepsLanes := p.Request.Mix == nil && phase.Groups == nil && c.end <= c.source.Len
		c.isNeeded = func(u order.BlockUse) bool {
			return !keepsLanes || u.NeededBy(p.Epoch.Start+int64(p.Request.Shard), p.Epoch.Shards)
		}
		if r.copies != nil && from[i] < to[i] {
			a.cursors = append(a.cursors, c)
		}
	}
	return a
}

func (a *lookahead) moveTo(step int64) {
	from, to := a.epoch.DrawRange(step)
	moved := false
	for _, c := range a.cursors {
		moved = c.moveTo(from[c.reader.source], to[c.reader.source]) || moved
	}
	if !moved {
		return
	}
	var now, next []*blockcache.Item
	for _, c := range a.cursors {
		var bytes int64
		for _, u := range c.current {
			now = c.appendCopies(now, u, &bytes)
		}
		for i, ahead := 0, int64(0); i < len(c.coming) && ahead < max(bytes, minLookahead/int64(len(a.cursors))); i++ {
			next = c.appendCopies(next, c.coming[i], &ahead)
		}
	}
	a.Want(append(now, next...))
}

// appendCopies appends the group's blocks that hold the rows of a use, and adds up their bytes.
func (c *cursor) appendCopies(items []*blockcache.Item, u order.BlockUse, bytes *int64) []*blockcache.Item {
	for block, end := c.reader.Overlapping(c.base.Blocks[u.Block]); block < end; block++ {
		items = append(items, c.reader.copy(block))
		*bytes += c.reader.copy(block).Size
	}
	return items
}

// moveTo takes a range of the source's draws, and reports whether it needs other blocks.
func (c *cursor) moveTo(from, to int64) bool {
	lap := from / c.source.Len
	start := lap * c.source.Len
	if lap != c.lap {
		c.lap, c.current, c.until = lap, nil, 0
		c.coming = slices.DeleteFunc(c.source.BlockUses(lap), func(u order.BlockUse) bool { return start+u.From >= c.end || !c.isNeeded(u) })
	}
	from, to = from-start, to-start
	if from < c.until && (len(c.coming) == 0 || c.coming[0].From >= to) {
		return false
	}
	for len(c.coming) > 0 && c.coming[0].From < to {
		c.current, c.coming = append(c.current, c.coming[0]), c.coming[1:]
	}
	c.current, c.until = slices.DeleteFunc(c.current, func(u order.BlockUse) bool { return u.Until <= from }), math.MaxInt64
	for _, u := range c.current {
		c.until = min(c.until, u.Until)
	}
	return true
}
