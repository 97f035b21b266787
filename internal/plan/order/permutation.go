package order

import "math/bits"

const (
	rounds = 8
	// A Feistel network on very few bits is biased, so tiny sizes use a wider one.
	minBits = 8
	chunk   = 64 // indexes that are permuted together
)

// permutation is a keyed bijection on [0, size): a Feistel network with cycle walking.
type permutation struct {
	size              uint64
	lowBits           uint
	lowMask, highMask uint64
	keys              [rounds]uint64
}

func newPermutation(size int64, key uint64) permutation {
	width := max(uint(bits.Len64(uint64(max(size, 1)-1))), minBits)
	p := permutation{size: uint64(size), lowBits: width / 2}
	p.lowMask = 1<<p.lowBits - 1
	p.highMask = 1<<(width-p.lowBits) - 1
	for i := range p.keys {
		p.keys[i] = derive(key, int64(i))
	}
	return p
}

func (p *permutation) at(i int64) int64 {
	x := uint64(i)
	for {
		high, low := x>>p.lowBits, x&p.lowMask
		for r := 0; r < rounds; r += 2 {
			high ^= mix64(low^p.keys[r]) & p.highMask
			low ^= mix64(high^p.keys[r+1]) & p.lowMask
		}
		if x = high<<p.lowBits | low; x < p.size {
			return int64(x)
		}
	}
}

// all applies at to the first n indexes, in place. It goes round by round, so that the processor can overlap them.
func (p *permutation) all(indexes *[chunk]int64, n int) {
	var high, low [chunk]uint64
	var owners [chunk]int
	for i := range n {
		owners[i] = i
	}
	for n > 0 {
		for i, owner := range owners[:n] {
			high[i], low[i] = uint64(indexes[owner])>>p.lowBits, uint64(indexes[owner])&p.lowMask
		}
		for r := 0; r < rounds; r += 2 {
			round(high[:n], low[:n], p.keys[r], p.highMask)
			round(low[:n], high[:n], p.keys[r+1], p.lowMask)
		}
		walking := 0
		for i, owner := range owners[:n] {
			x := high[i]<<p.lowBits | low[i]
			if indexes[owner], owners[walking] = int64(x), owner; x >= p.size {
				walking++
			}
		}
		n = walking
	}
}

func round(changed, other []uint64, key, mask uint64) {
	for i, half := range other[:len(changed)] {
		changed[i] ^= mix64(half^key) & mask
	}
}

// derive returns the i-th output of SplitMix64 seeded with key.
func derive(key uint64, i int64) uint64 { return mix64(key + uint64(i+1)*0x9e3779b97f4a7c15) }

func mix64(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
