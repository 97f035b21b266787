package order

import (
	"encoding/binary"
	"slices"

	"github.com/flightsrv/flightsrv/protocol"
)

// Under order 2, each lane mixes the sources by itself. Its c-th draw from a source is that source's draw
// c*lanes + lane, so a position and its row lie in the same lane, whatever the source.

// takenInLane returns how many draws each source has given to a lane, after some draws of the whole mix.
func (m *Mix) takenInLane(draws, lane int64) []int64 {
	taken := make([]int64, len(m.Sources))
	var divide func(lo, hi int, draws int64)
	divide = func(lo, hi int, draws int64) {
		if hi-lo == 1 {
			taken[lo] = m.takenBefore(lo, lane) + draws
			return
		}
		left := m.split(lo, hi, lane).toFirstHalf(draws)
		divide(lo, (lo+hi)/2, left)
		divide((lo+hi)/2, hi, draws-left)
	}
	divide(0, len(taken), inLane(m.offset+draws, lane, m.lanes)-inLane(m.offset, lane, m.lanes))
	return taken
}

// takenBefore returns how many draws a source had given to a lane before the mix's first.
func (m *Mix) takenBefore(source int, lane int64) int64 {
	if m.laneTaken == nil {
		return inLane(m.Taken[source], lane, m.lanes)
	}
	return m.laneTaken[source][lane]
}

// nextInLane returns the draw that each source gives to a lane next, after some draws of the whole mix.
func (m *Mix) nextInLane(draws, lane int64) []int64 {
	next := m.takenInLane(draws, lane)
	for i := range next {
		next[i] = next[i]*m.lanes + lane
	}
	return next
}

// TakenAfter returns how many rows each source has given after some draws.
func (m *Mix) TakenAfter(draws int64) []int64 {
	taken := m.takenInLane(draws, 0)
	for lane := int64(1); lane < m.lanes; lane++ {
		for i, n := range m.takenInLane(draws, lane) {
			taken[i] += n
		}
	}
	return taken
}

// PhaseAfter returns the phase that follows some draws, without its position and shares. Its Lanes has a varint
// for each source and each of its lanes: how many more draws that lane has had than the one with the fewest.
func (m *Mix) PhaseAfter(draws int64) protocol.Phase {
	phase := protocol.Phase{Taken: m.TakenAfter(draws)}
	if m.lanes == 1 || m.offset+draws == 0 {
		return phase
	}
	bySource := make([][]int64, len(m.Sources))
	for lane := range m.lanes {
		for i, n := range m.takenInLane(draws, lane) {
			bySource[i] = append(bySource[i], n)
		}
	}
	for _, taken := range bySource {
		fewest := slices.Min(taken)
		for _, n := range taken {
			phase.Lanes = binary.AppendUvarint(phase.Lanes, uint64(n-fewest))
		}
	}
	return phase
}

// DivideTaken takes the Lanes of the phase that the mix was made from, and reports whether they fit it.
func (m *Mix) DivideTaken(lanes []byte) bool {
	if m.lanes == 1 || m.offset == 0 {
		return len(lanes) == 0
	}
	m.encodedLanes, m.laneTaken = lanes, make([][]int64, len(m.Sources))
	positions := make([]int64, m.lanes)
	for i, rest := range m.Taken {
		for range m.lanes {
			ahead, n := binary.Uvarint(lanes)
			if n <= 0 || ahead > uint64(rest) {
				return false
			}
			m.laneTaken[i], lanes, rest = append(m.laneTaken[i], int64(ahead)), lanes[n:], rest-int64(ahead)
		}
		if rest%m.lanes != 0 {
			return false
		}
		for lane := range m.lanes {
			m.laneTaken[i][lane] += rest / m.lanes
			positions[lane] += m.laneTaken[i][lane]
		}
	}
	for lane, n := range positions {
		if n != inLane(m.offset, int64(lane), m.lanes) {
			return false
		}
	}
	return len(lanes) == 0
}
