// Package cast turns values of one dtype into another's. A value is rounded only if it becomes a float:
// otherwise it fits exactly, or is refused.
package cast

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/schema"
)

var le = binary.LittleEndian

// Value returns a function that converts one value of a fixed width. Its errors end in remedy.
func Value(from arrow.DataType, dtype schema.DType, remedy string) func(dst, src []byte) error {
	to := dtype.Arrow()
	misfit := func(value any) error {
		return fmt.Errorf("%v does not fit %s, the column's type; %s", value, dtype, remedy)
	}
	fromSigned, toSigned := arrow.IsSignedInteger(from.ID()), arrow.IsSignedInteger(to.ID())
	switch {
	case arrow.IsFloating(from.ID()) && dtype.IsFloat():
		return func(dst, src []byte) error { return putFloat(dst, FloatOf(src)) }
	case arrow.IsFloating(from.ID()) && dtype.IsInteger():
		return func(dst, src []byte) error {
			x := FloatOf(src)
			if n := (Integer{uint64(math.Abs(x)), x < 0}); !(math.Abs(x) < 0x1p64) || x != math.Trunc(x) || !n.put(dst, toSigned) {
				return misfit(x)
			}
			return nil
		}
	case arrow.IsInteger(from.ID()) && dtype.IsFloat():
		return func(dst, src []byte) error {
			n := IntegerOf(src, fromSigned)
			if x, exact := n.Float(); exact {
				return putFloat(dst, x)
			}
			return misfit(n)
		}
	case arrow.IsInteger(from.ID()) && dtype.IsInteger():
		return func(dst, src []byte) error {
			if n := IntegerOf(src, fromSigned); !n.put(dst, toSigned) {
				return misfit(n)
			}
			return nil
		}
	case arrow.IsDecimal(from.ID()) && arrow.IsDecimal(to.ID()):
		return rescaleDecimals(from.(arrow.DecimalType), to.(arrow.DecimalType), misfit)
	case from.ID() == to.ID() && (to.ID() == arrow.TIMESTAMP || to.ID() == arrow.DURATION):
		return rescaleTimes(from.(arrow.TemporalWithUnit), to.(arrow.TemporalWithUnit), misfit)
	}
	return func(_, _ []byte) error { return misfit("a value of type " + from.String()) }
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
	was, is, limit := power(10, from.GetScale()), power(10, to.GetScale()), power(10, to.GetPrecision())
	toSpan := power(2, int32(to.BitWidth())) // of two's complement
	return func(dst, src []byte) error {
		n := unscaled(src)
		scaled, rest := new(big.Int).QuoRem(new(big.Int).Mul(n, is), was, new(big.Int))
		if rest.Sign() != 0 || scaled.CmpAbs(limit) >= 0 {
			return misfit(new(big.Rat).SetFrac(n, was).FloatString(int(from.GetScale())))
		}
		slices.Reverse(scaled.Mod(scaled, toSpan).FillBytes(dst))
		return nil
	}
}
