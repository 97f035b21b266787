// Package word examines eight bytes of text at once.
package word

import "math/bits"

// Word holds eight bytes, with the first as its lowest.
type Word uint64

// Marks has the high bit set in some bytes of a Word.
type Marks uint64

const (
	ones  = 0x0101010101010101
	highs = 0x80 * ones
)

// At returns the bytes from i on. There must be eight.
func At(s string, i int) Word {
	s = s[i : i+8]
	return Word(s[0]) | Word(s[1])<<8 | Word(s[2])<<16 | Word(s[3])<<24 | Word(s[4])<<32 | Word(s[5])<<40 | Word(s[6])<<48 | Word(s[7])<<56
}

// Equal marks the first byte that is c. Any later marks mean nothing.
func (w Word) Equal(c byte) Marks {
	w ^= Word(c) * ones
	return Marks((w - ones) &^ w & highs)
}

// First returns the index of the first mark, or 8.
func (m Marks) First() int { return int(uint(bits.TrailingZeros64(uint64(m))) / 8) }

// WithoutByte0 drops the mark of the first byte, if it has one.
func (m Marks) WithoutByte0() Marks { return m &^ 0xff }

// NonDigits marks the bytes that are not digits, up to the first that is not ASCII. Any later marks mean nothing.
func (w Word) NonDigits() Marks {
	w ^= '0' * ones
	return Marks((w + (0x80-10)*ones | w) & highs)
}

// Digits counts the digits at the start.
func (w Word) Digits() int { return w.NonDigits().First() }

// shifts[n] moves n bytes to the end of a Word. A shift by a variable would take more instructions.
var shifts = [16]uint64{0, 1 << 56, 1 << 48, 1 << 40, 1 << 32, 1 << 24, 1 << 16, 1 << 8, 1}

// Number returns the value of the first n bytes, which are digits.
func (w Word) Number(n int) uint64 {
	x := uint64(w&(0x0f*ones)) * shifts[n&15] // pad with leading zeros, then join pairs, fours and eights
	x = (x * (10<<8 + 1) >> 8) & 0x00ff00ff00ff00ff
	x = (x * (100<<16 + 1) >> 16) & 0x0000ffff0000ffff
	return x * (10000<<32 + 1) >> 32
}
