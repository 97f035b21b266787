package order

import (
	"math"
	"slices"
)

// These decide orders, so they must never change.
const (
	maxLanes2      = 512
	maxRuns        = 1 << 17
	segmentWindows = 8
	lanesPerGroup  = 4   // the fewest that let a group of shards keep to its own lanes
	smallSource    = 256 // a source is small if a mix's sources are this many times as large, on average
)

// CountLanes returns the lanes of order 2 for the sources of an epoch, or 0 if each fits the shuffle window.
// If rows are grouped, a group has the rows of one lane, so there are only as many lanes as the replicas need.
func CountLanes(sources []*Blocks, windowBytes, replicas int64, isGrouped bool) int64 {
	var blocks int64
	fit := int64(math.MaxInt64) // a lane needs room for a block
	for _, b := range sources {
		if blocks += int64(b.Len()); b.Bytes() > windowBytes {
			// A few huge rows must not take the lanes away, nor must blocks that end just past a round size.
			size := min(b.Largest(), max(2*(b.Bytes()/int64(b.Len())), 16<<20))
			fit = min(fit, max(1, windowBytes/(size-size/64)))
		}
	}
	if fit == math.MaxInt64 {
		return 0
	}
	// A block that two lanes share is fetched twice, so each lane has many blocks.
	blocks /= int64(len(sources))
	most := min(maxLanes2, max(blocks/16, min(blocks/8, 32), 1))
	switch {
	case !isGrouped:
		return fit / ceilDiv(fit, most) // so that a lane's part of the window is about a whole number of blocks
	case replicas == 1:
		return 1
	}
	return min(lanesPerGroup*replicas, fit, most)
}

// IsSmall reports whether a source costs so little to fetch that every replica may have all of it.
func IsSmall(source *Blocks, sources []*Blocks) bool {
	var bytes int64
	for _, b := range sources {
		bytes += b.Bytes()
	}
	return source.Bytes() <= bytes/int64(smallSource*len(sources))
}

// tape2 is a lap of order 2. It shuffles runs of consecutive blocks, whose rows are known without a pass over the
// blocks. The blocks of a few runs, a segment, are shuffled only when their lane gets there.
type tape2 struct {
	runLen      int     // in blocks
	runs        []int32 // in the order of the tape
	starts      []int64 // the tape's rows before each run, and then all
	segmentRuns int64
	limit       int64 // the bytes of a window
	lanes       []lane2
}

type lane2 struct {
	start, end int64 // on the tape
	key        uint64
	recent     [2]*segment
}

// segment is a few runs of a lane, cut into windows.
type segment struct {
	key     uint64
	blocks  []int32 // shuffled
	starts  []int64 // the place of each window, and then the segment's end
	firsts  []int32 // the index in blocks of each window's first, and then their number
	clipped []clip  // the runs that the lane shares with another
}

// clip says that a lane has only the rows [from, to) of a run.
type clip struct {
	run      int
	from, to int64
}

// newTape2 lays a lap that follows some draws. blockKey orders the blocks, and key the rest. If windowBytes
// is 0, each lane is one window.
func newTape2(blocks *Blocks, windowBytes, lanes, drawn int64, blockKey, key uint64) *tape {
	t := &tape2{runLen: (blocks.Len() + maxRuns - 1) / maxRuns, segmentRuns: maxRuns, limit: math.MaxInt64, lanes: make([]lane2, lanes)}
	if windowBytes > 0 {
		t.limit = max(1, windowBytes/lanes)
		t.segmentRuns = segmentWindows * min(max(1, t.limit/max(1, blocks.Bytes()/int64(blocks.Len()))), maxRuns)
	}
	t.runs = shuffled((blocks.Len()+t.runLen-1)/t.runLen, derive(blockKey, 0))
	t.starts = make([]int64, len(t.runs)+1)
	for i, run := range t.runs {
		first, end := t.blocksOf(blocks, int(run))
		t.starts[i+1] = t.starts[i] + blocks.FirstRow(end) - blocks.FirstRow(first)
	}
	// The epoch's lanes take the tape in turn. A lap numbers them from that of its first draw.
	var start int64
	for _, lane := range shuffled(int(lanes), derive(blockKey, 1)) {
		inLap := (int64(lane) + lanes - drawn%lanes) % lanes
		end := start + inLane(blocks.Rows(), inLap, lanes)
		t.lanes[inLap], start = lane2{start: start, end: end, key: derive(key, int64(lane)+2)}, end
	}
	return &tape{t, make([]tapeLane, lanes)}
}

// shuffled lists a permutation.
func shuffled(n int, key uint64) []int32 {
	p, all := newPermutation(int64(n), key), make([]int32, n)
	var indexes [chunk]int64
	for first := 0; first < n; first += chunk {
		some := indexes[:min(chunk, n-first)]
		for i := range some {
			some[i] = int64(first + i)
		}
		p.all(some)
		for i, index := range some {
			all[first+i] = int32(index)
		}
	}
	return all
}

func (t *tape2) blocksOf(blocks *Blocks, run int) (first, end int) {
	return run * t.runLen, min((run+1)*t.runLen, blocks.Len())
}

func (t *tape2) window(blocks *Blocks, lane, place int64) *window {
	l := &t.lanes[lane]
	at := slices.IndexFunc(l.recent[:], func(s *segment) bool { return s != nil && s.starts[0] <= place && place < s.starts[len(s.starts)-1] })
	if at < 0 {
		at, l.recent = 0, [2]*segment{t.segmentAt(blocks, l, place), l.recent[0]}
	}
	s := l.recent[at]
	i := lastAtMost(s.starts, place)
	w := &window{from: s.starts[i], until: s.starts[i]}
	for _, block := range s.blocks[s.firsts[i]:s.firsts[i+1]] {
		first, end := t.rowsOf(blocks, s, int(block))
		w.add(int(block), first, end)
	}
	w.permutation = newPermutation(w.until-w.from, derive(s.key, int64(i)+1))
	return w
}

// segmentAt shuffles the segment that holds a place, and cuts it into windows of about equal bytes.
func (t *tape2) segmentAt(blocks *Blocks, l *lane2, place int64) *segment {
	firstRun := int64(lastAtMost(t.starts, l.start))
	runs := int64(lastAtMost(t.starts, l.end-1)) + 1 - firstRun
	segments := ceilDiv(runs, t.segmentRuns)
	number := ((int64(lastAtMost(t.starts, l.start+place))-firstRun+1)*segments - 1) / runs
	from, to := firstRun+number*runs/segments, firstRun+(number+1)*runs/segments

	type entry struct {
		block int32
		Block
	}
	s, entries := &segment{key: derive(l.key, number)}, make([]entry, 0, int(to-from)*t.runLen)
	var total int64
	for i := from; i < to; i++ {
		first, end := t.blocksOf(blocks, int(t.runs[i]))
		isClipped := t.starts[i] < l.start || t.starts[i+1] > l.end
		if shift := blocks.FirstRow(first) - t.starts[i]; isClipped {
			s.clipped = append(s.clipped, clip{int(t.runs[i]), l.start + shift, l.end + shift})
		}
		for block := first; block < end; block++ {
			b := blocks.At(block)
			if isClipped {
				firstRow, endRow := t.rowsOf(blocks, s, block)
				b.Rows = endRow - firstRow
			}
			if b.Rows > 0 {
				entries, total = append(entries, entry{int32(block), b}), total+b.Bytes
			}
		}
	}

	total = max(total, 1)
	windows := ceilDiv(total, t.limit)
	place = max(t.starts[from]-l.start, 0)
	var bytes, nextAt int64 // the next window begins with the first block that follows nextAt bytes
	s.blocks = shuffled(len(entries), derive(s.key, 0))
	for i, index := range s.blocks {
		if bytes >= nextAt {
			s.starts, s.firsts = append(s.starts, place), append(s.firsts, int32(i))
			nextAt = mulAddDiv(mulAddDiv(bytes, windows, 0, total)+1, total, windows-1, windows)
		}
		e := entries[index]
		s.blocks[i], place, bytes = e.block, place+e.Rows, bytes+e.Bytes
	}
	s.starts, s.firsts = append(s.starts, place), append(s.firsts, int32(len(s.blocks)))
	return s
}

// rowsOf returns the rows of a block that lie in a segment.
func (t *tape2) rowsOf(blocks *Blocks, s *segment, block int) (first, end int64) {
	first, end = blocks.FirstRow(block), blocks.FirstRow(block+1)
	for _, c := range s.clipped {
		if c.run == block/t.runLen {
			first, end = max(first, c.from), min(end, c.to)
		}
	}
	return first, end
}
