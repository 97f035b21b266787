package cast

import (
	"fmt"
	"math/big"
	"time"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/schema"
)

// Unit returns what a dtype of times counts in, and 0 for any other.
func Unit(d schema.DType) time.Duration {
	switch t := d.Arrow().(type) {
	case arrow.TemporalWithUnit:
		return t.TimeUnit().Multiplier()
	case *arrow.Date32Type:
		return 24 * time.Hour
	case *arrow.Date64Type:
		return time.Millisecond
	}
	return 0
}

// Values returns a function that converts a run of values, or nil if no value could be converted.
// Beyond what Value does, it reads a bool as 0 or 1, a time as its count of units, and a decimal as any number.
func Values(from, to schema.DType, remedy string) func(dst, src []byte) error {
	var one func(dst, src []byte) error
	switch decimal, isDecimal := from.Arrow().(arrow.DecimalType); {
	case from == schema.Bool && to.IsNumber():
		return Values("uint8", to, remedy)
	case Unit(from) > 0 && to.IsNumber():
		return Values(countOf(from), to, remedy)
	case from.IsNumber() && to == schema.Bool:
		one = toBool(from, remedy)
	case isDecimal && to.IsFloat():
		one = func(dst, src []byte) error { return putFloat(dst, DecimalOf(src, decimal.GetScale())) }
	case isDecimal && to.IsInteger():
		one = fromWholeDecimal(decimal, to, remedy)
	case from.Width() > 0 && schema.Wider(from, to) != "":
		one = Value(from.Arrow(), to, remedy)
	default:
		return nil
	}
	if bulk := fromIntegers(from, to, one); bulk != nil {
		return bulk
	}
	was, is := from.Width(), to.Width()
	return func(dst, src []byte) error {
		for ; len(src) > 0; dst, src = dst[is:], src[was:] {
			if err := one(dst[:is], src[:was]); err != nil {
				return err
			}
		}
		return nil
	}
}

// Exactly makes a conversion from integers to floats refuse a value that it would round, since that may be an id.
func Exactly(from, to schema.DType, convert func(dst, src []byte) error) func(dst, src []byte) error {
	was, is, signed := from.Width(), to.Width(), arrow.IsSignedInteger(from.Arrow().ID())
	if was < is || is == 8 { // every value fits, or else convert checks it
		return convert
	}
	return func(dst, src []byte) error {
		if err := convert(dst, src); err != nil {
			return err
		}
		for ; len(src) > 0; dst, src = dst[is:], src[was:] {
			if x := FloatOf(dst[:is]); x > -exactInHalf && x < exactInHalf {
				continue
			} else if n := IntegerOf(src[:was], signed); !n.equals(x) {
				return fmt.Errorf(`%v would become %.0f as %s; "encode" an id, or to have a quantity rounded, "cast" it to float64 first`, n, x, to)
			}
		}
		return nil
	}
}

// exactInHalf is the integer up to which even float16 holds every one.
const exactInHalf = 1 << 11

func (n Integer) equals(x float64) bool {
	own, exact := n.Float()
	return exact && own == x
}

// countOf returns the integer that a dtype of times counts its units in.
func countOf(d schema.DType) schema.DType { return schema.DType(fmt.Sprint("int", 8*d.Width())) }

func toBool(from schema.DType, remedy string) converter {
	isFloat, signed := from.IsFloat(), arrow.IsSignedInteger(from.Arrow().ID())
	return func(dst, src []byte) error {
		x, _ := IntegerOf(src, signed).Float()
		if isFloat {
			x = FloatOf(src)
		}
		if x != 0 && x != 1 {
			return fmt.Errorf("%v is neither 0 nor 1, as a bool has to be; %s", x, remedy)
		}
		dst[0] = byte(x)
		return nil
	}
}

func fromWholeDecimal(from arrow.DecimalType, to schema.DType, remedy string) converter {
	unit, signed := power(10, from.GetScale()), arrow.IsSignedInteger(to.Arrow().ID())
	return func(dst, src []byte) error {
		x := new(big.Rat).SetFrac(unscaled(src), unit)
		if size := new(big.Int).Abs(x.Num()); !x.IsInt() || !size.IsUint64() || !(Integer{size.Uint64(), x.Sign() < 0}).put(dst, signed) {
			return fmt.Errorf("%s does not fit %s; %s", x.FloatString(int(from.GetScale())), to, remedy)
		}
		return nil
	}
}

type converter = func(dst, src []byte) error

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32
}

// fromIntegers has a loop for each pair of types, since whole batches of pixels and tokens go through it.
func fromIntegers(from, to schema.DType, one converter) converter {
	switch from {
	case "int8":
		return fromInteger[int8](to, one)
	case "int16":
		return fromInteger[int16](to, one)
	case "int32":
		return fromInteger[int32](to, one)
	case "int64":
		return fromInteger[int64](to, one)
	case "uint8":
		return fromInteger[uint8](to, one)
	case "uint16":
		return fromInteger[uint16](to, one)
	case "uint32":
		return fromInteger[uint32](to, one)
	}
	return nil
}

func fromInteger[From integer](to schema.DType, one converter) converter {
	switch to {
	case "int32":
		return loop[From, int32](one)
	case "int64":
		return loop[From, int64](one)
	case "float32":
		return loop[From, float32](one)
	case "float64":
		return loop[From, float64](one)
	}
	return nil
}

// loop leaves to one the values that do not plainly fit.
func loop[From integer, To int32 | int64 | float32 | float64](one converter) converter {
	was, is := int(unsafe.Sizeof(From(0))), int(unsafe.Sizeof(To(0)))
	return func(dst, src []byte) error {
		values := unsafe.Slice((*From)(unsafe.Pointer(unsafe.SliceData(src))), len(src)/was)
		converted := unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(dst))), len(values))
		for i, x := range values {
			if converted[i] = To(x); int64(x) < -1<<24 || int64(x) > 1<<24 {
				if err := one(dst[i*is:][:is], src[i*was:][:was]); err != nil {
					return err
				}
			}
		}
		return nil
	}
}
