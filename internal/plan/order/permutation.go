package order

import "math/bits"

const (
	rounds = 8
	// A Feistel network on very few bits is biased, so tiny sizes use a wider one.
	minBits = 8
	chunk   = 64 // indexes that are permuted together

	golden = 0x9e3779b97f4a7c15 // 2^64 divided by the golden ratio, whose multiples spread evenly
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

// all applies at to a chunk of indexes, in place. The size must be at most 2^60.
func (p *permutation) all(indexes []int64) {
	var pending [chunk + 3]uint64
	var owners [chunk]uint8
	for i, index := range indexes {
		pending[i], owners[i] = uint64(index), uint8(i)
	}
	for n := len(indexes); n > 0; {
		for i := 0; i < n; i += 4 {
			p.shuffleFour((*[4]uint64)(pending[i:]))
		}
		walking := 0
		for i, x := range pending[:n] {
			indexes[owners[i]], pending[walking], owners[walking] = int64(x), x, owners[i]
			walking += int((p.size - 1 - x) >> 63) // 1 if x is too large, with no branch
		}
		n = walking
	}
}

// shuffleFour runs the network once on four numbers, so that the processor can overlap them.
func (p *permutation) shuffleFour(x *[4]uint64) {
	shift := p.lowBits & 63
	h0, h1, h2, h3 := x[0]>>shift, x[1]>>shift, x[2]>>shift, x[3]>>shift
	l0, l1, l2, l3 := x[0]&p.lowMask, x[1]&p.lowMask, x[2]&p.lowMask, x[3]&p.lowMask
	for r := 0; r < rounds; r += 2 {
		key := p.keys[r] ^ p.keys[r]>>30 // the first step of mix64, which no bit of a half reaches
		h0 ^= finishMix(l0^key) & p.highMask
		h1 ^= finishMix(l1^key) & p.highMask
		h2 ^= finishMix(l2^key) & p.highMask
		h3 ^= finishMix(l3^key) & p.highMask
		key = p.keys[r+1] ^ p.keys[r+1]>>30
		l0 ^= finishMix(h0^key) & p.lowMask
		l1 ^= finishMix(h1^key) & p.lowMask
		l2 ^= finishMix(h2^key) & p.lowMask
		l3 ^= finishMix(h3^key) & p.lowMask
	}
	x[0], x[1], x[2], x[3] = h0<<shift|l0, h1<<shift|l1, h2<<shift|l2, h3<<shift|l3
}

// derive returns the i-th output of SplitMix64 seeded with key.
func derive(key uint64, i int64) uint64 { return mix64(key + uint64(i+1)*golden) }

func mix64(x uint64) uint64 { return finishMix(x ^ x>>30) }

func finishMix(x uint64) uint64 {
	x *= 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
