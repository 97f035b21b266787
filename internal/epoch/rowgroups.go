package epoch

import "sort"

// run is a row group, as a range of a source's rows.
type run struct{ from, to int64 }

// runsOf takes the stored rows of each row group. It leaves out those that have none of the rows.
func runsOf(rows Rows, groups []int64) (runs []run) {
	var end, from int64
	for _, size := range groups {
		end += size
		if to := rows.before(end); to > from {
			runs, from = append(runs, run{from, to}), to
		}
	}
	return runs
}

// shuffledRuns returns the source's row groups in the order of a lap.
func (s *Source) shuffledRuns(lap int64) []run {
	order, runs := globalOrder(int64(len(s.runs)), s.seed(lap), s.shuffle.Epoch), make([]run, len(s.runs))
	for i := range runs {
		runs[i] = s.runs[order(int64(i))]
	}
	return runs
}

// runsOrder lays runs end to end.
func runsOrder(runs []run) Order {
	ends := make([]int64, len(runs))
	var end int64
	for i, r := range runs {
		end += r.to - r.from
		ends[i] = end
	}
	return func(position int64) int64 {
		i := sort.Search(len(ends), func(i int) bool { return ends[i] > position })
		return runs[i].to - (ends[i] - position)
	}
}

// runsVisits returns the visits of runsOrder, in order.
func runsVisits(runs []run, blocks []Block) (visits []Visit) {
	stored := storedVisits(blocks)
	var start int64
	for _, r := range runs {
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
