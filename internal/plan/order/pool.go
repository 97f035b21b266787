package order

import "slices"

// pool makes groups from a run of draws. It sorts them into one bucket for each cost, and then uses only
// the buckets' sizes. So the order of the draws only decides which of the equally long rows goes where.
type pool struct {
	Grouping
	groups *Groups

	sorted  []uint32
	buckets []bucket // by cost
	out     []uint32 // the grouped rows, which overwrite the draws
}

type bucket struct {
	next, end uint32 // in sorted
	lower     uint32 // the next cost to try once this bucket is empty
}

// arrange groups the first pool of rows in place, and returns its number of rows.
func (p *pool) arrange(rows []uint32) (n int, err error) {
	var tokens int64
	p.buckets = p.buckets[:0]
	for _, cost := range p.costs(rows) {
		if more := int(cost) + 1 - len(p.buckets); more > 0 {
			if p.buckets, err = grow(p.buckets, more, 12, p.Reserve); err != nil {
				return 0, err
			}
			p.buckets = append(p.buckets, make([]bucket, more)...)
		}
		p.buckets[cost].end++
		if n, tokens = n+1, tokens+cost; !p.OnePool && tokens >= poolGroups*p.Size {
			break
		}
	}
	if p.sorted, err = grow(p.sorted[:0], n, 4, p.Reserve); err != nil {
		return 0, err
	}
	if p.sort(rows[:n]); p.Columns.Len > 1 {
		p.sortByColumns()
	}

	g, first := p.groups, p.groups.starts[p.groups.Len()]
	for p.out = rows[:0]; len(p.out) < n && p.Err() == nil; {
		if len(g.starts) == cap(g.starts) {
			likely := tokens / p.Size
			if g.starts, err = grow(g.starts, int(likely+likely/32+1), 4, p.Reserve); err != nil {
				return 0, err
			}
		}
		before := len(p.out)
		switch {
		case p.Columns.Len > 1:
			p.batchOfColumns()
		case p.Rule == TokenBudget:
			p.batch()
		default:
			p.pack()
		}
		g.starts, g.largest = append(g.starts, first+uint32(len(p.out))), max(g.largest, len(p.out)-before)
	}
	return n, p.Err()
}

// grow reserves memory for n more elements of size bytes, and then allocates it.
func grow[T any](s []T, n int, size int64, reserve func(int64) error) ([]T, error) {
	if len(s)+n <= cap(s) {
		return s, nil
	}
	n = max(n, len(s)/4)
	if err := reserve(int64(len(s)+n-cap(s)) * size); err != nil {
		return nil, err
	}
	return slices.Grow(s, n), nil
}

// sort is a stable counting sort. Each bucket's end must hold its count.
func (p *pool) sort(rows []uint32) {
	var start uint32
	for cost, b := range p.buckets {
		p.buckets[cost] = bucket{next: start, end: start, lower: uint32(max(cost-1, 0))}
		start += b.end
	}
	p.sorted = p.sorted[:len(rows)]
	for i, cost := range p.costs(rows) {
		b := &p.buckets[cost]
		p.sorted[b.end] = rows[i]
		b.end++
	}
}

// longest returns the highest cost up to limit that still has a row, or 0.
func (p *pool) longest(limit int64) int64 {
	from := uint32(min(max(limit, 0), int64(len(p.buckets)-1)))
	cost := from
	for cost > 0 && p.buckets[cost].next == p.buckets[cost].end {
		cost = p.buckets[cost].lower
	}
	for from > cost { // so that the next search skips them all
		from, p.buckets[from].lower = p.buckets[from].lower, cost
	}
	return int64(cost)
}

func (p *pool) take(cost int64) {
	b := &p.buckets[cost]
	p.out = append(p.out, p.sorted[b.next])
	b.next++
}

// batch takes the longest rows that are left.
func (p *pool) batch() {
	cost := p.longest(p.Size)
	for n := p.Size / cost; n > 0 && cost > 0; n, cost = n-1, p.longest(cost) {
		p.take(cost)
	}
}

// pack keeps taking the longest row that fits.
func (p *pool) pack() {
	for room := p.Size; ; {
		cost := p.longest(room)
		if cost == 0 {
			return
		}
		p.take(cost)
		room -= cost
	}
}
