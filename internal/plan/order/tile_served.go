package order

import "context"

// Under max_tokens, a FlightInfo counts the rows in some steps. Whole tiles have known counts, so only the tiles at
// the two ends are read.

// servedFromTiles counts the rows in the steps from first up to end.
func (e *Epoch) servedFromTiles(ctx context.Context, first, end int64) (int64, error) {
	rows, _ := e.Filler(end - 1)
	for _, p := range e.Phases {
		from, to := max(e.stepStart(first), p.Start), min(e.stepStart(end), p.End())
		if from >= to {
			continue
		}
		before, err := p.Mix.rowsTaken(ctx, from-p.Start)
		if err != nil {
			return 0, err
		}
		after, err := p.Mix.rowsTaken(ctx, to-p.Start)
		if err != nil {
			return 0, err
		}
		rows += after - before
	}
	return rows, nil
}

// rowsTaken counts the rows that all sources have given after some draws.
func (m *Mix) rowsTaken(ctx context.Context, draws int64) (rows int64, _ error) {
	for i, g := range m.givenAfter(draws) {
		s, inAllLanes := m.Sources[i], g.firstGap()
		whole, err := s.tiles.rowsIn(ctx, inAllLanes)
		if err != nil {
			return 0, err
		}
		items := g.early
		for lane, n := range g.inLanes {
			for item := (n-1)*m.lanes + int64(lane); item >= inAllLanes; item -= m.lanes {
				items = append(items, item)
			}
		}
		var ahead []int64
		spans := make([]tileSpan, s.tiles.lanes)
		for _, item := range items {
			if ahead, _, err = s.appendItem(ctx, ahead, item, spans); err != nil {
				return 0, err
			}
		}
		rows += whole + int64(len(ahead))
	}
	return rows, nil
}

// rowsIn counts the rows in the source's first n items, over all laps.
func (t *tiledSource) rowsIn(ctx context.Context, n int64) (int64, error) {
	if n == 0 {
		return 0, nil
	}
	lap, rows := n/t.items, n/t.items*t.draws
	for lane := range min(t.lanes, n%t.items) {
		before, err := t.rowsBefore(ctx, lap, lane, 0)
		if err != nil {
			return 0, err
		}
		upTo, err := t.rowsBefore(ctx, lap, lane, inLane(n%t.items, lane, t.lanes))
		if err != nil {
			return 0, err
		}
		rows += upTo - before
	}
	return rows, nil
}

// rowsBefore counts the rows that lie on a lap's tape before a place of a lane.
func (t *tiledSource) rowsBefore(ctx context.Context, lap, lane, place int64) (rows int64, _ error) {
	tape := t.tapeOf(lap)
	i := tape.find(tape.lanes[lane] + place)
	for _, tile := range tape.tiles[:i] {
		rows += t.Draws[tile]
	}
	if tape.lanes[lane]+place == tape.starts[i] {
		return rows, nil
	}
	span, err := t.loadSpan(ctx, NoLane, lap, lane, place)
	if err != nil {
		return 0, err
	}
	for item := range place - span.from {
		group, _ := span.pool.at(item)
		rows += int64(len(group))
	}
	return rows + span.drawsBefore, nil
}
