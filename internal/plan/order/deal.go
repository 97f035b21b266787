package order

import (
	"cmp"
	"slices"
	"sort"
)

// Under order 2 the shards form groups, one for each replica, and shard r is in group r % groups. Each lane has a
// home group, which takes its positions as far as it has room. So a replica fetches little but its own lanes.

// ShardGroups returns the number of groups. It is below that of the replicas if there are too few shards, or so
// few lanes that the groups would have to share many of them.
func (s Schedule) ShardGroups() int64 {
	for g := min(s.Replicas, s.Shards, s.Lanes); g > 1; g-- {
		isEven := s.Shards%g == 0 && s.Lanes%g == 0
		if isEven || g*g <= s.Lanes || (lanesPerGroup*g <= s.Lanes && 4*g*g <= s.stepRows()) {
			return g
		}
	}
	return 1
}

// home returns the group of a position's lane.
func (s Schedule) home(position, groups int64) int64 { return position % s.Lanes % s.Shards % groups }

// sizes says how many of a step's positions each shard gets: the first few get more, the next one gets its
// own number, and the others get the rest.
type sizes struct{ few, more, next, rest int64 }

func (s Schedule) sizesOf(step int64) sizes {
	n := s.stepLen(step)
	if rows, _ := s.batchLen(step, 0); s.isContiguous(step) && !s.isExact(n) {
		return sizes{few: n / rows, more: rows, next: n % rows}
	}
	return sizes{n % s.Shards, n/s.Shards + 1, n / s.Shards, n / s.Shards}
}

// before returns the positions of a group's shards that are numbered below a shard.
func (z sizes) before(shard, group, groups int64) int64 {
	n := z.rest*inLane(shard, group, groups) + (z.more-z.rest)*inLane(min(shard, z.few), group, groups)
	if z.few < shard && z.few%groups == group {
		n += z.next - z.rest
	}
	return n
}

// share is the positions first + round*Lanes, for the rounds [from, to).
type share struct{ first, from, to int64 }

// sharesOf returns a group's part of the step that begins at start, sorted by first.
func (s Schedule) sharesOf(start int64, z sizes, group, groups int64) []share {
	room, n := make([]int64, groups), int64(0)
	for g := range groups {
		room[g] = z.before(s.Shards, g, groups)
		n += room[g]
	}
	shares, spare := make([]share, 0, s.Lanes/groups+groups), make([]share, 0, groups)
	rounds, longer := n/s.Lanes, n%s.Lanes
	offset := (s.Lanes - start%s.Lanes) % s.Lanes // of the lane's first position in the step
	for lane, shard, home := int64(0), int64(0), int64(0); lane < s.Lanes; lane++ {
		count := rounds
		if offset < longer {
			count++
		}
		kept := min(count, room[home])
		if room[home] -= kept; kept > 0 && home == group {
			shares = append(shares, share{start + offset, 0, kept})
		}
		if kept < count {
			spare = append(spare, share{start + offset, kept, count})
		}
		// These count up to s.home(lane) and the next offset, as divisions would take most of the time.
		if offset++; offset == s.Lanes {
			offset = 0
		}
		if shard, home = shard+1, home+1; shard == s.Shards {
			shard, home = 0, 0
		} else if home == groups {
			home = 0
		}
	}
	taker := int64(0)
	for _, left := range spare {
		for left.from < left.to {
			for room[taker] == 0 {
				taker++
			}
			taken := min(left.to-left.from, room[taker])
			if taker == group {
				shares = append(shares, share{left.first, left.from, left.from + taken})
			}
			room[taker], left.from = room[taker]-taken, left.from+taken
		}
	}
	slices.SortFunc(shares, func(a, b share) int { return cmp.Compare(a.first, b.first) })
	return shares
}

// deal yields count of a shard's positions in the step that begins at start, from its from-th on. The shards
// of a group take consecutive runs of its positions, so each batch has as many of the group's lanes as it can.
func (s Schedule) deal(start int64, z sizes, shard, from, count int64, yield func(int64) bool) bool {
	groups := s.ShardGroups()
	skip := z.before(shard, shard%groups, groups) + from
	if groups == 1 || count == 0 {
		for position := start + skip; position < start+skip+count; position++ {
			if !yield(position) {
				return false
			}
		}
		return true
	}
	shares := s.sharesOf(start, z, shard%groups, groups)
	before := func(round int64) (n int64) {
		for _, sh := range shares {
			n += min(max(round, sh.from), sh.to) - sh.from
		}
		return n
	}
	round := int64(sort.Search(int(s.stepRows()/s.Lanes+1), func(i int) bool { return before(int64(i)+1) > skip }))
	for skip -= before(round); count > 0; round++ {
		for i := 0; i < len(shares) && count > 0; i++ {
			if sh := shares[i]; round < sh.from || round >= sh.to {
				continue
			} else if skip > 0 {
				skip--
			} else if count--; !yield(sh.first + round*s.Lanes) {
				return false
			}
		}
	}
	return true
}

// dealByLanes yields the positions of a shard's batch. Filler repeats what the shard has in the step before,
// whose blocks its replica has at hand.
func (s Schedule) dealByLanes(step, shard int64, yield func(int64) bool) {
	rows, genuine := s.batchLen(step, shard)
	start := s.stepStart(step)
	if !s.deal(start, s.sizesOf(step), shard, 0, genuine, yield) || rows == genuine {
		return
	} else if start-s.stepRows() < s.Wrap {
		s.dealInTurn(step, shard, genuine, yield)
		return
	}
	s.deal(start-s.stepRows(), s.fullSizes(), shard, genuine, rows-genuine, yield)
}

func (s Schedule) fullSizes() sizes { return sizes{next: s.BatchSize, rest: s.BatchSize} }

// LanesOf reports for each lane whether a shard's group reads it in any full step.
func (s Schedule) LanesOf(shard int64) []bool {
	reads, groups := make([]bool, s.Lanes), s.ShardGroups()
	for start, first := s.Start%s.Lanes, true; first || start != s.Start%s.Lanes; start, first = (start+s.stepRows())%s.Lanes, false {
		for _, sh := range s.sharesOf(start, s.fullSizes(), shard%groups, groups) {
			reads[sh.first%s.Lanes] = true
		}
	}
	return reads
}

// dealPieces gives each shard one of a step's pieces, if possible one of a lane whose home is the shard's group.
func (s Schedule) dealPieces(pieces []batchPiece) []batchPiece {
	groups := s.ShardGroups()
	if groups == 1 {
		return pieces
	}
	slices.SortStableFunc(pieces, func(a, b batchPiece) int { return cmp.Compare(s.home(a.position, groups), s.home(b.position, groups)) })
	dealt := make([]batchPiece, len(pieces))
	for group := range groups {
		for shard := group; shard < s.Shards; shard += groups {
			dealt[shard], pieces = pieces[0], pieces[1:]
		}
	}
	return dealt
}
