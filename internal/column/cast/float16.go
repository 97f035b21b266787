package cast

import "math"

// ToFloat16 rounds to the nearest float16, ties to even. Libraries go through float32, which rounds twice.
func ToFloat16(x float64) uint16 {
	sign := uint16(math.Float64bits(x)>>48) & 0x8000
	switch x = math.Abs(x); {
	case math.IsNaN(x):
		return sign | 0x7e00
	case x >= 1<<16:
		return sign | 0x7c00
	}
	_, exponent := math.Frexp(max(x, 0x1p-14))
	// The leading bit of the significand carries into the exponent field.
	return sign | (uint16(exponent+13)<<10 + uint16(math.RoundToEven(math.Ldexp(x, 11-exponent))))
}

// FromFloat16 is exact. The Arrow library misreads subnormal values.
func FromFloat16(h uint16) float64 {
	exponent, significand := int(h>>10&0x1f), float64(h&0x3ff)
	var x float64
	switch {
	case exponent == 0:
		x = math.Ldexp(significand, -24)
	case exponent < 0x1f:
		x = math.Ldexp(1024+significand, exponent-25)
	case significand == 0:
		x = math.Inf(1)
	default:
		x = math.NaN()
	}
	return math.Copysign(x, float64(int16(h)))
}
