package order

import "sort"

const maxLanes1 = 16

// lanes1 returns the lanes of order 1. A lane needs room for a block, so a small window has fewer.
func lanes1(blocks *Blocks, windowBytes int64) int64 {
	lanes := int64(maxLanes1)
	for lanes > 1 && windowBytes/lanes < blocks.Bytes()/int64(max(blocks.Len(), 1)) {
		lanes /= 2
	}
	return lanes
}

// tape1 is a lap of order 1. Where a window begins depends on all those before it, so laying the tape takes a
// pass over the blocks. It keeps only the beginnings.
type tape1 struct {
	blockOrder permutation
	key        uint64
	limit      int64 // the bytes of a window
	lanes      []lane1
}

type lane1 struct {
	skipped int64   // the rows of its first block that earlier lanes have
	number  int64   // of its first window, counted along the tape
	starts  []int64 // the place of each window, and then the lane's length
	firsts  []int32 // where each window's first block lies on the tape
}

func newTape1(blocks *Blocks, windowBytes int64, key uint64) *tape {
	lanes := lanes1(blocks, windowBytes)
	t := &tape1{newPermutation(int64(blocks.Len()), derive(key, 0)), key, windowBytes / lanes, make([]lane1, lanes)}

	// The blocks are looked up a chunk at a time, so that their cache misses overlap.
	var ahead [chunk]Block
	var indexes [chunk]int64
	loaded := 0
	blockAt := func(i int) Block {
		if i == loaded {
			some := indexes[:min(chunk, blocks.Len()-i)]
			for j := range some {
				some[j] = int64(i + j)
			}
			t.blockOrder.all(some)
			blocks.atEach(some, &ahead)
			loaded += len(some)
		}
		return ahead[i%chunk]
	}

	var at int
	var skipped, number int64
	for i := range t.lanes {
		l, length := lane1{skipped: skipped, number: number}, inLane(blocks.Rows(), int64(i), lanes)
		for place, bytes := int64(0), int64(0); place < length; {
			b := blockAt(at)
			if bytes += b.Bytes; place == 0 || bytes > t.limit {
				l.starts, l.firsts, bytes, number = append(l.starts, place), append(l.firsts, int32(at)), b.Bytes, number+1
			}
			rows := min(b.Rows-skipped, length-place)
			if place, skipped = place+rows, skipped+rows; skipped == b.Rows {
				at, skipped = at+1, 0
			}
		}
		l.starts = append(l.starts, length)
		t.lanes[i] = l
	}
	return &tape{t, make([]tapeLane, lanes)}
}

func (t *tape1) window(blocks *Blocks, lane, place int64) *window {
	l := &t.lanes[lane]
	i := lastAtMost(l.starts, place)
	w := &window{from: l.starts[i], until: l.starts[i], key: derive(t.key, l.number+int64(i)+1)}
	for at := int64(l.firsts[i]); w.until < l.starts[i+1]; at++ {
		block := int(t.blockOrder.at(at))
		first := blocks.FirstRow(block)
		if w.until == 0 {
			first += l.skipped
		}
		w.add(block, first, min(blocks.FirstRow(block+1), first+l.starts[i+1]-w.until))
	}
	w.permutation = newPermutation(w.until-w.from, derive(w.key, 1))
	if b := blocks.At(w.spans[0].block); b.Bytes > t.limit {
		w.pieceRows = min(w.until-w.from, max(1, t.limit*b.Rows/b.Bytes))
	}
	return w
}

// shufflePieces permutes the whole pieces, leaves a short one last, and permutes the rows of each.
func (w *window) shufflePieces(i int64) int64 {
	piece, whole := i/w.pieceRows, (w.until-w.from)/w.pieceRows
	if whole > 1 && piece < whole {
		pieces := newPermutation(whole, derive(w.key, 0))
		piece = pieces.at(piece)
	}
	start := piece * w.pieceRows
	rows := newPermutation(min(w.pieceRows, w.until-w.from-start), derive(w.key, piece+1))
	return start + rows.at(i%w.pieceRows)
}

// lastAtMost returns the index of the last of some ascending numbers that is at most x.
func lastAtMost(numbers []int64, x int64) int {
	return sort.Search(len(numbers), func(i int) bool { return numbers[i] > x }) - 1
}

// LaneSets returns n such that, under order 1, shards with equal numbers modulo n read the same lanes.
func LaneSets(shards int) int { return int(laneSets(int64(shards), maxLanes1)) }

// laneSets is the greatest common divisor, since lanes is a power of two.
func laneSets(shards, lanes int64) int64 { return min(shards&-shards, lanes) }
