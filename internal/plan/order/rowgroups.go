package order

import "sort"

// rowGroup is a range of a source's rows.
type rowGroup struct{ from, to int64 }

// rowGroupsOf takes the stored size of each row group, and leaves out groups with no chosen rows.
func rowGroupsOf(rows Rows, sizes []int64) (groups []rowGroup) {
	var end, from int64
	for _, size := range sizes {
		end += size
		if to := rows.CountBelow(end); to > from {
			groups, from = append(groups, rowGroup{from, to}), to
		}
	}
	return groups
}

// shuffledRowGroups returns the order of the groups in one lap, which is one pass over the source.
func (s *Source) shuffledRowGroups(lap int64) []rowGroup {
	order, groups := globalOrder(int64(len(s.rowGroups)), s.seed(lap), s.shuffle.Epoch), make([]rowGroup, len(s.rowGroups))
	for i := range groups {
		groups[i] = s.rowGroups[order(int64(i))]
	}
	return groups
}

// rowGroupOrder serves the groups one after another, each with its rows in stored order.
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

func rowGroupUses(groups []rowGroup, blocks []Block) (uses []BlockUse) {
	stored := storedUses(blocks)
	var start int64
	for _, r := range groups {
		first := sort.Search(len(stored), func(i int) bool { return stored[i].Until > r.from })
		for _, u := range stored[first:] {
			if u.From >= r.to {
				break
			}
			u.From, u.Until = start+max(u.From, r.from)-r.from, start+min(u.Until, r.to)-r.from
			uses = append(uses, u)
		}
		start += r.to - r.from
	}
	return uses
}
