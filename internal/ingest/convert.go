package ingest

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/internal/half"
	"github.com/flightsrv/flightsrv/internal/vector"
	"github.com/flightsrv/flightsrv/schema"
)

var le = binary.LittleEndian

// converted reads values of one dtype as another's.
type converted struct {
	from    fixed
	width   int
	convert func(dst, src []byte) error // one value
}

func (c converted) Weight(lo, hi int) int64 { return int64(hi-lo) * int64(c.width) }

func (c converted) AppendTo(v *vector.Vector, lo, hi int) error {
	v.AppendSlots(true, hi-lo)
	at, size := len(v.Values), (hi-lo)*c.width
	v.Values = slices.Grow(v.Values, size)[:at+size]
	for i := lo; i < hi; i, at = i+1, at+c.width {
		if err := c.convert(v.Values[at:at+c.width], c.from.values[i*c.from.width:(i+1)*c.from.width]); err != nil {
			return err
		}
	}
	return nil
}

func convertTo(dtype schema.DType, from arrow.DataType, values fixed) Column {
	to := dtype.Arrow()
	if arrow.TypeEqual(from, to) {
		return values
	}
	c := converted{from: values, width: dtype.Width()}
	misfit := func(value any) error {
		return fmt.Errorf("%v does not fit %s, the column's type; mend it, or choose a type with --type", value, dtype)
	}
	switch signed := arrow.IsSignedInteger; {
	case arrow.IsFloating(from.ID()) && dtype.IsFloat():
		c.convert = func(dst, src []byte) error { return putFloat(dst, floatOf(src)) }
	case arrow.IsFloating(from.ID()) && dtype.IsInteger():
		c.convert = func(dst, src []byte) error {
			x := floatOf(src)
			if n := (integer{uint64(math.Abs(x)), x < 0}); !(math.Abs(x) < 0x1p64) || x != math.Trunc(x) || !n.put(dst, signed(to.ID())) {
				return misfit(x)
			}
			return nil
		}
	case arrow.IsInteger(from.ID()) && dtype.IsNumber():
		c.convert = func(dst, src []byte) error {
			n := integerOf(src, signed(from.ID()))
			if x, exact := n.float(); exact && arrow.IsFloating(to.ID()) {
				return putFloat(dst, x)
			} else if arrow.IsFloating(to.ID()) || !n.put(dst, signed(to.ID())) {
				return misfit(n)
			}
			return nil
		}
	case arrow.IsDecimal(from.ID()) && arrow.IsDecimal(to.ID()):
		c.convert = rescaleDecimals(from.(arrow.DecimalType), to.(arrow.DecimalType), misfit)
	case from.ID() == to.ID() && (to.ID() == arrow.TIMESTAMP || to.ID() == arrow.DURATION):
		c.convert = rescaleTimes(from.(arrow.TemporalWithUnit), to.(arrow.TemporalWithUnit), misfit)
	default:
		c.convert = func(_, _ []byte) error { return misfit("a value of type " + from.String()) }
	}
	return c
}

func floatOf(src []byte) float64 {
	switch len(src) {
	case 2:
		return half.Decode(le.Uint16(src))
	case 4:
		return float64(math.Float32frombits(le.Uint32(src)))
	}
	return math.Float64frombits(le.Uint64(src))
}

// putFloat rounds to the nearest value, and refuses to turn a finite one into infinity.
func putFloat(dst []byte, x float64) error {
	limit := math.Inf(1)
	switch len(dst) {
	case 2:
		le.PutUint16(dst, half.Encode(x))
		limit = half.Limit
	case 4:
		le.PutUint32(dst, math.Float32bits(float32(x)))
		limit = half.SingleLimit
	default:
		le.PutUint64(dst, math.Float64bits(x))
	}
	if math.Abs(x) >= limit && !math.IsInf(x, 0) {
		return fmt.Errorf("%g overflows float%d; scale the column, or choose a wider dtype", x, 8*len(dst))
	}
	return nil
}

// integer holds any signed or unsigned value.
type integer struct {
	magnitude uint64
	negative  bool
}

func integerOf(src []byte, signed bool) integer {
	var wide [8]byte
	copy(wide[:], src)
	spare := 64 - 8*len(src)
	if n := int64(le.Uint64(wide[:])) << spare >> spare; signed && n < 0 {
		return integer{-uint64(n), true}
	}
	return integer{magnitude: le.Uint64(wide[:])}
}

func (n integer) String() string {
	if n.negative {
		return fmt.Sprint("-", n.magnitude)
	}
	return fmt.Sprint(n.magnitude)
}

func (n integer) float() (x float64, exact bool) {
	x = float64(n.magnitude)
	if exact = x < 0x1p64 && uint64(x) == n.magnitude; n.negative {
		x = -x
	}
	return x, exact
}

// put reports whether n fits.
func (n integer) put(dst []byte, signed bool) bool {
	var wide [8]byte
	if le.PutUint64(wide[:], n.magnitude); n.negative {
		le.PutUint64(wide[:], -n.magnitude)
	}
	copy(dst, wide[:])
	return integerOf(dst, signed) == n
}

func rescaleTimes(from, to arrow.TemporalWithUnit, misfit func(any) error) func(dst, src []byte) error {
	was, is := int64(from.TimeUnit().Multiplier()), int64(to.TimeUnit().Multiplier())
	up, down := max(was/is, 1), max(is/was, 1)
	return func(dst, src []byte) error {
		n := int64(le.Uint64(src))
		if n%down != 0 || n*up/up != n {
			return misfit(fmt.Sprintf("the time %d %s", n, from.TimeUnit()))
		}
		le.PutUint64(dst, uint64(n*up/down))
		return nil
	}
}

func rescaleDecimals(from, to arrow.DecimalType, misfit func(any) error) func(dst, src []byte) error {
	power := func(base int64, exponent int32) *big.Int {
		return new(big.Int).Exp(big.NewInt(base), big.NewInt(int64(exponent)), nil)
	}
	was, is, limit := power(10, from.GetScale()), power(10, to.GetScale()), power(10, to.GetPrecision())
	fromSpan, toSpan := power(2, int32(from.BitWidth())), power(2, int32(to.BitWidth())) // of two's complement
	return func(dst, src []byte) error {
		src = slices.Clone(src)
		slices.Reverse(src)
		n := new(big.Int).SetBytes(src)
		if src[0] >= 0x80 {
			n.Sub(n, fromSpan)
		}
		scaled, rest := new(big.Int).QuoRem(new(big.Int).Mul(n, is), was, new(big.Int))
		if rest.Sign() != 0 || scaled.CmpAbs(limit) >= 0 {
			return misfit(new(big.Rat).SetFrac(n, was).FloatString(int(from.GetScale())))
		}
		slices.Reverse(scaled.Mod(scaled, toSpan).FillBytes(dst))
		return nil
	}
}
