package order

// counter finds how many groups a pool makes, without making them. It needs only the number of rows of each cost.
type counter struct {
	pool
	rows    []uint32
	pattern []costRun
}

// costRun is some rows of one cost.
type costRun struct{ cost, rows int64 }

func newCounter(g Grouping, err func() error) *counter {
	g.OnePool, g.Err, g.Reserve = true, err, func(int64) error { return nil } // a pool's size is bounded
	return &counter{pool: pool{Grouping: g}}
}

// count returns the number of groups that c.rows make, and an upper bound on the rows of one. It may reorder the rows.
func (c *counter) count() (groups int64, largest int, _ error) {
	if c.Columns.Len > 1 {
		made, err := c.Group(Draws{c.rows, NewBitset(int64(len(c.rows)))}, 0)
		if err != nil {
			return 0, 0, err
		}
		return made.Len(), made.largest, nil
	}
	tokens := c.fillBuckets()
	if c.Rule == Cut {
		return ceilDiv(tokens, c.Size), c.mostPieces(), c.Err()
	}
	for c.nextPattern(); len(c.pattern) > 0; c.nextPattern() {
		// The next groups are the same for as long as there are rows of all these costs.
		repeats, rows := int64(len(c.rows)), int64(0)
		for _, run := range c.pattern {
			repeats, rows = min(repeats, c.left(run.cost)/run.rows), rows+run.rows
		}
		for _, run := range c.pattern {
			c.buckets[run.cost].next += uint32(repeats * run.rows)
		}
		groups, largest = groups+1+repeats, max(largest, int(rows))
	}
	return groups, largest, c.Err()
}

func (c *counter) fillBuckets() (tokens int64) {
	c.buckets = c.buckets[:0]
	var costs [512]uint32
	for first := 0; first < len(c.rows); first += len(costs) {
		n := min(len(costs), len(c.rows)-first)
		c.Costs(c.rows[first:][:n], costs[:n])
		for _, cost := range costs[:n] {
			tokens += int64(cost)
			index := min(int64(cost), c.Size) // only under Cut is a row longer
			for int64(len(c.buckets)) <= index {
				c.buckets = append(c.buckets, bucket{lower: uint32(max(len(c.buckets)-1, 0))})
			}
			c.buckets[index].end++
		}
	}
	return tokens
}

func (c *counter) left(cost int64) int64 { return int64(c.buckets[cost].end - c.buckets[cost].next) }

// nextPattern takes the rows of the next group, as batch or pack would.
func (c *counter) nextPattern() {
	c.pattern = c.pattern[:0]
	take := func(cost, most int64) int64 {
		rows := min(most, c.left(cost))
		c.buckets[cost].next += uint32(rows)
		c.pattern = append(c.pattern, costRun{cost, rows})
		return rows
	}
	cost := c.longest(c.Size)
	if c.Rule == Pack {
		for room := c.Size; cost > 0; cost = c.longest(room) {
			room -= cost * take(cost, room/cost)
		}
	} else if cost > 0 {
		for rows := c.Size / cost; rows > 0 && cost > 0; cost = c.longest(cost) {
			rows -= take(cost, rows)
		}
	}
}

// mostPieces bounds the rows in a group under Cut, in any order: the shortest that fit whole, and a piece at each end.
func (c *counter) mostPieces() int {
	room, rows := c.Size, int64(2)
	for cost := int64(1); cost < int64(len(c.buckets)) && cost <= room; cost++ {
		fit := min(c.left(cost), room/cost)
		room, rows = room-fit*cost, rows+fit
	}
	return int(min(rows, c.Size, int64(len(c.rows))))
}
