package order

import "sort"

// rowGroup is a range of a source's rows.
type rowGroup struct{ from, to int64 }

// rowGroupsOf takes the stored rows of each row group. It leaves out those that have none of the rows.
func rowGroupsOf(rows Rows, sizes []int64) (groups []rowGroup) {
	var end, from int64
	for _, size := range sizes {
		end += size
		if to := rows.countBelow(end); to > from {
			groups, from = append(groups, rowGroup{from, to}), to
		}
	}
	return groups
}

// shuffledRowGroups returns the source's row groups in the order of a lap.
func (s *Source) shuffledRowGroups(lap int64) []rowGroup {
	order, groups := globalOrder(int64(len(s.rowGroups)), s.seed(lap), s.shuffle.Epoch), make([]rowGroup, len(s.rowGroups))
	for i := range groups {
		groups[i] = s.rowGroups[order(int64(i))]
	}
	return groups
}

// rowGroupOrder lays row groups end to end.
func rowGroupOrder(groups []rowGroup) Order {
	ends := make([]int64, len(groups))
	var end int64
	for i, r := range groups {
		end += r.to - r.from
		ends[i] = end
	}
	return func(position int64) int64 {
		i := sort.Search(len(ends), func(i int) bool { return ends[i] > position })
		return groups[i].to - (ends[i] - position)
	}
}

// rowGroupUses returns the visits of rowGroupOrder, in order.
func rowGroupUses(groups []rowGroup, blocks []Block) (visits []BlockUse) {
	stored := storedUses(blocks)
	var start int64
	for _, r := range groups {
		first := sort.Search(len(stored), func(i int) bool { return stored[i].Until > r.from })
		for _, v := range stored[first:] {
			if v.From >= r.to {
				break
			}
			v.From, v.Until = start+max(v.From, r.from)-r.from, start+min(v.Until, r.to)-r.from
			visits = append(visits, v)
		}
		start += r.to - r.from
	}
	return visits
}
