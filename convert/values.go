package convert

import (
	"encoding/binary"
	"math"
	"slices"
	"unicode/utf8"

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
			x = fromHalf(le.Uint16(from.Values[2*i:]))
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
			le.PutUint16(cast.Values[2*i:], toHalf(x))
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

// toHalf rounds once, to even. Libraries go through float32, and so round twice.
func toHalf(x float64) uint16 {
	sign := uint16(math.Float64bits(x)>>48) & 0x8000
	switch x = math.Abs(x); {
	case math.IsNaN(x):
		return sign | 0x7e00
	case x >= 1<<16:
		return sign | 0x7c00
	}
	_, exponent := math.Frexp(max(x, 0x1p-14))
	// The leading bit of the significand carries into the exponent field.
	return sign | (uint16(exponent+13)<<10 + uint16(math.RoundToEven(math.Ldexp(x, 11-exponent))))
}

func fromHalf(h uint16) float64 {
	exponent, significand := int(h>>10&0x1f), float64(h&0x3ff)
	var x float64
	switch {
	case exponent == 0:
		x = math.Ldexp(significand, -24)
	case exponent < 0x1f:
		x = math.Ldexp(1024+significand, exponent-25)
	case significand == 0:
		x = math.Inf(1)
	default:
		x = math.NaN()
	}
	return math.Copysign(x, float64(int16(h)))
}
