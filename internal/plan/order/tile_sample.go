package order

// Sample is the draws of an epoch under balance or weights, for a dataset of tiles. Each tile's draws follow from
// the weight of the tiles before it, so they are found without reading any other.
type Sample struct {
	before []float64 // the weight before each tile, and then of all
	draws  int64
	key    uint64
}

// NewSample takes the weight of each tile. Their sum must be above 0.
func NewSample(weights []float64, draws int64, seed, epoch uint64) *Sample {
	s := &Sample{before: make([]float64, len(weights)+1), draws: draws, key: derive(orderKey(draws, seed, epoch), sampleKey)}
	for i, weight := range weights {
		s.before[i+1] = s.before[i] + weight
	}
	return s
}

// drawsBelow counts the draws that lie below a sum of weights. Each has a random place in its own equal part of the total.
func (s *Sample) drawsBelow(weight float64) int64 {
	// The conversion prevents a fused multiply-add, which would round differently.
	point := float64(weight / s.before[len(s.before)-1] * float64(s.draws))
	whole := min(int64(point), s.draws)
	if whole < s.draws && float64(derive(s.key, whole)>>11)*0x1p-53 < point-float64(whole) {
		return whole + 1
	}
	return whole
}

// Draws returns the number of draws from each tile.
func (s *Sample) Draws() []int64 {
	draws := make([]int64, len(s.before)-1)
	for i := range draws {
		draws[i] = s.drawsBelow(s.before[i+1]) - s.drawsBelow(s.before[i])
	}
	return draws
}

// Weighted returns a tile's TileRows.Ends. The weights of its rows must add up, in order, to the tile's.
func (s *Sample) Weighted(tile int, weights []float64) []int64 {
	ends, first := make([]int64, len(weights)), s.drawsBelow(s.before[tile])
	var sum float64
	for i, weight := range weights {
		sum += weight
		ends[i] = s.drawsBelow(s.before[tile]+sum) - first
	}
	return ends
}

// Balanced is Weighted for weights of classes, whose rows share their draws evenly. classes has each row's class,
// and sizes each class's rows in the tile.
func (s *Sample) Balanced(tile int, weights []float64, classes []uint32, sizes []int64) []int64 {
	quotas := make([]quota, len(sizes))
	var before int64
	for class, end := range s.Weighted(tile, weights) {
		quotas[class], before = newQuota(end-before, sizes[class]), end
	}
	ends, key := make([]int64, len(classes)), derive(derive(s.key, -1), int64(tile))
	var draws int64
	for i, class := range classes {
		draws += quotas[class].next(derive(key, int64(i)))
		ends[i] = draws
	}
	return ends
}
