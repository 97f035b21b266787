package text

import (
	"math"
	"math/bits"
)

// plain is a number of up to 19 digits with no exponent, which is what nearly all cells of numbers hold.
// Such a one is read where it stands, eight bytes at a time.
//
// It has four fields, since the compiler keeps no larger struct in registers.
type plain struct {
	digits   uint64
	end      int
	fraction int   // digits
	kinds    kinds // with kindNegative also for a float
}

var tens = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// eightDigits returns how many of the eight bytes at i are digits, from the first on, and their value.
func eightDigits(s string, i int) (count int, value uint64) {
	const ones = 0x0101010101010101
	s = s[i : i+8]
	word := uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 | uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
	word ^= '0' * ones
	count = bits.TrailingZeros64((word+(0x80-10)*ones|word)&(0x80*ones)) / 8
	word <<= uint(64 - 8*count) // zeros lead; then pairs, fours and eights are joined
	word = (word * (10<<8 + 1) >> 8) & 0x00ff00ff00ff00ff
	word = (word * (100<<16 + 1) >> 16) & 0x0000ffff0000ffff
	return count, word * (10000<<32 + 1) >> 32
}

// plainAt reads the number that starts at i, if it is plain and has no zero in front. The caller sees what follows it.
func plainAt(s string, i int) (_ plain, ok bool) {
	if len(s)-i < 48 {
		return plain{}, false
	}
	var sign kinds
	if s[i] == '-' {
		sign = kindNegative
		i++
	}
	start, digits := i, uint64(s[i]-'0')
	if i++; digits > 9 {
		return plain{}, false
	}
	if isDigit(s[i]) {
		count, value := eightDigits(s, start)
		if digits, i = value, start+count; count == 8 {
			count, value = eightDigits(s, i)
			digits, i = digits*tens[count]+value, i+count
		}
		if i-start > 15 || s[start] == '0' {
			return plain{}, false
		}
	}
	if s[i] != '.' {
		return plain{digits, i, 0, kindInteger | sign}, true
	}
	point := i
	for i++; i-point < 20; {
		count, value := eightDigits(s, i)
		if digits, i = digits*tens[count]+value, i+count; count < 8 {
			break
		}
	}
	fraction, k := i-point-1, kindFloat|kindPoint
	if fraction == 3 && point-start <= 3 && s[start] != '0' {
		k = kindMaybePoint
	}
	return plain{digits, i, fraction, k | sign}, fraction > 0 && i-start <= 20
}

// kind is what numberKind gives the same text.
func (p plain) kind() kinds {
	if p.fraction > 0 {
		return p.kinds &^ kindNegative
	}
	return p.kinds
}

// fives holds the powers of five that a fraction may need.
var fives = func() (powers [19]uint64) {
	for i, power := 0, uint64(1); i < len(powers); i, power = i+1, 5*power {
		powers[i] = power
	}
	return powers
}()

// float returns the bits of the nearest float64.
func (p plain) float() uint64 {
	var x float64
	exponent := -p.fraction // of two; the fives in a power of ten are divided out
	if divisor := fives[p.fraction]; p.digits < 1<<53 {
		x = float64(int64(p.digits)) / float64(int64(divisor)) // both are exact
	} else {
		// A quotient of over 60 bits, whose last says whether anything remains, rounds as the true one does.
		up, down := bits.LeadingZeros64(p.digits), bits.LeadingZeros64(divisor)
		quotient, rest := bits.Div64(p.digits<<up>>2, p.digits<<up<<62, divisor<<down)
		x, exponent = float64(int64(quotient|min(rest, 1))), exponent+down-up-62
	}
	if x *= math.Float64frombits(uint64(1023+exponent) << 52); p.kinds&kindNegative != 0 {
		x = -x
	}
	return math.Float64bits(x)
}

// roughly is quicker than float.
func (p plain) roughly() float64 {
	x := float64(p.digits)
	if p.kinds&kindNegative != 0 {
		x = -x
	}
	return x * math.Pow10(-p.fraction)
}

// integer returns the bits of the int64, if p has no fraction.
func (p plain) integer() uint64 {
	if p.kinds&kindNegative != 0 {
		return -p.digits
	}
	return p.digits
}
