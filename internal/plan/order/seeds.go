package order

// AppendSeeds appends a random number for each row of a shard's batch. It follows from the seed, the
// epoch and the row's place in the epoch, so it does not depend on how the epoch is dealt to shards.
func (e *Epoch) AppendSeeds(seeds []int64, seed, epoch uint64, step, shard int64) []int64 {
	key := derive(derive(seed, -6), int64(epoch))
	appendRows := func(position, from, to int64) {
		for i := from; i < to; i++ {
			seeds = append(seeds, int64(derive(derive(key, position), i)>>1))
		}
	}
	if split := e.splitBatches[step]; split != nil { // the shard has a piece of one of the step's groups
		position, from := e.stepStart(step), int64(0)
		for _, piece := range split[:shard] {
			if from += int64(len(piece)); from == e.rowsAt(position) {
				position, from = position+1, 0
			}
		}
		appendRows(position, from, from+int64(len(split[shard])))
		return seeds
	}
	for position := range e.positions(step, shard) {
		appendRows(position, 0, e.rowsAt(position))
	}
	return seeds
}

// rowsAt returns the number of served rows that a position stands for.
func (e *Epoch) rowsAt(position int64) int64 {
	if !e.WholeBatches {
		return 1
	}
	group, _ := e.group(position)
	return int64(len(group))
}
