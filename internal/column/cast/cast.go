// Package cast converts values between dtypes. Only floats are rounded: any other result is exact, or an error.
package cast

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

var le = binary.LittleEndian

// Func converts the values in src, and writes them to dst.
type Func = func(dst, src []byte) error

// Value returns a Func for one fixed-width value. Its errors end with remedy.
func Value(from arrow.DataType, dtype schema.DType, remedy fault.Text) Func {
	to := dtype.Arrow()
	refuse := func(value any) error {
		return fault.Errorf("%v does not fit %s, the column's type; %s", value, dtype, remedy)
	}
	fromSigned, toSigned := arrow.IsSignedInteger(from.ID()), arrow.IsSignedInteger(to.ID())
	switch {
	case arrow.IsFloating(from.ID()) && dtype.IsFloat():
		return func(dst, src []byte) error { return PutFloat(dst, FloatOf(src)) }
	case arrow.IsFloating(from.ID()) && dtype.IsInteger():
		return func(dst, src []byte) error {
			x := FloatOf(src)
			if n := (Integer{uint64(math.Abs(x)), x < 0}); !(math.Abs(x) < 0x1p64) || x != math.Trunc(x) || !n.put(dst, toSigned) {
				return refuse(x)
			}
			return nil
		}
	case arrow.IsInteger(from.ID()) && dtype.IsFloat():
		return func(dst, src []byte) error {
			n := IntegerOf(src, fromSigned)
			if x, exact := n.Float(); exact {
				return PutFloat(dst, x)
			}
			return refuse(n)
		}
	case arrow.IsInteger(from.ID()) && dtype.IsInteger():
		return func(dst, src []byte) error {
			if n := IntegerOf(src, fromSigned); !n.put(dst, toSigned) {
				return refuse(n)
			}
			return nil
		}
	case arrow.IsDecimal(from.ID()) && arrow.IsDecimal(to.ID()):
		return rescaleDecimals(from.(arrow.DecimalType), to.(arrow.DecimalType), refuse)
	case from.ID() == to.ID() && (to.ID() == arrow.TIMESTAMP || to.ID() == arrow.DURATION):
		return rescaleTimes(from.(arrow.TemporalWithUnit), to.(arrow.TemporalWithUnit), refuse)
	}
	return func(_, _ []byte) error { return refuse("a value of type " + from.String()) }
}

func rescaleTimes(from, to arrow.TemporalWithUnit, refuse func(any) error) Func {
	fromUnit, toUnit := int64(from.TimeUnit().Multiplier()), int64(to.TimeUnit().Multiplier())
	up, down := max(fromUnit/toUnit, 1), max(toUnit/fromUnit, 1)
	return func(dst, src []byte) error {
		n := int64(le.Uint64(src))
		if n%down != 0 || n*up/up != n {
			return refuse(fmt.Sprintf("the time %d %s", n, from.TimeUnit()))
		}
		le.PutUint64(dst, uint64(n*up/down))
		return nil
	}
}

func rescaleDecimals(from, to arrow.DecimalType, refuse func(any) error) Func {
	fromUnit, toUnit, limit := power(10, from.GetScale()), power(10, to.GetScale()), power(10, to.GetPrecision())
	return func(dst, src []byte) error {
		n := unscaled(src)
		scaled, remainder := new(big.Int).QuoRem(new(big.Int).Mul(n, toUnit), fromUnit, new(big.Int))
		if remainder.Sign() != 0 || scaled.CmpAbs(limit) >= 0 {
			return refuse(new(big.Rat).SetFrac(n, fromUnit).FloatString(int(from.GetScale())))
		}
		PutUnscaled(dst, scaled)
		return nil
	}
}
