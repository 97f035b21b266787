package gather

import (
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/schema"
)

// generalLeaf gathers a leaf of any column, by looking up each row in its page's row directory.
type generalLeaf struct {
	pageRanges
	index int
	path  []*vector.Vector // nil where an earlier leaf fills in the vector
}

func (l *Locator) generalColumn(f schema.Field, firstLeaf int) storedColumn {
	v := vector.New(f.Stored())
	var leaves []*generalLeaf
	taken := make(map[*vector.Vector]bool)
	for i, path := range v.Paths() {
		leaf := &generalLeaf{pageRanges{codec: l.layout.Codec(firstLeaf + i)}, firstLeaf + i, path}
		path[len(path)-1].LoadAt = leaf.load
		for depth, node := range path {
			if taken[node] {
				path[depth] = nil
			}
			taken[node] = true
		}
		leaves = append(leaves, leaf)
	}
	return storedColumn{v, func() error {
		for _, leaf := range leaves {
			if err := leaf.locate(l.rows); err != nil {
				return err
			}
		}
		return nil
	}}
}

// locate works in groups of rows. It prefetches a group's directory entries before it reads any, so the misses overlap.
func (g *generalLeaf) locate(rows Rows) (err error) {
	g.reset()
	var found [2 * rangesAhead]struct {
		page *part.Page
		row  int
	}
	for picks := rows.Picks; len(picks) > 0; {
		some := found[:min(len(found), len(picks))]
		for i := range some {
			if some[i].page, some[i].row, err = rows.Blocks[picks[i].Block][g.index].Find(int(picks[i].Row)); err != nil {
				return err
			}
		}
		for _, at := range some {
			if entry := at.page.DirectoryEntry(at.row); entry != nil {
				prefetch(entry)
			}
		}
		for _, at := range some {
			lo, hi := at.page.Locate(at.row, g.path)
			g.add(at.page, lo, hi)
		}
		picks = picks[len(some):]
	}
	return nil
}
