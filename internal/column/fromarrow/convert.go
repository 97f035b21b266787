package fromarrow

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/internal/column/cast"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/schema"
)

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
	if arrow.TypeEqual(from, dtype.Arrow()) {
		return values
	}
	return converted{from: values, width: dtype.Width(), convert: cast.Value(from, dtype, "mend it, or choose a type with --type")}
}
