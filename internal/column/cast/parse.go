package cast

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/schema"
)

// plainNaN is the NaN of NumPy and C. Go's has another bit set, so a null filled here would differ from one filled by a reader.
const plainNaN = 0x7ff8 << 48

// Parse returns the bytes of a value that is written as text. For "" and "0" it may return nil, which means zero.
func Parse(text string, dtype schema.DType) ([]byte, error) {
	if dtype.IsBytes() {
		return []byte(text), nil
	} else if text == "" || text == "0" {
		return nil, nil
	}
	var value []byte
	if decimal, ok := dtype.Arrow().(arrow.DecimalType); ok {
		value = parseDecimal(text, decimal)
	} else if dtype.IsNumber() || dtype == schema.Bool {
		value = parseNumber(text, dtype)
	} else if Unit(dtype) > 0 {
		value = parseTime(text, dtype)
	}
	if value == nil {
		return nil, fmt.Errorf("%.60q is not a value of %s", text, dtype)
	}
	return value, nil
}

func parseNumber(text string, dtype schema.DType) []byte {
	var from schema.DType
	var word uint64
	if text == "true" || text == "false" {
		text = map[string]string{"true": "1", "false": "0"}[text]
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && !dtype.IsFloat() {
		from, word = schema.Int64, uint64(n)
	} else if n, err := strconv.ParseUint(text, 10, 64); err == nil && !dtype.IsFloat() {
		from, word = "uint64", n
	} else if x, err := strconv.ParseFloat(text, 64); err == nil && (dtype.IsFloat() || isExact(text, x)) {
		if from, word = schema.Float64, math.Float64bits(x); math.IsNaN(x) {
			word = plainNaN
		}
	} else {
		return nil
	}
	value := make([]byte, dtype.Width())
	if Values(from, dtype, nil)(value, le.AppendUint64(nil, word)) != nil {
		return nil
	}
	return value
}

// isExact reports whether text parsed to x without rounding. Beyond 2^53, its writer may have rounded it already.
func isExact(text string, x float64) bool {
	written, ok := new(big.Rat).SetString(text)
	return ok && math.Abs(x) <= 1<<53 && written.Cmp(new(big.Rat).SetFloat64(x)) == 0
}

// parseTime also accepts an integer, as a count of the dtype's units.
func parseTime(text string, dtype schema.DType) []byte {
	if count := parseNumber(text, countType(dtype)); count != nil {
		return count
	}
	if d, err := time.ParseDuration(text); err == nil && d%Unit(dtype) != 0 { // Arrow's builder would round it
		return nil
	}
	t := dtype.Arrow()
	if timestamp, ok := t.(*arrow.TimestampType); ok { // Arrow's builder needs an offset if the type has a zone
		n, err := arrow.TimestampFromString(text, timestamp.Unit)
		if err != nil {
			return nil
		}
		return le.AppendUint64(nil, uint64(n))
	}
	b := array.NewBuilder(memory.DefaultAllocator, t)
	if b.AppendValueFromString(text) != nil || b.NullN() > 0 {
		return nil
	}
	return b.NewArray().Data().Buffers()[1].Bytes()[:dtype.Width()]
}

func parseDecimal(text string, t arrow.DecimalType) []byte {
	if _, exponent, _ := strings.Cut(strings.ToLower(text), "e"); len(exponent) > 3 || strings.Trim(text, "+-.0123456789eE") != "" {
		return nil
	}
	x, ok := new(big.Rat).SetString(text)
	if !ok || !x.Mul(x, new(big.Rat).SetInt(power(10, t.GetScale()))).IsInt() || x.Num().CmpAbs(power(10, t.GetPrecision())) >= 0 {
		return nil
	}
	value := make([]byte, t.BitWidth()/8)
	PutUnscaled(value, x.Num())
	return value
}
