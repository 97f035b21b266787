package stream

import (
	"math"
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/stream/blockcache"
	"github.com/flightsrv/flightsrv/internal/ui/display"
)

// minLookahead keeps several fetches going where a window is small.
const minLookahead = 64 << 20

// checkDisk refuses a request whose blocks would be fetched again and again. A batch may have rows
// from two windows, and the next window is fetched while one is served, so two must fit.
func (l *Loader) checkDisk(p *Plan) error {
	if p.Steps() == 0 {
		return nil
	}
	var all, largest, window, step, windows int64
	from, to := p.epoch.Reach(0)
	_, rows := p.epoch.MostRows()
	for i, s := range p.sources {
		drawn := p.epoch.Phases[0].Mix.Sources[i]
		if s.copies == nil || drawn.Len == 0 {
			continue
		}
		// A window of rows may reach into the blocks that follow its first.
		used, reach := drawn.Bytes(), 1+((p.window()-1)*int64(len(s.blocks))+s.Rows-1)/s.Rows
		all, largest = all+min(s.copyBytes, reach*(used+s.copyBytes-s.summary.RowBytes)), max(largest, s.largestBlock)
		mixed := s.largestBlock
		if *p.Request.Shuffle && s.rowGroups == nil {
			mixed = max(mixed, min(p.Request.ShuffleWindow, used))
		}
		window, windows = window+reach*mixed, windows+reach
		span := float64(to[i]-from[i]) * float64(used) / float64(drawn.Len)
		if p.epoch.Phases[0].Groups == nil {
			span = min(span, float64(rows*s.largestBlock))
		}
		step += int64(min(span, float64(used)))
	}
	if all == 0 {
		return nil
	}
	disk, err := l.shelf.Limit()
	switch {
	case err != nil || all <= disk:
		return err
	case largest*windows > disk/2:
		return fault.TooLarge.Errorf("the dataset has blocks of %s, and %d must fit the server's --disk of %s; raise that", display.Size(largest), 2*windows, display.Size(disk))
	case window > disk/2:
		return fault.TooLarge.Errorf(`shuffling %s at once does not fit the server's --disk of %s; ask for a "shuffle_window" of at most %d (%s), or raise --disk to %s`,
			display.Size(window), display.Size(disk), disk/2/windows, display.Size(disk/2/windows), display.Size(min(2*window, all)*17/16))
	case window+step > disk:
		return fault.TooLarge.Errorf(`a step of all shards spans %s, which does not fit the server's --disk of %s; lower %s, or raise --disk`, display.Size(window+step), display.Size(disk), p.sizeKey())
	}
	return nil
}

// lookahead tells the shelf which blocks a stream is in, and which it will reach next.
type lookahead struct {
	reader *blockcache.Reader
	epoch  *order.Epoch
	tracks []*track
}

// track follows a stream through the draws of one source.
type track struct {
	index    int
	source   *order.Source
	copies   []*blockcache.Item
	end      int64 // of the draws that the stream needs
	concerns func(order.Visit) bool

	lap             int64
	current, coming []order.Visit
	until           int64 // the place in the lap up to which nothing changes
}

// newLookahead returns nil if all the sources are read where they lie.
func (l *Loader) newLookahead(p *Plan) *lookahead {
	if !slices.ContainsFunc(p.sources, func(s *source) bool { return s.copies != nil }) {
		return nil
	}
	a, selection, phase := &lookahead{reader: l.shelf.NewReader(), epoch: p.epoch}, p.Request.Batches, p.epoch.Phases[0]
	if p.Steps() == 1 || p.Request.Rows != nil { // each batch asks for just what it needs
		return a
	}
	from, _ := p.epoch.Reach(selection.Start)
	_, to := p.epoch.Reach(selection.Start + (p.Steps()-1)*selection.Stride)
	for i, s := range p.sources {
		t := &track{index: i, source: phase.Mix.Sources[i], copies: s.copies, end: to[i], lap: -1}
		dealtAsDrawn := p.Request.Mix == nil && phase.Groups == nil && t.end <= t.source.Len
		t.concerns = func(v order.Visit) bool {
			return !dealtAsDrawn || v.Concerns(p.start.Position+int64(p.Request.Shard), p.epoch.Shards)
		}
		if s.copies != nil && from[i] < to[i] {
			a.tracks = append(a.tracks, t)
		}
	}
	return a
}

// moveTo is called before the batch of a step.
func (a *lookahead) moveTo(step int64) {
	from, to := a.epoch.Reach(step)
	moved := false
	for _, t := range a.tracks {
		moved = t.moveTo(from[t.index], to[t.index]) || moved
	}
	if !moved {
		return
	}
	var now, next []*blockcache.Item
	for _, t := range a.tracks {
		var bytes int64
		for _, v := range t.current {
			now, bytes = append(now, t.copies[v.Block]), bytes+t.copies[v.Block].Size
		}
		for i, left := 0, max(bytes, minLookahead/int64(len(a.tracks))); i < len(t.coming) && left > 0; i++ {
			item := t.copies[t.coming[i].Block]
			next, left = append(next, item), left-item.Size
		}
	}
	a.reader.Want(append(now, next...))
}

// moveTo takes a range of the source's draws, and reports whether its visits have changed.
func (t *track) moveTo(from, to int64) bool {
	lap := from / t.source.Len
	start := lap * t.source.Len
	if lap != t.lap {
		t.lap, t.current, t.until = lap, nil, 0
		t.coming = slices.DeleteFunc(t.source.Visits(lap), func(v order.Visit) bool { return start+v.From >= t.end || !t.concerns(v) })
	}
	from, to = from-start, to-start
	if from < t.until && (len(t.coming) == 0 || t.coming[0].From >= to) {
		return false
	}
	for len(t.coming) > 0 && t.coming[0].From < to {
		t.current, t.coming = append(t.current, t.coming[0]), t.coming[1:]
	}
	t.current, t.until = slices.DeleteFunc(t.current, func(v order.Visit) bool { return v.Until <= from }), math.MaxInt64
	for _, v := range t.current {
		t.until = min(t.until, v.Until)
	}
	return true
}
