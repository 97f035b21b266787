package transform

import (
	"sync"

	"github.com/flightsrv/flightsrv/internal/column/cast"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// castBuffer is small enough to stay in the processor's L1 cache.
type castBuffer [8 << 10]byte

// conversion is a step that can fail only when the values are loaded.
type conversion func(*Batch, *vector.Vector) *vector.Vector

// converter converts a field's vectors, from dimension dim inwards, to the dtypes and members of another field.
func converter(name string, from, to *schema.Field, dim int, remedy fault.Text) conversion {
	around := func(inner conversion) conversion {
		return func(b *Batch, v *vector.Vector) *vector.Vector { return v.WithElements(1, inner(b, v.Children[0])) }
	}
	switch {
	case dim < len(from.Shape):
		return around(converter(name, from, to, dim+1, remedy))
	case from.DType == schema.Null:
		return func(_ *Batch, v *vector.Vector) *vector.Vector { return nulls(to, dim, v.Len) }
	case from.DType == schema.Map:
		return around(structConverter(name, from, to, remedy))
	case from.DType == schema.Struct:
		return structConverter(name, from, to, remedy)
	case from.DType == to.DType || from.DType.IsBytes():
		return func(_ *Batch, v *vector.Vector) *vector.Vector { return v }
	}
	convert, was, is := cast.Values(from.DType, to.DType, remedy), from.DType.Width(), to.DType.Width()
	if from.DType.IsInteger() && to.DType.IsFloat() {
		convert = cast.RefuseRounding(from.DType, to.DType, convert)
	}
	buffers := sync.Pool{New: func() any { return new(castBuffer) }}
	converting := func(b *Batch, load func([]byte, int)) func([]byte, int) {
		return func(dst []byte, from int) {
			buffer := buffers.Get().(*castBuffer)
			defer buffers.Put(buffer)
			for at := from / is; len(dst) > 0; {
				n := min(len(dst)/is, len(buffer)/was)
				load(buffer[:n*was], at*was)
				if err := convert(dst[:n*is], buffer[:n*was]); err != nil {
					b.fail(fault.Invalid.Errorf("column %q: %w", name, err))
					return
				}
				dst, at = dst[n*is:], at+n
			}
		}
	}
	return func(b *Batch, v *vector.Vector) *vector.Vector {
		converted := *v
		if converted.Width, converted.LoadAt = is, converting(b, v.LoadAt); v.LoadSlots != nil {
			converted.LoadSlots = converting(b, v.LoadSlots) // every cast keeps a zero
		}
		return &converted
	}
}

func structConverter(name string, from, to *schema.Field, remedy fault.Text) conversion {
	conversions, places := make([]conversion, len(to.Fields)), make([]int, len(to.Fields))
	for i := range to.Fields {
		var member *schema.Field
		member, places[i] = memberOf(from, to.Fields[i].Name)
		conversions[i] = converter(name+"."+member.Name, member, &to.Fields[i], 0, remedy)
	}
	return func(b *Batch, v *vector.Vector) *vector.Vector {
		converted := *v
		converted.Children = make([]*vector.Vector, len(conversions))
		for i, at := range places {
			if at < 0 {
				converted.Children[i] = nulls(&to.Fields[i], 0, v.Present())
			} else {
				converted.Children[i] = conversions[i](b, v.Children[at])
			}
		}
		return &converted
	}
}

// nulls returns n null slots that are dim lists deep in a field.
func nulls(f *schema.Field, dim, n int) *vector.Vector {
	v := taker{}.take(f, dim, nil, nil)
	v.AppendSlots(false, n)
	return v
}
