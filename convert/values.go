package convert

import (
	"encoding/binary"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/flightsrv/flightsrv/internal/half"
	"github.com/flightsrv/flightsrv/internal/vector"
	"github.com/flightsrv/flightsrv/schema"
)

func (p *plan) casts(f *schema.Field) bool {
	return p.dtype != "" && f.DType.IsFloat() && f.DType != p.dtype
}

// checkAndCast is a vector.Rewriter. It refuses values that would make the parts invalid Parquet.
func (p *plan) checkAndCast(_ schema.Path, f *schema.Field, v *vector.Vector) (*vector.Vector, error) {
	rank := len(f.Shape)
	elements := v.Elements(rank)
	switch {
	case p.casts(f):
		return castFloats(v, rank, p.dtype)
	case f.DType.IsText():
		for i := range elements.Present() {
			if text := elements.Values[elements.Lengths.Start(i):elements.Lengths.Start(i+1)]; !utf8.Valid(text) {
				return nil, v.Errorf(rank, elements.Slot(i), "%.40q is not UTF-8; mend it, or make the column binary", text)
			}
		}
	case f.DType == schema.Map:
		if entries := elements.Children[0]; entries.Children[0].Nulls > 0 {
			return nil, v.Errorf(rank+1, slices.Index(entries.Children[0].Valid, false), "a map has a null key; drop that entry")
		}
	}
	return v, nil
}

// castFloats rounds to the nearest value, and refuses to turn a finite one into infinity.
func castFloats(v *vector.Vector, rank int, to schema.DType) (*vector.Vector, error) {
	from := v.Elements(rank)
	cast := *from
	cast.Width = to.Width()
	cast.Values = make([]byte, cast.Width*from.Present())
	le := binary.LittleEndian
	for i := range from.Present() {
		var x float64
		switch from.Width {
		case 2:
			x = half.Decode(le.Uint16(from.Values[2*i:]))
		case 4:
			x = float64(math.Float32frombits(le.Uint32(from.Values[4*i:])))
		default:
			x = math.Float64frombits(le.Uint64(from.Values[8*i:]))
		}
		// The least magnitudes that round to infinity.
		const halfLimit, singleLimit = 65520, 0x1.ffffffp127
		var overflows bool
		switch cast.Width {
		case 2:
			le.PutUint16(cast.Values[2*i:], half.Encode(x))
			overflows = math.Abs(x) >= halfLimit
		case 4:
			le.PutUint32(cast.Values[4*i:], math.Float32bits(float32(x)))
			overflows = math.Abs(x) >= singleLimit
		default:
			le.PutUint64(cast.Values[8*i:], math.Float64bits(x))
		}
		if overflows && !math.IsInf(x, 0) {
			return nil, v.Errorf(rank, from.Slot(i), "%g overflows %s; scale the column, or choose a wider dtype", x, to)
		}
	}
	return v.WithElements(rank, &cast), nil
}
