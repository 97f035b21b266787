package order

import "slices"

// Shuffle says how a dataset's rows are ordered.
type Shuffle struct {
	Off         bool
	Window      int64   // the bytes that are shuffled at once, or 0 for all
	Lanes       int64   // of order 2, or 0 if the rows come as in order 1
	RowGroups   []int64 // their sizes, if they are shuffled as wholes
	Seed, Epoch uint64
}

// Source repeats the chosen rows of one dataset. Each repetition is a lap, with its own order.
type Source struct {
	Rows
	First int64 // the number of its first row, counted across all sources

	shuffle   Shuffle
	index     int64
	blocks    []Block    // the blocks that have chosen rows, counting only those rows
	stored    []int      // the index of each in the dataset
	rowGroups []rowGroup // nil unless row groups are shuffled
}

// NewSource returns the index-th source of an epoch.
func NewSource(index int, first int64, rows Rows, blocks []Block, s Shuffle) *Source {
	source := &Source{Rows: rows, First: first, shuffle: s, index: int64(index), rowGroups: rowGroupsOf(rows, s.RowGroups)}
	var end, before int64
	for i, b := range blocks {
		end += b.Rows
		upTo := rows.CountBelow(end)
		if upTo > before {
			source.blocks, source.stored = append(source.blocks, Block{upTo - before, b.Bytes}), append(source.stored, i)
		}
		before = upTo
	}
	return source
}

// NewSelection returns a source that yields rows.At(i) for each of the indices. Its BlockUses are in stored order.
func NewSelection(rows Rows, indices []int64, blocks []Block) *Source {
	list := make([]uint32, len(indices))
	for i, index := range indices {
		list[i] = uint32(rows.At(index))
	}
	source := NewSource(0, 0, rowList(slices.Sorted(slices.Values(list))), blocks, Shuffle{Off: true})
	source.Rows = rowList(list)
	return source
}

// Bytes returns the size of the blocks that hold any of the rows.
func (s *Source) Bytes() (bytes int64) {
	for _, b := range s.blocks {
		bytes += b.Bytes
	}
	return bytes
}

func (s *Source) seed(lap int64) uint64 {
	if s.index == 0 && lap == 0 {
		return s.shuffle.Seed
	}
	return derive(derive(s.shuffle.Seed, s.index), lap)
}

// lap returns an order of the indexes into Rows.
func (s *Source) lap(lap int64) Order {
	switch {
	case s.shuffle.Off:
		return storedOrder
	case s.rowGroups != nil:
		return rowGroupOrder(s.shuffledRowGroups(lap))
	case s.shuffle.Window == 0:
		return globalOrder(s.Len, s.seed(lap), s.shuffle.Epoch)
	}
	return windowedOrder(s.blocks, s.shuffle.Window, s.seed(lap), s.shuffle.Epoch)
}

// BlockUses returns when a lap needs each block, sorted by From.
func (s *Source) BlockUses(lap int64) (uses []BlockUse) {
	switch {
	case s.shuffle.Off:
		uses = storedUses(s.blocks)
	case s.rowGroups != nil:
		uses = rowGroupUses(s.shuffledRowGroups(lap), s.blocks)
	case s.shuffle.Window == 0:
		uses = globalUses(s.blocks)
	default:
		uses = windowedUses(s.blocks, s.shuffle.Window, s.seed(lap), s.shuffle.Epoch)
	}
	for i := range uses {
		uses[i].Block = s.stored[uses[i].Block]
	}
	return uses
}

// order covers all laps. It caches the current lap, so it is not safe for concurrent use.
func (s *Source) order() Order {
	var start, end int64
	var lap Order
	return func(draw int64) int64 {
		if draw < start || draw >= end {
			start, lap = draw-draw%s.Len, s.lap(draw/s.Len)
			end = start + s.Len
		}
		return s.First + s.At(lap(draw-start))
	}
}
