package transform

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/internal/column/cast"
	"github.com/flightsrv/flightsrv/schema"
)

// toFloats converts values to float32. It fails if an integer is rounded, since that may be an id, or if a float overflows.
type toFloats func(dst []float32, src []byte) error

// floatsFrom returns nil for float32 itself, and for what is not a number or a bool.
func floatsFrom(dtype schema.DType) toFloats {
	return map[schema.DType]toFloats{
		"int8": fromIntegers[int8], "int16": fromIntegers[int16], "int32": fromIntegers[int32], "int64": fromIntegers[int64],
		"uint8": fromIntegers[uint8], "uint16": fromIntegers[uint16], "uint32": fromIntegers[uint32], "uint64": fromIntegers[uint64],
		"bool": fromIntegers[uint8], "float16": fromFloat16, "float64": fromFloat64,
	}[dtype]
}

func fromIntegers[T arrow.IntType | arrow.UintType](dst []float32, src []byte) error {
	const precision = 24 // bits
	integers := arrow.GetData[T](src)[:len(dst)]
	var seen uint64
	for i, n := range integers {
		dst[i] = float32(n)
		seen |= uint64(n)
	}
	if seen < 1<<precision {
		return nil
	}
	for i, n := range integers {
		size := uint64(n)
		if n < 0 {
			size = -size
		}
		if bits.Len64(size)-bits.TrailingZeros64(size) > precision {
			return fmt.Errorf(`%d would become %.0f; "encode" an id, or to have a quantity rounded, "cast" it to float64 first`, n, dst[i])
		}
	}
	return nil
}

func fromFloat16(dst []float32, src []byte) error {
	for i, half := range arrow.GetData[uint16](src) {
		dst[i] = float32(cast.FromFloat16(half))
	}
	return nil
}

func fromFloat64(dst []float32, src []byte) error {
	const overflow = 0x1.ffffffp127 // the smallest magnitude that rounds to infinity
	for i, x := range arrow.GetData[float64](src)[:len(dst)] {
		if dst[i] = float32(x); math.Abs(x) >= overflow && !math.IsInf(x, 0) {
			return fmt.Errorf("%g would become infinite; scale the column, or leave it out", x)
		}
	}
	return nil
}
