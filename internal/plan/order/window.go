package order

import "sort"

const maxLanes = 16

// windowedOrder shuffles about windowBytes of rows at a time, so that each block is needed only briefly.
//
// The blocks are shuffled and joined into a tape. The tape is cut into lanes that take turns, so every
// step has rows from distant places. Each lane is cut into windows of whole blocks, whose rows are shuffled.
func windowedOrder(blocks []Block, windowBytes int64, seed, epoch uint64) Order {
	return newWindowed(blocks, windowBytes, seed, epoch).row
}

func newWindowed(blocks []Block, windowBytes int64, seed, epoch uint64) *windowed {
	var rows, bytes int64
	firstRows := make([]int64, len(blocks))
	for i, b := range blocks {
		firstRows[i] = rows
		rows, bytes = rows+b.Rows, bytes+b.Bytes
	}
	key := orderKey(rows, seed, epoch)

	o := &windowed{tape: make([]tapeBlock, len(blocks))}
	blockOrder := newPermutation(int64(len(blocks)), derive(key, 0))
	var start int64
	for i := range o.tape {
		b := blockOrder.at(int64(i))
		o.tape[i] = tapeBlock{start, firstRows[b], int(b), blocks[b]}
		start += blocks[b].Rows
	}

	// A lane needs room for a block, so a small window has fewer lanes.
	lanes := int64(maxLanes)
	for lanes > 1 && windowBytes/lanes < bytes/int64(len(blocks)) {
		lanes /= 2
	}
	start = 0
	for lane := range lanes {
		end := start + (rows-lane+lanes-1)/lanes
		o.laneStarts = append(o.laneStarts, start)
		o.cutWindows(start, end, windowBytes/lanes, key)
		start = end
	}
	return o
}

type windowed struct {
	tape       []tapeBlock
	laneStarts []int64
	windows    []window
}

type tapeBlock struct {
	start, firstRow int64
	index           int // among the stored blocks
	Block
}

// window is a part of the tape whose rows are shuffled. An oversized block is shuffled in pieces of pieceRows.
type window struct {
	start, rows, pieceRows int64
	key                    uint64
}

func (o *windowed) cutWindows(start, end, limit int64, key uint64) {
	for start < end {
		w := window{start: start, key: derive(key, int64(len(o.windows))+1)}
		first := o.blockAt(start)
		var bytes int64
		for _, s := range o.tape[first:] {
			if bytes += s.Bytes; start == end || (w.rows > 0 && bytes > limit) {
				break
			}
			start = min(end, s.start+s.Rows)
			w.rows = start - w.start
		}
		w.pieceRows = w.rows
		if s := o.tape[first]; s.Bytes > limit {
			w.pieceRows = min(w.rows, max(1, limit*s.Rows/s.Bytes))
		}
		o.windows = append(o.windows, w)
	}
}

func (o *windowed) blockAt(at int64) int {
	return sort.Search(len(o.tape), func(i int) bool { return o.tape[i].start > at }) - 1
}

func (o *windowed) row(position int64) int64 {
	lanes := int64(len(o.laneStarts))
	at := o.laneStarts[position%lanes] + position/lanes
	w := o.windows[sort.Search(len(o.windows), func(i int) bool { return o.windows[i].start > at })-1]
	at = w.start + w.shuffle(at-w.start)
	s := o.tape[o.blockAt(at)]
	return s.firstRow + at - s.start
}

// shuffle permutes the whole pieces, leaves a short one last, and permutes the rows of each.
func (w window) shuffle(i int64) int64 {
	piece, whole := i/w.pieceRows, w.rows/w.pieceRows
	if whole > 1 && piece < whole {
		pieces := newPermutation(whole, derive(w.key, 0))
		piece = pieces.at(piece)
	}
	start := piece * w.pieceRows
	rows := newPermutation(min(w.pieceRows, w.rows-start), derive(w.key, piece+1))
	return start + rows.at(i%w.pieceRows)
}
