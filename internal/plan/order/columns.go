package order

import "slices"

// Columns gives the costs of rows by column, since a token budget may span several. A row's cost is their sum.
type Columns struct {
	Len   int
	Costs func(row uint32, into []uint32) // a row's cost in each column
}

// Sums fills in the costs of rows.
func (c Columns) Sums(rows, into []uint32) {
	costs := make([]uint32, c.Len)
	for i, row := range rows {
		c.Costs(row, costs)
		into[i] = 0
		for _, cost := range costs {
			into[i] += cost
		}
	}
}

// sortByColumns orders the rows of each bucket by their costs in the columns, highest first. So the
// order of the draws does not change the number of batches.
func (p *pool) sortByColumns() {
	a, b := make([]uint32, p.Columns.Len), make([]uint32, p.Columns.Len)
	for _, bucket := range p.buckets {
		slices.SortStableFunc(p.sorted[bucket.next:bucket.end], func(x, y uint32) int {
			p.Columns.Costs(x, a)
			p.Columns.Costs(y, b)
			return slices.Compare(b, a)
		})
	}
}

// batchOfColumns takes the next rows for as long as they fit, with each column padded to its own longest.
func (p *pool) batchOfColumns() {
	widths, costs := make([]uint32, p.Columns.Len), make([]uint32, p.Columns.Len)
	for rows, cost := int64(1), p.longest(p.Size); cost > 0; rows, cost = rows+1, p.longest(cost) {
		p.Columns.Costs(p.sorted[p.buckets[cost].next], costs)
		var width int64
		for i := range widths {
			widths[i] = max(widths[i], costs[i])
			width += int64(widths[i])
		}
		if rows*width > p.Size {
			return
		}
		p.take(cost)
	}
}
