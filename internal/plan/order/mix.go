package order

import (
	"math"
	"math/bits"
)

// MaxShare is the share of a source that has all the weight.
const MaxShare = 1 << 32

// Shares turns weights into whole numbers in the same ratio. Only a weight of 0 gives a share of 0.
func Shares(weights []float64) []int64 {
	var sum float64
	for _, weight := range weights {
		sum += weight
	}
	shares := make([]int64, len(weights))
	for i, weight := range weights {
		if weight > 0 {
			shares[i] = max(1, int64(math.Round(weight/sum*MaxShare)))
		}
	}
	return shares
}

// Mix interleaves sources, so that any range of draws follows their shares. A single dataset is a mix of one.
type Mix struct {
	Sources []*Source
	Taken   []int64 // from each source before the first draw
	Shares  []int64
	Len     int64 // the number of draws

	shareSums []int64 // the sum of the shares before each source, and then of all
	key       uint64
	offset    int64

	lanes        int64                     // 1 unless the epoch has lanes of order 2
	before       []given                   // Taken, draw by draw; nil if the lanes have had it in turn
	encodedLanes []byte                    // the same, for a resume point
	swaps        map[sourceDraw]sourceDraw // see mix_swaps.go
	firstSwapped []int64                   // of each source
}

// NewMix returns the rest of an epoch of length draws. A source that has a share must have rows.
func NewMix(sources []*Source, taken, shares []int64, length int64) *Mix {
	m := &Mix{Sources: sources, Taken: taken, Shares: shares, Len: length, shareSums: []int64{0}, lanes: max(sources[0].shuffle.Lanes, 1)}
	for i, share := range shares {
		m.Len, m.offset, m.shareSums = m.Len-taken[i], m.offset+taken[i], append(m.shareSums, m.shareSums[i]+share)
	}
	if s := sources[0].shuffle; !s.Off {
		m.key = derive(orderKey(length, s.Seed, s.Epoch), mixKey)
	}
	m.key = derive(m.key, m.offset)
	if m.offset == 0 { // otherwise DivideTaken does
		m.findSwaps()
	}
	return m
}

// Offset returns the epoch's number of draws before the mix's first.
func (m *Mix) Offset() int64 { return m.offset }

// Resized returns the same sequence of draws with another length.
func (m *Mix) Resized(draws int64) *Mix {
	resized := *m
	resized.Len = draws
	return &resized
}

// pick returns the source of a draw, and the draw's number within that source.
func (m *Mix) pick(draw int64) (source int, taken int64) {
	lo, hi, lane := 0, len(m.Sources), int64(0)
	if hi == 1 {
		return 0, m.Taken[0] + draw
	} else if m.lanes > 1 {
		lane, draw = (m.offset+draw)%m.lanes, draw/m.lanes
	}
	for hi-lo > 1 {
		mid, s := (lo+hi)/2, m.split(lo, hi, lane)
		if left := s.toFirstHalf(draw); s.toFirstHalf(draw+1) > left {
			hi, draw = mid, left
		} else {
			lo, draw = mid, draw-left
		}
	}
	return m.swapped(lo, (m.takenBefore(lo, lane)+draw)*m.lanes+lane)
}

func (m *Mix) orders() []Order {
	orders := make([]Order, len(m.Sources))
	for i, s := range m.Sources {
		orders[i] = s.order()
	}
	return orders
}

// order returns the row of each draw. It is not safe for concurrent use.
func (m *Mix) order() Order {
	orders := m.orders()
	if len(orders) == 1 && m.Taken[0] == 0 {
		return orders[0]
	}
	return func(draw int64) int64 {
		source, taken := m.pick(draw)
		return orders[source](taken)
	}
}

// Draws lists the draws of a Mix.
type Draws struct {
	Rows []uint32
	Laps Bitset // the draws at which a source starts to repeat its rows
}

// NewDraws returns room for the mix's draws.
func (m *Mix) NewDraws() Draws { return Draws{make([]uint32, m.Len), NewBitset(m.Len)} }

// List fills in a range of the draws. Ranges that start at multiples of 64 may be filled concurrently.
func (m *Mix) List(into Draws, from, to int64) {
	if len(m.Sources) == 1 && m.Taken[0]+m.Len <= m.Sources[0].Len { // no row repeats
		m.newDrawer().list(into.Rows[from:to], from)
		return
	}
	orders := m.orders()
	for draw := from; draw < to; draw++ {
		source, taken := m.pick(draw)
		into.Rows[draw] = uint32(orders[source](taken))
		if rows := m.Sources[source].Len; taken >= rows && taken%rows == 0 {
			into.Laps.Set(draw)
		}
	}
}

// split deals the draws of some sources to their first and their second half.
type split struct {
	share, total int64 // of the first half, and of both
	key          uint64
	turn         uint64 // is added to each random word, so that neighbouring lanes draw a rare source at different times
}

// split returns the split of sources [lo, hi) in a lane.
func (m *Mix) split(lo, hi int, lane int64) split {
	mid := (lo + hi) / 2
	return split{m.shareSums[mid] - m.shareSums[lo], m.shareSums[hi] - m.shareSums[lo], derive(m.key, int64(mid)), uint64(lane) * golden}
}

// toFirstHalf returns how many of the first draws go to the first half.
func (s split) toFirstHalf(draws int64) int64 {
	if 2*s.share <= s.total {
		return s.toMinority(draws, s.share)
	}
	return draws - s.toMinority(draws, s.total-s.share)
}

// toMinority returns how many of the first draws go to a share that is at most half the total.
//
// The share gets one draw, at a random place, in each interval of total/share draws. A fixed pattern
// could line up with the shards, so that each would always read the same source.
func (s split) toMinority(draws, share int64) int64 {
	if share == 0 {
		return 0
	}
	place := func(j int64) int64 { return mulAddDiv(j, s.total, below(derive(s.key, j)+s.turn, s.total), share) }
	j := mulAddDiv(draws, share, 0, s.total)
	at := place(j)
	if at == draws-1 && j > 0 && at == place(j-1) { // two intervals overlap in that draw
		at++
	}
	if at < draws {
		return j + 1
	}
	return j
}

// mulAddDiv returns (a*b + c) / d, with a 128-bit product.
func mulAddDiv(a, b, c, d int64) int64 {
	high, low := bits.Mul64(uint64(a), uint64(b))
	low, carry := bits.Add64(low, uint64(c), 0)
	quotient, _ := bits.Div64(high+carry, low, uint64(d))
	return int64(quotient)
}
