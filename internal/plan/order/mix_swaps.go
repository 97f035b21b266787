package order

import (
	"math"
	"slices"
)

// Lanes that mix by themselves each end a few draws ahead in one source, and behind in another. A source could then
// repeat rows while it has others left. So the draws that go too far are swapped for those that are left out, and the
// mix ends with just the draws that a single lane would have made.

// sourceDraw is a draw, numbered within its source.
type sourceDraw struct {
	source int
	draw   int64
}

// findSwaps fills in m.swaps, for a mix that has its whole length.
func (m *Mix) findSwaps() {
	if m.swaps = nil; m.lanes == 1 || len(m.Sources) == 1 || m.Len <= 0 {
		return
	}
	m.swaps = make(map[sourceDraw]sourceDraw)
	var allSurplus, allMissing []sourceDraw
	counts := m.divide(m.Len, 0)
	for i, reached := range m.reached(m.Len) {
		surplus, missing := m.givenBefore(i).differences(reached, counts[i])
		paired := min(len(surplus), len(missing))
		for j := range paired {
			m.swaps[sourceDraw{i, surplus[j]}] = sourceDraw{i, missing[j]}
		}
		for _, draw := range surplus[paired:] {
			allSurplus = append(allSurplus, sourceDraw{i, draw})
		}
		for _, draw := range missing[paired:] {
			allMissing = append(allMissing, sourceDraw{i, draw})
		}
	}
	for j, draw := range allSurplus {
		m.swaps[draw] = allMissing[j]
	}
	m.firstSwapped = slices.Repeat([]int64{math.MaxInt64}, len(m.Sources))
	for from := range m.swaps {
		m.firstSwapped[from.source] = min(m.firstSwapped[from.source], from.draw)
	}
}

// swapped returns what a lane serves when it comes to a source's draw.
func (m *Mix) swapped(source int, draw int64) (int, int64) {
	if m.swaps != nil && draw >= m.firstSwapped[source] {
		if to, ok := m.swaps[sourceDraw{source, draw}]; ok {
			return to.source, to.draw
		}
	}
	return source, draw
}

// differences compares the draws that take each lane as far as reached with the count lowest that have not been
// given. It returns those that are only among the former, and only among the latter, both sorted.
func (g given) differences(reached []int64, count int64) (surplus, missing []int64) {
	lanes, end := int64(len(reached)), g.endOfNext(count)
	for lane := range lanes {
		due := max(inLane(end, lane, lanes), g.inLanes[lane])
		for c := due; c < reached[lane]; c++ {
			surplus = append(surplus, c*lanes+lane)
		}
		for c := reached[lane]; c < due; c++ {
			if !g.isEarly(c*lanes + lane) {
				missing = append(missing, c*lanes+lane)
			}
		}
	}
	for _, draw := range g.early {
		if draw < end && draw/lanes < reached[draw%lanes] {
			surplus = append(surplus, draw)
		}
	}
	slices.Sort(surplus)
	slices.Sort(missing)
	return surplus, missing
}
