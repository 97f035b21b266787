package order

import (
	"iter"
	"sync"
)

// Beyond one shuffle window, a lap's blocks are shuffled and joined into a tape. The tape is cut into lanes that
// take turns, so every step has rows from distant places. Each lane is cut into windows, whose rows are shuffled.
// So each block is needed only briefly.

// window is a run of a lane's places, whose rows are shuffled. It never changes, so streams share it.
type window struct {
	from, until int64 // places of the lane
	spans       []span
	permutation

	// Order 1 shuffles a block that is larger than a window in pieces.
	pieceRows int64 // 0 if the window is one piece
	key       uint64
}

// span is the rows of one block that lie in a window.
type span struct {
	end   int64 // the window's rows up to the span's end
	shift int64 // from the window's numbering to the source's
	block int
}

// add appends the rows [first, end), which lie in one block.
func (w *window) add(block int, first, end int64) {
	before := w.until - w.from
	w.spans, w.until = append(w.spans, span{before + end - first, first - before, block}), w.until+end-first
}

func (w *window) holds(place int64) bool { return w != nil && w.from <= place && place < w.until }

func (w *window) row(place int64) int64 {
	i := place - w.from
	if w.pieceRows == 0 {
		i = w.at(i)
	} else {
		i = w.shufflePieces(i)
	}
	at := 0
	for n := len(w.spans); n > 1; n -= n / 2 { // a binary search with no branch, as shuffled rows defeat prediction
		at += n / 2 & int((w.spans[at+n/2-1].end-1-i)>>63)
	}
	return i + w.spans[at].shift
}

// cutter cuts the tape of one lap into windows. Calls for different lanes may run concurrently.
type cutter interface {
	window(blocks *Blocks, lane, place int64) *window
}

// tape is one lap, whose i-th draw is place i / lanes of lane i % lanes. It is safe for concurrent use.
type tape struct {
	cutter
	lanes []tapeLane
}

type tapeLane struct {
	mu     sync.Mutex
	recent [4]*window // streams are close to each other, and each also looks one window ahead
}

func (t *tape) windowAt(blocks *Blocks, lane, place int64) *window {
	l := &t.lanes[lane]
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range l.recent {
		if w.holds(place) {
			return w
		}
	}
	copy(l.recent[1:], l.recent[:])
	l.recent[0] = t.window(blocks, lane, place)
	return l.recent[0]
}

func (t *tape) uses(blocks *Blocks, lane, from int64) iter.Seq[BlockUse] {
	return func(yield func(BlockUse) bool) {
		lanes := int64(len(t.lanes))
		for place := inLane(from, lane, lanes); place < inLane(blocks.Rows(), lane, lanes); {
			w := t.windowAt(blocks, lane, place)
			for _, s := range w.spans {
				if !yield(BlockUse{s.block, w.from*lanes + lane, (w.until-1)*lanes + lane + 1}) {
					return
				}
			}
			place = w.until
		}
	}
}

// inLane returns how many of the numbers below n equal lane, modulo lanes.
func inLane(n, lane, lanes int64) int64 { return (n - lane + lanes - 1) / lanes }

// tapeOrder returns the row of each of a source's draws, in all laps. It is not safe for concurrent use.
func (s *Source) tapeOrder() Order {
	type lane struct {
		*window
		lap int64 // in a mix, one lane may begin a lap before another
	}
	lanes := make([]lane, s.Lanes())
	return func(draw int64) int64 {
		var lap int64
		if draw >= s.Len {
			lap, draw = draw/s.Len, draw%s.Len
		}
		number, place := draw%int64(len(lanes)), draw/int64(len(lanes))
		l := &lanes[number]
		if l.lap != lap || !l.holds(place) {
			*l = lane{s.tape(lap).windowAt(s.blocks.Blocks, number, place), lap}
		}
		return s.First + s.At(l.row(place))
	}
}
