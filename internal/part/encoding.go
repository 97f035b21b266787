package part

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/flightsrv/flightsrv/internal/column/vector"
)

// Runs shorter than minRun are bit-packed.
const minRun = 16

// levelEncoder writes levels in Parquet's hybrid of run-length encoding and bit packing.
// Its input is runs, so a long list takes no longer than a short one.
type levelEncoder struct {
	width    int // bits in a level
	out      []byte
	literals []uint32
	level    uint32
	run      int
}

func (e *levelEncoder) reset(maxLevel int) {
	*e = levelEncoder{width: bits.Len(uint(maxLevel)), out: e.out[:0], literals: e.literals[:0]}
}

func (e *levelEncoder) add(level, n int) {
	if n > 0 && uint32(level) != e.level {
		e.endRun()
		e.level = uint32(level)
	}
	e.run += n
}

func (e *levelEncoder) endRun() {
	literal := -len(e.literals) & 7 // bit-packed levels come in groups of eight
	if e.run < literal+minRun {
		literal = e.run
	}
	for range literal {
		e.literals = append(e.literals, e.level)
	}
	if e.run > literal {
		e.endLiterals()
		e.out = append(binary.AppendUvarint(e.out, uint64(e.run-literal)<<1), byte(e.level))
	}
	e.run = 0
}

func (e *levelEncoder) endLiterals() {
	if len(e.literals) == 0 {
		return
	}
	for len(e.literals)%8 != 0 {
		e.literals = append(e.literals, 0)
	}
	e.out = binary.AppendUvarint(e.out, uint64(len(e.literals)/8)<<1|1)
	e.out = appendPacked(e.out, e.literals, e.width)
	e.literals = e.literals[:0]
}

func (e *levelEncoder) finish() []byte {
	if e.width == 0 {
		return nil
	}
	e.endRun()
	e.endLiterals()
	return e.out
}

// appendPacked appends a multiple of eight values, lowest bit first.
func appendPacked(dst []byte, values []uint32, width int) []byte {
	var pending uint64
	held := 0
	for _, v := range values {
		pending |= uint64(v) << held
		for held += width; held >= 8; held -= 8 {
			dst = append(dst, byte(pending))
			pending >>= 8
		}
	}
	return dst
}

// appendLengths appends lengths [lo, hi) as DELTA_BINARY_PACKED. PLAIN would put a length before each value; this keeps
// the values contiguous, and equal lengths take almost no room.
func appendLengths(dst []byte, lengths *vector.Lengths, lo, hi int) []byte {
	const blockSize, miniSize = 128, 32
	dst = binary.AppendUvarint(dst, blockSize)
	dst = binary.AppendUvarint(dst, blockSize/miniSize)
	dst = binary.AppendUvarint(dst, uint64(hi-lo))
	if lo == hi {
		return binary.AppendVarint(dst, 0)
	}
	dst = binary.AppendVarint(dst, int64(lengths.At(lo)))

	for start := lo + 1; start < hi; start += blockSize {
		var deltas [blockSize]int
		n := min(blockSize, hi-start)
		for i := range n {
			deltas[i] = lengths.At(start+i) - lengths.At(start+i-1)
		}
		least := slices.Min(deltas[:n])
		var excess [blockSize]uint32
		for i := range n {
			excess[i] = uint32(deltas[i] - least)
		}
		dst = binary.AppendVarint(dst, int64(least))
		widths := len(dst)
		dst = append(dst, make([]byte, blockSize/miniSize)...)
		for m := 0; m*miniSize < n; m++ {
			mini := excess[m*miniSize:][:miniSize]
			width := bits.Len32(slices.Max(mini))
			dst[widths+m] = byte(width)
			dst = appendPacked(dst, mini, width)
		}
	}
	return dst
}
