package gather

import (
	"sort"

	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/vector"
	"github.com/flightsrv/flightsrv/schema"
)

// tracedLeaf gathers a leaf of any column, by following each row through its page's guide.
type tracedLeaf struct {
	index  int
	copier *copier
	path   []*vector.Vector // nil where an earlier leaf fills in the vector
	spans  []span
}

// span is a range of a page's values, which so many others of the batch come before.
type span struct {
	page   *part.Page
	lo, hi int32
	before int
}

func (g *Tracer) tracedColumn(f schema.Field, firstLeaf int, layout *part.Layout) column {
	v := vector.New(f.Stored())
	var leaves []*tracedLeaf
	taken := make(map[*vector.Vector]bool)
	for i, path := range v.Paths() {
		leaf := &tracedLeaf{index: firstLeaf + i, copier: &copier{codec: layout.Codec(firstLeaf + i)}, path: path}
		path[len(path)-1].SetLoad(leaf.load)
		for depth, node := range path {
			if taken[node] {
				path[depth] = nil
			}
			taken[node] = true
		}
		leaves = append(leaves, leaf)
	}
	return column{v, func() error {
		for _, leaf := range leaves {
			if err := leaf.trace(g.rows); err != nil {
				return err
			}
		}
		return nil
	}}
}

func (l *tracedLeaf) trace(rows Rows) error {
	l.spans = l.spans[:0]
	before := 0
	for _, pick := range rows.Picks {
		chunk := &rows.Blocks[pick.Block][l.index]
		page, err := chunk.Page(int(pick.Row) >> chunk.Shift)
		if err != nil {
			return err
		}
		lo, hi := page.Trace(int(pick.Row)&(1<<chunk.Shift-1), l.path)
		if last := len(l.spans) - 1; last >= 0 && l.spans[last].page == page && l.spans[last].hi == int32(lo) {
			l.spans[last].hi = int32(hi)
		} else if lo < hi {
			l.spans = append(l.spans, span{page, int32(lo), int32(hi), before})
		}
		before += hi - lo
	}
	return nil
}

func (l *tracedLeaf) load(dst []byte, from int) {
	if len(dst) == 0 {
		return
	}
	width := l.copier.codec.Width()
	from /= width
	for i := sort.Search(len(l.spans), func(i int) bool { return l.spans[i].before > from }) - 1; len(dst) > 0; i++ {
		s := &l.spans[i]
		lo := int(s.lo) + max(from-s.before, 0)
		size := min((int(s.hi)-lo)*width, len(dst))
		l.copier.add(dst[:size], s.page.Values, lo)
		dst = dst[size:]
	}
	l.copier.flush()
}
