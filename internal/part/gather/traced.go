package gather

import (
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/schema"
)

// tracedLeaf gathers a leaf of any column, by following each row through its page's guide.
type tracedLeaf struct {
	spans
	index int
	path  []*vector.Vector // nil where an earlier leaf fills in the vector
}

func (g *Tracer) tracedColumn(f schema.Field, firstLeaf int, layout *part.Layout) column {
	v := vector.New(f.Stored())
	var leaves []*tracedLeaf
	taken := make(map[*vector.Vector]bool)
	for i, path := range v.Paths() {
		leaf := &tracedLeaf{spans{codec: layout.Codec(firstLeaf + i)}, firstLeaf + i, path}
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

// trace finds some rows' pages and asks for their guides before it reads any, so that the waits overlap.
func (l *tracedLeaf) trace(rows Rows) (err error) {
	l.reset()
	var found [2 * spansAhead]struct {
		page *part.Page
		row  int
	}
	for picks := rows.Picks; len(picks) > 0; {
		some := found[:min(len(found), len(picks))]
		for i := range some {
			if some[i].page, some[i].row, err = rows.Blocks[picks[i].Block][l.index].Find(int(picks[i].Row)); err != nil {
				return err
			}
		}
		for _, at := range some {
			if guide := at.page.GuideOf(at.row); guide != nil {
				prefetch(guide)
			}
		}
		for _, at := range some {
			lo, hi := at.page.Trace(at.row, l.path)
			l.add(at.page, lo, hi)
		}
		picks = picks[len(some):]
	}
	return nil
}
