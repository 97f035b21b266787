package order

import "math/bits"

// Balanced draws n rows. The counts of any two classes differ by at most one, and so do those of any
// two rows of a class. classes has each row's class, and sizes each class's rows. rows must not be empty.
func Balanced(rows Rows, classes []uint32, sizes []int64, n int64, seed, epoch uint64) Rows {
	key, count := derive(orderKey(n, seed, epoch), sampleKey), int64(len(sizes))
	quotas, all := make([]quota, count), newQuota(n, count)
	for class, size := range sizes {
		quotas[class] = newQuota(all.next(derive(key, rows.Len+int64(class))), size)
	}
	drawn := make([]uint32, 0, n)
	for i, class := range classes {
		for range quotas[class].next(derive(key, int64(i))) {
			drawn = append(drawn, uint32(rows.At(int64(i))))
		}
	}
	return rowList(drawn)
}

// quota divides draws evenly among takers, one at a time. Each has the same chance of a spare draw.
type quota struct{ each, spare, takers int64 }

func newQuota(draws, takers int64) quota { return quota{draws / takers, draws % takers, takers} }

func (q *quota) next(random uint64) int64 {
	n := q.each
	if below(random, q.takers) < q.spare {
		n, q.spare = n+1, q.spare-1
	}
	q.takers--
	return n
}

// below scales a random word to [0, n).
func below(random uint64, n int64) int64 {
	scaled, _ := bits.Mul64(random, uint64(n))
	return int64(scaled)
}

// Weighted draws n rows by stratified sampling, so each row's count is within two of its expected count.
// At least one weight must be above 0.
func Weighted(rows Rows, weights []float64, n int64, seed, epoch uint64) Rows {
	var total float64
	last := 0
	for i, weight := range weights {
		if total += weight; weight > 0 {
			last = i
		}
	}
	key, drawn := derive(orderKey(n, seed, epoch), sampleKey), make([]uint32, n)
	i, end := 0, weights[0]
	for k := range n {
		// The conversion prevents a fused multiply-add, which would round differently.
		offset := float64(float64(derive(key, k)>>11) * 0x1p-53)
		for point := (float64(k) + offset) / float64(n) * total; end <= point && i < last; {
			i++
			end += weights[i]
		}
		drawn[k] = uint32(rows.At(int64(i)))
	}
	return rowList(drawn)
}
