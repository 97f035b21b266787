package cast

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/schema"
)

// Parse returns the bytes of a value that is given as text. The empty text is a zero of any dtype.
func Parse(text string, dtype schema.DType) ([]byte, error) {
	value, wide := make([]byte, dtype.Width()), make([]byte, 8)
	if dtype.IsBytes() {
		return []byte(text), nil
	} else if text == "" {
		return value, nil
	}
	var from schema.DType
	if n, err := strconv.ParseInt(cmp.Or(map[string]string{"true": "1", "false": "0"}[text], text), 10, 64); err == nil {
		from, wide = schema.Int64, le.AppendUint64(nil, uint64(n))
	} else if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		from, wide = "uint64", le.AppendUint64(nil, n)
	} else if x, err := strconv.ParseFloat(text, 64); err == nil && putFloat(wide, x) == nil {
		from = schema.Float64
	}
	as := dtype
	if IsTime(dtype) {
		as = schema.DType(fmt.Sprint("int", 8*dtype.Width()))
	}
	if from != "" && (as.IsNumber() || as == schema.Bool) {
		if Values(from, as, "")(value, wide) == nil {
			return value, nil
		}
	} else if t := dtype.Arrow(); IsTime(dtype) || (t != nil && arrow.IsDecimal(t.ID())) {
		b := array.NewBuilder(memory.DefaultAllocator, t)
		if b.AppendValueFromString(text) == nil && b.NullN() == 0 {
			return b.NewArray().Data().Buffers()[1].Bytes()[:len(value)], nil
		}
	} else if text == "0" {
		return value, nil
	}
	return nil, fmt.Errorf("%.60q is not a value of %s", text, dtype)
}
