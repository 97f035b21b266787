package order

// Under order 2, each lane mixes the sources by itself. Its c-th draw from a source is that source's draw
// c*lanes + lane, so a position and its row lie in the same lane, whatever the source. Only swaps depart from that.

// divide returns how many of a lane's first draws go to each source.
func (m *Mix) divide(draws, lane int64) []int64 {
	counts := make([]int64, len(m.Sources))
	var divide func(lo, hi int, draws int64)
	divide = func(lo, hi int, draws int64) {
		if hi-lo == 1 {
			counts[lo] = draws
			return
		}
		left := m.split(lo, hi, lane).toFirstHalf(draws)
		divide(lo, (lo+hi)/2, left)
		divide((lo+hi)/2, hi, draws-left)
	}
	divide(0, len(counts), draws)
	return counts
}

// takenInLane returns how far a lane has come in each source, after some draws of the whole mix.
func (m *Mix) takenInLane(draws, lane int64) []int64 {
	taken := m.divide(inLane(m.offset+draws, lane, m.lanes)-inLane(m.offset, lane, m.lanes), lane)
	for i := range taken {
		taken[i] += m.takenBefore(i, lane)
	}
	return taken
}

// takenBefore returns how far a lane had come in a source before the mix's first draw.
func (m *Mix) takenBefore(source int, lane int64) int64 {
	if m.before == nil {
		return inLane(m.Taken[source], lane, m.lanes)
	}
	return m.before[source].inLanes[lane]
}

// nextInLane returns the draw that each source gives to a lane next, after some draws of the whole mix.
func (m *Mix) nextInLane(draws, lane int64) []int64 {
	next := m.takenInLane(draws, lane)
	for i := range next {
		next[i] = next[i]*m.lanes + lane
	}
	return next
}

// reached returns takenInLane for all lanes, by source and then by lane.
func (m *Mix) reached(draws int64) [][]int64 {
	bySource := make([][]int64, len(m.Sources))
	for lane := range m.lanes {
		for i, n := range m.takenInLane(draws, lane) {
			bySource[i] = append(bySource[i], n)
		}
	}
	return bySource
}

// TakenAfter returns how many rows each source has given after some draws.
func (m *Mix) TakenAfter(draws int64) []int64 {
	if m.lanes == 1 {
		return m.takenInLane(draws, 0)
	}
	var taken []int64
	for _, g := range m.givenAfter(draws) {
		taken = append(taken, g.count())
	}
	return taken
}
