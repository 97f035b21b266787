package scalar

import (
	"math"
	"math/bits"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/kind"
)

// Short is a number of up to 19 digits without an exponent, as nearly all are. It is parsed eight bytes
// at a time. Add no field: the compiler keeps at most four in registers.
type Short struct {
	digits   uint64
	End      int      // the offset after it
	fraction int      // digits after the point
	kinds    kind.Set // has Negative even for a float
}

var tens = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// eightDigits returns the count and the value of the digits at i, up to eight.
func eightDigits(s string, i int) (count int, value uint64) {
	const ones = 0x0101010101010101
	s = s[i : i+8]
	word := uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 | uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
	word ^= '0' * ones
	count = bits.TrailingZeros64((word+(0x80-10)*ones|word)&(0x80*ones)) / 8
	word <<= uint(64 - 8*count) // pad with leading zeros, then join pairs, fours and eights
	word = (word * (10<<8 + 1) >> 8) & 0x00ff00ff00ff00ff
	word = (word * (100<<16 + 1) >> 16) & 0x0000ffff0000ffff
	return count, word * (10000<<32 + 1) >> 32
}

// ShortAt parses a Short without leading zeros at i. The caller must check what follows it.
func ShortAt(s string, i int) (_ Short, ok bool) {
	if len(s)-i < 48 { // so that no read below passes the end
		return Short{}, false
	}
	var sign kind.Set
	if s[i] == '-' {
		sign = kind.Negative
		i++
	}
	start, digits := i, uint64(s[i]-'0')
	if i++; digits > 9 {
		return Short{}, false
	}
	if isDigit(s[i]) {
		count, value := eightDigits(s, start)
		if digits, i = value, start+count; count == 8 {
			count, value = eightDigits(s, i)
			digits, i = digits*tens[count]+value, i+count
		}
		if i-start > 15 || s[start] == '0' {
			return Short{}, false
		}
	}
	if s[i] != '.' {
		return Short{digits, i, 0, kind.Integer | sign}, true
	}
	point := i
	for i++; i-point < 20; {
		count, value := eightDigits(s, i)
		if digits, i = digits*tens[count]+value, i+count; count < 8 {
			break
		}
	}
	fraction, k := i-point-1, kind.Float|kind.Point
	if fraction == 3 && point-start <= 3 && s[start] != '0' {
		k = kind.MaybePoint
	}
	return Short{digits, i, fraction, k | sign}, fraction > 0 && i-start <= 20
}

// Kind is what NumberKind returns for the same text.
func (n Short) Kind() kind.Set {
	if n.fraction > 0 {
		return n.kinds &^ kind.Negative
	}
	return n.kinds
}

// fives holds the powers of five that a fraction may need.
var fives = func() (powers [19]uint64) {
	for i, power := 0, uint64(1); i < len(powers); i, power = i+1, 5*power {
		powers[i] = power
	}
	return powers
}()

// FloatBits returns the bits of the nearest float64.
func (n Short) FloatBits() uint64 {
	var x float64
	exponent := -n.fraction // dividing by 10^n is dividing by 5^n and by 2^n
	if divisor := fives[n.fraction]; n.digits < 1<<53 {
		x = float64(int64(n.digits)) / float64(int64(divisor)) // both are exact
	} else {
		// The quotient has over 60 bits. With its last bit set for a remainder, it rounds as the exact one does.
		up, down := bits.LeadingZeros64(n.digits), bits.LeadingZeros64(divisor)
		quotient, rest := bits.Div64(n.digits<<up>>2, n.digits<<up<<62, divisor<<down)
		x, exponent = float64(int64(quotient|min(rest, 1))), exponent+down-up-62
	}
	if x *= math.Float64frombits(uint64(1023+exponent) << 52); n.kinds.Has(kind.Negative) {
		x = -x
	}
	return math.Float64bits(x)
}

// Approximate is faster than FloatBits, but may round wrongly.
func (n Short) Approximate() float64 {
	x := float64(n.digits)
	if n.kinds.Has(kind.Negative) {
		x = -x
	}
	return x * math.Pow10(-n.fraction)
}

// IntBits returns the bits of the int64. The number must have no fraction.
func (n Short) IntBits() uint64 {
	if n.kinds.Has(kind.Negative) {
		return -n.digits
	}
	return n.digits
}
