package stream

import (
	"cmp"
	"context"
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

	now, next []int // blocks of the group
	until     int64 // the draw in lane 0 at which they are stale
}

type lane struct{ number, end int64 } // end is that of the draws that the stream needs

// newLookahead returns nil if no source is read from copies.
func (l *Loader) newLookahead(p *Prepared, readers []*groupReader) *lookahead {
	if !slices.ContainsFunc(readers, func(r *groupReader) bool { return r.copies }) {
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
		if !r.copies || from[i] == to[i] {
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

func (a *lookahead) moveTo(ctx context.Context, step int64) error {
	if len(a.cursors) == 0 {
		return nil
	}
	from, _ := a.epoch.NextDraws(step, 0)
	moved := false
	for _, c := range a.cursors {
		if draw := from[c.reader.source]; draw >= c.until {
			c.until, moved = draw+c.list(a.epoch, step, minLookahead/int64(len(a.cursors))), true
		}
	}
	if !moved {
		return nil
	}
	var now, next []*blockcache.Item
	for _, c := range a.cursors {
		copies, err := c.reader.copiesOf(ctx, slices.Concat(c.now, c.next))
		if err != nil {
			return err
		}
		now, next = append(now, copies[:len(c.now)]...), append(next, copies[len(c.now):]...)
	}
	a.Want(append(now, next...))
	return nil
}

// list finds the blocks that a step needs, and at least minBytes of those that follow. It returns the number of
// draws after which to call it again.
func (c *cursor) list(epoch *order.Epoch, step, minBytes int64) int64 {
	type coming struct {
		wait   int64
		blocks []int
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
				c.now, wait = c.appendBlocks(c.now, u, &bytes), min(wait, start+u.Until-from)
				continue
			}
			if start+u.From >= l.end || (u.From > lastFrom && lastFrom >= 0 && ahead >= minBytes/int64(len(c.lanes))) {
				break
			}
			next, lastFrom = append(next, coming{start + u.From - from, c.appendBlocks(nil, u, &ahead)}), u.From
		}
		waits = append(waits, wait)
	}
	slices.SortStableFunc(next, func(a, b coming) int { return cmp.Compare(a.wait, b.wait) })
	for _, n := range next {
		c.next = append(c.next, n.blocks...)
	}
	if len(waits) == 0 {
		return math.MaxInt64 / 2
	}
	slices.Sort(waits)
	return waits[len(waits)/staleLanes]
}

// appendBlocks appends the group's blocks that hold the rows of a use, and adds up the bytes of their copies.
func (c *cursor) appendBlocks(blocks []int, u order.BlockUse, bytes *int64) []int {
	for block, end := c.reader.Overlapping(c.base, u.Block); block < end; block++ {
		blocks = append(blocks, block)
		*bytes += c.reader.estimateCopy(block)
	}
	return blocks
}
