package cast

import (
	"fmt"
	"math"
	"math/big"
	"time"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// Unit returns the unit of a date, time or duration, and 0 for any other dtype.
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

// Values returns a Func for any number of values, or nil if the dtypes cannot be converted. Unlike Value, it also
// converts between bools and numbers, and from times and decimals to numbers.
func Values(from, to schema.DType, remedy fault.Text) Func {
	var one Func
	switch decimal, isDecimal := from.Arrow().(arrow.DecimalType); {
	case from == schema.Bool && to.IsNumber():
		return Values("uint8", to, remedy)
	case Unit(from) > 0 && to.IsNumber():
		return Values(countType(from), to, remedy)
	case from.IsNumber() && to == schema.Bool:
		one = toBool(from, remedy)
	case isDecimal && to.IsFloat():
		one = func(dst, src []byte) error { return PutFloat(dst, DecimalOf(src, decimal.GetScale())) }
	case isDecimal && to.IsInteger():
		one = fromWholeDecimal(decimal, to, remedy)
	case from.Width() > 0 && schema.Wider(from, to) != "":
		one = Value(from.Arrow(), to, remedy)
	default:
		return nil
	}
	if fast := fastLoop(from, to, one); fast != nil {
		return fast
	}
	in, out := from.Width(), to.Width()
	return func(dst, src []byte) error {
		for ; len(src) > 0; dst, src = dst[out:], src[in:] {
			if err := one(dst[:out], src[:in]); err != nil {
				return err
			}
		}
		return nil
	}
}

// RefuseRounding wraps a conversion from integers to floats. It refuses a value that would be rounded, which may be an id.
func RefuseRounding(from, to schema.DType, convert Func) Func {
	const alwaysExact = 1 << 11 // even float16 holds every integer below this
	in, out, signed := from.Width(), to.Width(), from.IsSigned()
	if in < out || out == 8 { // every value fits, or else convert checks it
		return convert
	}
	return func(dst, src []byte) error {
		if err := convert(dst, src); err != nil {
			return err
		}
		for ; len(src) > 0; dst, src = dst[out:], src[in:] {
			if x := FloatOf(dst[:out]); math.Abs(x) >= alwaysExact {
				n := IntegerOf(src[:in], signed)
				if want, exact := n.Float(); !exact || x != want {
					return fmt.Errorf(`%v would become %.0f as %s; "encode" an id, or to have a quantity rounded, "cast" it to float64 first`, n, x, to)
				}
			}
		}
		return nil
	}
}

// countType returns the integer dtype in which a time is stored.
func countType(d schema.DType) schema.DType { return schema.DType(fmt.Sprint("int", 8*d.Width())) }

func toBool(from schema.DType, remedy fault.Text) Func {
	isFloat, signed := from.IsFloat(), from.IsSigned()
	return func(dst, src []byte) error {
		x, _ := IntegerOf(src, signed).Float()
		if isFloat {
			x = FloatOf(src)
		}
		if x != 0 && x != 1 {
			return fault.Errorf("%v is neither 0 nor 1, as a bool has to be; %s", x, remedy)
		}
		dst[0] = byte(x)
		return nil
	}
}

func fromWholeDecimal(from arrow.DecimalType, to schema.DType, remedy fault.Text) Func {
	unit, signed := power(10, from.GetScale()), to.IsSigned()
	return func(dst, src []byte) error {
		x := new(big.Rat).SetFrac(unscaled(src), unit)
		if size := new(big.Int).Abs(x.Num()); !x.IsInt() || !size.IsUint64() || !(Integer{size.Uint64(), x.Sign() < 0}).put(dst, signed) {
			return fault.Errorf("%s does not fit %s; %s", x.FloatString(int(from.GetScale())), to, remedy)
		}
		return nil
	}
}

// fastLoop returns a typed loop for the common casts of pixels and tokens, or nil.
func fastLoop(from, to schema.DType, one Func) Func {
	loopTo := map[schema.DType]func(schema.DType, Func) Func{
		"int8": loopFrom[int8], "int16": loopFrom[int16], "int32": loopFrom[int32], "int64": loopFrom[int64],
		"uint8": loopFrom[uint8], "uint16": loopFrom[uint16], "uint32": loopFrom[uint32],
	}[from]
	if loopTo == nil {
		return nil
	}
	return loopTo(to, one)
}

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32
}

func loopFrom[From integer](to schema.DType, one Func) Func {
	if to == schema.Int64 {
		return widen[From]
	}
	return map[schema.DType]Func{
		"int32": loop[From, int32](one), "float32": loop[From, float32](one), "float64": loop[From, float64](one),
	}[to]
}

// widen needs no check, since int64 holds every From.
func widen[From integer](dst, src []byte) error {
	narrow := arrow.GetData[From](src)
	wide := arrow.GetData[int64](dst)[:len(narrow)]
	for i, x := range narrow {
		wide[i] = int64(x)
	}
	return nil
}

// loop converts small values itself, since every To holds them exactly. It passes the others to one.
func loop[From integer, To int32 | float32 | float64](one Func) Func {
	in, out := int(unsafe.Sizeof(From(0))), int(unsafe.Sizeof(To(0)))
	return func(dst, src []byte) error {
		converted := arrow.GetData[To](dst)
		for i, x := range arrow.GetData[From](src) {
			if converted[i] = To(x); int64(x) < -1<<24 || int64(x) > 1<<24 {
				if err := one(dst[i*out:][:out], src[i*in:][:in]); err != nil {
					return err
				}
			}
		}
		return nil
	}
}
