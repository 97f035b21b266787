package order

import (
	"encoding/binary"
	"slices"
	"sort"

	"github.com/flightsrv/flightsrv/protocol"
)

// maxAhead bounds how uneven the lanes of a resume point may be in all, as the swaps that level them take memory.
const maxAhead = 1 << 22

// given is the set of draws that one source of a mix has given.
type given struct {
	inLanes []int64 // how many of each lane's first draws, with no gap
	early   []int64 // the others, which swaps have taken; sorted
}

func (g given) count() int64 {
	count := int64(len(g.early))
	for _, n := range g.inLanes {
		count += n
	}
	return count
}

func (g given) countBelow(end int64) int64 {
	early, _ := slices.BinarySearch(g.early, end)
	count := int64(early)
	for lane, n := range g.inLanes {
		count += min(n, inLane(end, int64(lane), int64(len(g.inLanes))))
	}
	return count
}

// firstGap returns the lowest draw that has not been given.
func (g given) firstGap() int64 { return g.endOfNext(1) - 1 }

func (g given) isEarly(draw int64) bool {
	_, found := slices.BinarySearch(g.early, draw)
	return found
}

// endOfNext returns the number below which count draws have not been given.
func (g given) endOfNext(count int64) int64 {
	return count + int64(sort.Search(int(g.count()), func(i int) bool { return g.countBelow(count+int64(i)) <= int64(i) }))
}

func (m *Mix) givenBefore(source int) (g given) {
	if m.before != nil {
		return m.before[source]
	}
	for lane := range m.lanes {
		g.inLanes = append(g.inLanes, m.takenBefore(source, lane))
	}
	return g
}

// givenAfter returns what each source has given after some draws of the whole mix.
func (m *Mix) givenAfter(draws int64) []given {
	all, reached := make([]given, len(m.Sources)), m.reached(draws)
	for i := range all {
		all[i] = given{slices.Clone(reached[i]), slices.Clone(m.givenBefore(i).early)}
	}
	for from, to := range m.swaps {
		if lane, c := from.draw%m.lanes, from.draw/m.lanes; c < reached[from.source][lane] {
			all[to.source].early = append(all[to.source].early, to.draw)
			all[from.source].inLanes[lane] = min(all[from.source].inLanes[lane], c)
		}
	}
	for i := range all {
		g := &all[i]
		for lane := range m.lanes { // a lane goes on past a draw that was given early
			for c := g.inLanes[lane]; c < reached[i][lane]; c++ {
				if _, isSwapped := m.swaps[sourceDraw{i, c*m.lanes + lane}]; !isSwapped {
					g.early = append(g.early, c*m.lanes+lane)
				}
			}
		}
		g.closeGaps()
	}
	return all
}

// closeGaps sorts the early draws, and counts those that their lane has come to in inLanes instead.
func (g *given) closeGaps() {
	lanes, draws := int64(len(g.inLanes)), slices.Sorted(slices.Values(g.early))
	g.early = nil
	for _, draw := range draws {
		if next := &g.inLanes[draw%lanes]; draw/lanes == *next {
			*next++
		} else if draw/lanes > *next {
			g.early = append(g.early, draw)
		}
	}
}

// PhaseAfter returns the phase that follows some draws, without its position and shares. docs/order.md describes its Lanes.
func (m *Mix) PhaseAfter(draws int64) protocol.Phase {
	phase := protocol.Phase{Taken: m.TakenAfter(draws)}
	if m.lanes == 1 || m.offset+draws == 0 {
		return phase
	}
	put := func(n int64) { phase.Lanes = binary.AppendUvarint(phase.Lanes, uint64(n)) }
	for _, g := range m.givenAfter(draws) {
		fewest := slices.Min(g.inLanes)
		for _, n := range g.inLanes {
			put(n - fewest)
		}
		put(int64(len(g.early)))
		for _, draw := range g.early {
			put(draw - fewest*m.lanes)
		}
	}
	return phase
}

// DivideTaken takes the Lanes of the phase that the mix was made from, and reports whether they fit it.
func (m *Mix) DivideTaken(lanes []byte) bool {
	if m.lanes == 1 || m.offset == 0 {
		return len(lanes) == 0
	}
	m.encodedLanes, m.before = lanes, make([]given, len(m.Sources))
	isValid := true
	next := func(most int64) int64 {
		value, n := binary.Uvarint(lanes)
		if isValid = isValid && n > 0 && value <= uint64(most); !isValid {
			return 0
		}
		lanes = lanes[n:]
		return int64(value)
	}
	room := int64(maxAhead)
	for i, taken := range m.Taken {
		g := &m.before[i]
		for range m.lanes {
			ahead := next(room)
			g.inLanes, room = append(g.inLanes, ahead), room-ahead
		}
		for range next(int64(len(lanes))) {
			g.early = append(g.early, next(maxAhead*m.lanes))
		}
		if !isValid || !g.raiseTo(taken) {
			return false
		}
	}
	m.findSwaps()
	return len(lanes) == 0
}

// raiseTo advances all lanes alike until count draws are given, and reports whether that makes a valid set.
func (g *given) raiseTo(count int64) bool {
	lanes, rest := int64(len(g.inLanes)), count-g.count()
	for i, draw := range g.early {
		if draw/lanes <= g.inLanes[draw%lanes] || (i > 0 && draw <= g.early[i-1]) {
			return false
		}
	}
	for i := range g.early {
		g.early[i] += rest
	}
	for lane := range g.inLanes {
		g.inLanes[lane] += rest / lanes
	}
	return rest >= 0 && rest%lanes == 0
}
