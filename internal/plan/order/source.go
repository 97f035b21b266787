package order

import (
	"slices"
	"sync"
)

// Shuffle says how a dataset's rows are ordered.
type Shuffle struct {
	Off         bool
	Window      int64   // the bytes that are shuffled at once, or 0 for all
	Lanes       int64   // of order 2, or 0 if the rows come as in order 1
	IsSmall     bool    // all rows are shuffled at once, though the epoch has lanes
	RowGroups   []int64 // their sizes, if they are shuffled as wholes; empty for the blocks
	Seed, Epoch uint64
}

// ChosenBlocks is a table of the blocks that have chosen rows, counting only those rows.
type ChosenBlocks struct {
	*Blocks
	stored []int32 // the index of each in the dataset, or nil if every row is chosen
}

// ChooseBlocks takes a pass over the blocks, unless every row is chosen.
func ChooseBlocks(rows Rows, blocks *Blocks) *ChosenBlocks {
	if rows.list == nil && rows.Len == blocks.Rows() && !blocks.hasEmpty {
		return &ChosenBlocks{Blocks: blocks}
	}
	c := &ChosenBlocks{}
	c.Blocks = NewBlocks(func(yield func(Block) bool) {
		for before := int64(0); before < rows.Len; {
			i, _ := blocks.Find(rows.At(before))
			upTo := rows.CountBelow(blocks.FirstRow(i + 1))
			if c.stored = append(c.stored, int32(i)); !yield(Block{upTo - before, blocks.At(i).Bytes}) {
				return
			}
			before = upTo
		}
	})
	return c
}

// Footprint returns the memory that the table takes beyond the dataset's own.
func (c *ChosenBlocks) Footprint() int64 {
	if c.stored == nil {
		return 0
	}
	return c.Blocks.Footprint() + 4*int64(cap(c.stored))
}

func (c *ChosenBlocks) storedIndex(block int) int {
	if c.stored == nil {
		return block
	}
	return int(c.stored[block])
}

// Source repeats the chosen rows of one dataset. Each repetition is a lap, with its own order.
type Source struct {
	Rows
	First int64 // the number of its first row, counted across all sources
	Laps  *Laps // may be replaced before the first use, by that of an equal source

	shuffle   Shuffle
	index     int64
	blocks    *ChosenBlocks
	rowGroups *Blocks      // nil unless row groups are shuffled
	selected  []int64      // if not nil, the rows that were asked for by index
	tiles     *tiledSource // if not nil, it alone gives the order
}

// NewSource returns the index-th source of an epoch.
func NewSource(index int, first int64, rows Rows, blocks *ChosenBlocks, s Shuffle) *Source {
	return &Source{Rows: rows, First: first, Laps: &Laps{}, shuffle: s, index: int64(index), blocks: blocks, rowGroups: rowGroupsOf(rows, s.RowGroups, blocks)}
}

// NewSelection returns a source that yields rows.At(i) for each of the indices. Its BlockUses are in stored order.
func NewSelection(rows Rows, indices []int64, blocks *Blocks) *Source {
	selected, chosen := make([]int64, len(indices)), &ChosenBlocks{}
	for i, index := range indices {
		selected[i] = rows.At(index)
	}
	chosen.Blocks = NewBlocks(func(yield func(Block) bool) {
		for rest := slices.Sorted(slices.Values(selected)); len(rest) > 0; {
			i, _ := blocks.Find(rest[0])
			n, _ := slices.BinarySearch(rest, blocks.FirstRow(i+1))
			if rest, chosen.stored = rest[n:], append(chosen.stored, int32(i)); !yield(Block{int64(n), blocks.At(i).Bytes}) {
				return
			}
		}
	})
	source := NewSource(0, 0, Rows{Len: int64(len(indices))}, chosen, Shuffle{Off: true})
	source.selected = selected
	return source
}

// Bytes returns the size of the blocks that hold any of the rows.
func (s *Source) Bytes() int64 {
	if s.isTiled() {
		return s.tiles.Bytes
	}
	return s.blocks.Bytes()
}

func (s *Source) seed(lap int64) uint64 {
	if s.index == 0 && lap == 0 {
		return s.shuffle.Seed
	}
	return derive(derive(s.shuffle.Seed, s.index), lap)
}

func (s *Source) hasTape() bool {
	return !s.isTiled() && (s.shuffle.Window > 0 || (s.shuffle.Lanes > 0 && !s.shuffle.IsSmall))
}

// isGlobal reports whether a lap is one permutation of all rows.
func (s *Source) isGlobal() bool { return !s.shuffle.Off && s.rowGroups == nil && !s.hasTape() }

// order covers all laps. It caches the current lap, so it is not safe for concurrent use.
func (s *Source) order() Order {
	if s.hasTape() {
		return s.tapeOrder()
	}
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

// lap returns an order of the indexes into Rows, for a source that has no tape.
func (s *Source) lap(lap int64) Order {
	switch {
	case s.selected != nil:
		return func(draw int64) int64 { return s.selected[draw] }
	case s.shuffle.Off:
		return storedOrder
	case s.rowGroups != nil:
		return s.rowGroupLap(lap).rows()
	}
	return globalOrder(s.Len, s.seed(lap), s.shuffle.Epoch)
}

func (s *Source) rowGroupLap(lap int64) *rowGroupLap {
	return s.Laps.rowGroups.get(lap, func() *rowGroupLap { return newRowGroupLap(s.rowGroups, s.seed(lap), s.shuffle.Epoch) })
}

func (s *Source) tape(lap int64) *tape {
	return s.Laps.tapes.get(lap, func() *tape {
		key := orderKey(s.Len, s.seed(lap), s.shuffle.Epoch)
		if s.shuffle.Lanes == 0 {
			return newTape1(s.blocks.Blocks, s.shuffle.Window, key)
		}
		blockKey := key
		if s.shuffle.Window == 0 { // a lane keeps its blocks from lap to lap, so that a replica fetches them once
			blockKey = orderKey(s.Len, s.seed(0), s.shuffle.Epoch)
		}
		return newTape2(s.blocks.Blocks, s.shuffle.Window, s.shuffle.Lanes, lap*s.Len, blockKey, key)
	})
}

// LapBytes estimates the memory that one lap takes in Laps.
func (s *Source) LapBytes() int64 {
	blocks := int64(s.blocks.Len())
	switch {
	case s.rowGroups != nil:
		return int64(s.rowGroups.Len())
	case !s.hasTape():
		return 0
	}
	inWindow := blocks
	if s.shuffle.Window > 0 {
		inWindow = min(blocks, s.shuffle.Window/max(1, s.Bytes()/max(blocks, 1))+1)
	}
	const bytesPerBlock, bytesPerWindow, bytesPerLane = 128, 16, 1024
	expanded := bytesPerBlock*inWindow + bytesPerLane*s.Lanes()
	if s.shuffle.Lanes == 0 {
		return expanded + bytesPerWindow*min(blocks, 2*blocks*s.Lanes()/max(inWindow, 1))
	}
	return expanded + bytesPerWindow*(min(blocks, maxRuns)+min(blocks, 2*segmentWindows*inWindow*ceilDiv(blocks, maxRuns)))
}

// Laps holds the layouts of a source's latest laps, so that the streams of an epoch make each only once.
// It is safe for concurrent use.
type Laps struct {
	tapes     recentLaps[tape]
	rowGroups recentLaps[rowGroupLap]
}

// recentLaps holds two laps, as streams and lanes do not all begin the next one at once.
type recentLaps[T any] struct {
	mu      sync.Mutex
	numbers [2]int64
	layouts [2]*T
}

func (r *recentLaps[T]) get(lap int64, lay func() *T) *T {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := lap % 2
	if r.layouts[i] == nil || r.numbers[i] != lap {
		r.numbers[i], r.layouts[i] = lap, lay()
	}
	return r.layouts[i]
}
