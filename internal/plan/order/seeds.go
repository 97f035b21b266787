package order

// AppendSeeds appends a random number for each row of the batch that AppendRows found last. It follows from the seed,
// the epoch and the row's place in the epoch, so it does not depend on how the epoch is dealt to shards.
func (c *Cursor) AppendSeeds(seeds []int64, seed, epoch uint64) []int64 {
	key, rows := derive(derive(seed, -6), int64(epoch)), int64(1)
	if c.epoch.WholeBatches {
		rows = int64(c.rows)
	}
	appendRows := func(position, from int64) {
		for i := from; i < from+rows; i++ {
			seeds = append(seeds, int64(derive(derive(key, position), i)>>1))
		}
	}
	if split := c.epoch.splitBatches[c.step]; split != nil {
		appendRows(split[c.shard].position, split[c.shard].from)
		return seeds
	}
	for position := range c.epoch.positions(c.step, c.shard) {
		appendRows(position, 0)
	}
	return seeds
}
