package scalar

import (
	"math"
	"math/bits"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/kind"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/word"
)

// Short is a number of up to 19 digits without an exponent, as nearly all are. It is parsed eight bytes
// at a time. Add no field: the compiler keeps at most four in registers.
type Short struct {
	digits   uint64
	End      int      // the offset after it
	fraction int      // digits after the point
	kinds    kind.Set // has Negative even for a float
}

var tens = [16]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// leastWhole holds the least number of each length that has no leading zero. No number has the length 0.
var leastWhole = [...]uint64{1, 0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14}

// ShortAt parses a Short without leading zeros at i. The caller must check what follows it.
//
// It branches only on what the numbers of a column usually share, so not on their signs or exact lengths. It finds
// the end from words at fixed offsets, so that the processor can start on the next number before this one is done.
func ShortAt(s string, i int) (_ Short, ok bool) {
	if len(s)-i < 48 { // so that no read below passes the end
		return Short{}, false
	}
	s = s[i : i+48]
	var start int
	if s[0] == '-' {
		start = 1
	}
	first, sign := word.At(s, 0), kind.Set(start)*kind.Negative
	if byte(first)-'0'+byte(start)*('0'-'-') > 9 {
		return Short{}, false
	}
	others := first.NonDigits().WithoutByte0()
	point, rest := others.First(), 8
	digits := (first - word.Word(start)*('-'&0x0f)).Number(point) // a minus counts as a 0
	if others == 0 {
		w := word.At(s, 8)
		n := w.Digits()
		if digits, point, rest = digits*tens[n]+w.Number(n), 8+n, 9+n; n == 8 {
			return Short{}, false
		}
	}
	point &= 15 // this and the masks below only spare the checks of bounds
	whole := (point - start) & 15
	if digits < leastWhole[whole] {
		return Short{}, false
	} else if s[point] != '.' {
		return Short{digits, i + point, 0, kind.Integer | sign}, true
	}
	others &= others - 1
	end := others.First()
	if others == 0 {
		n := word.At(s, rest&31).Digits()
		end = rest + n + word.At(s, rest&31+8).Digits()&-(n>>3)
	}
	fraction, k := end-point-1, kind.Float|kind.Point
	if uint(fraction) <= 8 {
		digits = digits*tens[fraction] + word.At(s, point+1).Number(fraction)
		if fraction == 3 && whole <= 3 && s[start] != '0' {
			k = kind.MaybePoint
		}
		return Short{digits, i + end, fraction, k | sign}, fraction > 0 && whole+fraction <= 19
	}
	m := (fraction - 16) &^ ((fraction - 16) >> 63) // max(fraction-16, 0), which would compile to a branch
	n := fraction - 8 - m
	digits = (digits*1e8+word.At(s, point+1).Number(8))*tens[n&15] + word.At(s, point+9).Number(n)
	digits = digits*tens[m&15] + word.At(s, point+17).Number(m)
	return Short{digits, i + end, fraction, k | sign}, whole+fraction <= 19
}

// signBit returns the highest bit if the number has a minus, and otherwise 0.
func (n Short) signBit() uint64 { return uint64(n.kinds/kind.Negative) << 63 }

// IsInteger reports whether the number has no point.
func (n Short) IsInteger() bool { return n.fraction == 0 }

// Kind is what NumberKind returns for the same text.
func (n Short) Kind() kind.Set {
	if n.fraction > 0 {
		return n.kinds &^ kind.Negative
	}
	return n.kinds
}

// fives and tenths hold the powers of 5 and of 0.1 that a fraction may need.
var fives, tenths = func() (fives [19]uint64, tenths [19]float64) {
	for i, power := 0, uint64(1); i < len(fives); i, power = i+1, 5*power {
		fives[i], tenths[i] = power, math.Pow10(-i)
	}
	return fives, tenths
}()

// FloatBits returns the bits of the nearest float64.
func (n Short) FloatBits() uint64 {
	var x float64
	exponent := -n.fraction                             // dividing by 10^n is dividing by 5^n and by 2^n
	if divisor := fives[n.fraction]; n.digits < 1<<44 { // 1<<53 would be right too, but would split a column of full precision at random
		x = float64(int64(n.digits)) / float64(int64(divisor)) // both are exact
	} else {
		// The quotient has over 60 bits. With its last bit set for a remainder, it rounds as the exact one does.
		up, down := bits.LeadingZeros64(n.digits), bits.LeadingZeros64(divisor)
		quotient, rest := bits.Div64(n.digits<<up>>2, n.digits<<up<<62, divisor<<down)
		x, exponent = float64(int64(quotient|min(rest, 1))), exponent+down-up-62
	}
	return math.Float64bits(x*math.Float64frombits(uint64(1023+exponent)<<52)) | n.signBit()
}

// Approximate is faster than FloatBits, but may round wrongly.
func (n Short) Approximate() float64 {
	return math.Float64frombits(math.Float64bits(float64(n.digits)*tenths[n.fraction]) | n.signBit())
}

// IntBits returns the bits of the int64. The number must have no fraction.
func (n Short) IntBits() uint64 {
	if n.kinds.Has(kind.Negative) {
		return -n.digits
	}
	return n.digits
}
