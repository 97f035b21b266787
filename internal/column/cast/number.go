package cast

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"slices"
)

// FloatOf reads a float of any width.
func FloatOf(src []byte) float64 {
	switch len(src) {
	case 2:
		return FromFloat16(le.Uint16(src))
	case 4:
		return float64(math.Float32frombits(le.Uint32(src)))
	}
	return math.Float64frombits(le.Uint64(src))
}

// PutFloat writes the nearest float of any width. It fails if a finite value would become infinite.
func PutFloat(dst []byte, x float64) error {
	limit := math.Inf(1) // the smallest magnitude that rounds to infinity
	switch len(dst) {
	case 2:
		le.PutUint16(dst, ToFloat16(x))
		limit = 65520
	case 4:
		le.PutUint32(dst, math.Float32bits(float32(x)))
		limit = 0x1.ffffffp127
	default:
		le.PutUint64(dst, math.Float64bits(x))
	}
	if math.Abs(x) >= limit && !math.IsInf(x, 0) {
		return fmt.Errorf("%g overflows float%d; scale the column, or choose a wider dtype", x, 8*len(dst))
	}
	return nil
}

// Integer holds any signed or unsigned value.
type Integer struct {
	Magnitude uint64
	Negative  bool
}

// IntegerOf reads an integer of any width.
func IntegerOf(src []byte, signed bool) Integer {
	var wide [8]byte
	copy(wide[:], src)
	unusedBits := 64 - 8*len(src)
	if n := int64(le.Uint64(wide[:])) << unusedBits >> unusedBits; signed && n < 0 {
		return Integer{-uint64(n), true}
	}
	return Integer{Magnitude: le.Uint64(wide[:])}
}

func (n Integer) String() string {
	if n.Negative {
		return fmt.Sprint("-", n.Magnitude)
	}
	return fmt.Sprint(n.Magnitude)
}

// Float returns the nearest float.
func (n Integer) Float() (x float64, exact bool) {
	x = float64(n.Magnitude)
	if exact = x < 0x1p64 && uint64(x) == n.Magnitude; n.Negative {
		x = -x
	}
	return x, exact
}

// put writes n to dst, and reports whether it fits.
func (n Integer) put(dst []byte, signed bool) bool {
	var wide [8]byte
	if le.PutUint64(wide[:], n.Magnitude); n.Negative {
		le.PutUint64(wide[:], -n.Magnitude)
	}
	copy(dst, wide[:])
	return IntegerOf(dst, signed) == n
}

// Int64 wraps around if n does not fit.
func (n Integer) Int64() int64 {
	if n.Negative {
		return -int64(n.Magnitude)
	}
	return int64(n.Magnitude)
}

// Compare is like cmp.Compare.
func (n Integer) Compare(m Integer) int {
	switch {
	case n.Negative && m.Negative:
		return cmp.Compare(m.Magnitude, n.Magnitude)
	case n.Negative:
		return -1
	case m.Negative:
		return 1
	}
	return cmp.Compare(n.Magnitude, m.Magnitude)
}

// unscaled reads a decimal as an integer, without its scale.
func unscaled(src []byte) *big.Int {
	src = slices.Clone(src)
	slices.Reverse(src)
	n := new(big.Int).SetBytes(src)
	if src[0] >= 0x80 {
		n.Sub(n, power(2, int32(8*len(src))))
	}
	return n
}

// PutUnscaled writes a decimal, given as an integer without its scale. It must fit.
func PutUnscaled(dst []byte, n *big.Int) {
	if n.Sign() < 0 { // two's complement
		modulus := new(big.Int).Lsh(big.NewInt(1), uint(8*len(dst)))
		n = modulus.Add(modulus, n)
	}
	slices.Reverse(n.FillBytes(dst))
}

func power(base int64, exponent int32) *big.Int {
	return new(big.Int).Exp(big.NewInt(base), big.NewInt(int64(exponent)), nil)
}

// DecimalOf returns the float that is nearest to a decimal.
func DecimalOf(src []byte, scale int32) float64 {
	x, _ := new(big.Rat).SetFrac(unscaled(src), power(10, scale)).Float64()
	return x
}
