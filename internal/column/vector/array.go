package vector

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/flightsrv/flightsrv/schema"
)

// Array describes one value of a vector of nested lists.
type Array struct {
	Slot        int
	Shape       schema.Shape // dynamic where its lists differ in length; 0 where it has none
	Depth       int          // the number of dimensions on which it has any list
	hasNullList bool
	Size        int // its number of elements
}

// Arrays yields the non-null values of v. Each Shape is valid until the next is yielded.
func (v *Vector) Arrays(rank int) iter.Seq[Array] {
	return func(yield func(Array) bool) {
		shape := make(schema.Shape, rank)
		done := make([]struct{ slots, lists int }, rank)
		for slot := range v.Len {
			a, level := Array{Slot: slot, Shape: shape, Size: 1}, v
			for d := range rank {
				at := &done[d]
				lists := level.PresentIn(at.slots, at.slots+a.Size)
				a.hasNullList = a.hasNullList || lists < a.Size
				at.slots += a.Size
				if shape[d] = 0; lists > 0 {
					least, most := level.Lengths.Range(at.lists, at.lists+lists)
					if shape[d] = most; least != most {
						shape[d] = schema.Dynamic
					}
					a.Depth++
				}
				a.Size = level.Lengths.Start(at.lists+lists) - level.Lengths.Start(at.lists)
				at.lists += lists
				level = level.Children[0]
			}
			if a.Depth > 0 && !yield(a) {
				return
			}
		}
	}
}

// AppendShape adds the lengths and inner lists of n arrays of one shape. The caller adds their slots and elements.
func (v *Vector) AppendShape(shape []int, n int) {
	for d, length := range shape {
		if d > 0 {
			v = v.Children[0]
			v.AppendSlots(true, n)
		}
		v.Lengths.Append(length, n)
		n *= length
	}
}

// Nest wraps elements in rank levels of lists, with the nulls of v. The caller then calls AppendShape.
func (v *Vector) Nest(rank int, elements *Vector) *Vector {
	for range rank - 1 {
		elements = listOf(elements)
	}
	return v.withSlots(listOf(elements))
}

// Reshape gives each value a shape that has at most one dynamic dimension, and none of size 0. If a value does not fit,
// it returns nil and that value.
func (v *Vector) Reshape(rank int, to schema.Shape) (_ *Vector, mismatch Array) {
	reshaped := v.Nest(len(to), v.Elements(rank))
	shape, free, size := slices.Clone(to), slices.Index(to, schema.Dynamic), schema.Size(to)
	for a := range v.Arrays(rank) {
		if free >= 0 {
			shape[free] = a.Size / size
		}
		if a.hasNullList || !a.Shape.Static() || schema.Size(shape) != a.Size {
			return nil, a
		}
		reshaped.AppendShape(shape, 1)
	}
	return reshaped, mismatch
}

func (v *Vector) withSlots(other *Vector) *Vector {
	other.Required, other.Len, other.Nulls, other.Valid = v.Required, v.Len, v.Nulls, v.Valid
	return other
}

// ToStored converts a field's vector to the field's Storage, which must be able to hold the rows.
func ToStored(f *schema.Field, v *Vector) *Vector {
	if f.Storage == schema.Lists {
		return v
	}
	rank := len(f.Shape)
	elements := v.Elements(rank)
	data, dims := &Vector{Kind: Bytes, Values: elements.Values}, &Vector{Kind: Fixed, Width: 4}
	for a := range v.Arrays(rank) {
		data.Lengths.Append(a.Size*elements.Width, 1)
		for i := 0; i < rank && f.Storage == schema.ShapedBytes; i++ {
			dims.Values = binary.LittleEndian.AppendUint32(dims.Values, uint32(a.Shape[i]))
		}
	}
	if f.Storage == schema.Bytes {
		return v.withSlots(data)
	}
	shapes := listOf(dims)
	shapes.Len, data.Len, dims.Len = v.Present(), v.Present(), v.Present()*rank
	shapes.Lengths.Append(rank, v.Present())
	return v.withSlots(&Vector{Kind: Struct, Children: []*Vector{shapes, data}})
}

// FromStored undoes ToStored, for a vector that has LoadAt.
func FromStored(f *schema.Field, v *Vector) *Vector {
	if f.Storage == schema.Lists {
		return v
	}
	data := v
	if f.Storage == schema.ShapedBytes {
		data = v.Children[1]
	}
	width, shape := f.DType.Width(), slices.Clone(f.Bounds())
	lists := v.Nest(len(shape), &Vector{Kind: Fixed, Width: width, Len: data.Lengths.Total / width, LoadAt: data.LoadAt})

	if f.Storage == schema.Bytes {
		innerBytes := max(schema.Size(shape[1:])*width, 1)
		for i := range v.Present() {
			shape[0] = data.Lengths.At(i) / innerBytes
			lists.AppendShape(shape, 1)
		}
		return lists
	}
	dims := make([]byte, 4*len(shape)*v.Present())
	v.Children[0].Children[0].LoadAt(dims, 0)
	for row := range slices.Chunk(dims, 4*len(shape)) {
		for d := range shape {
			shape[d] = int(binary.LittleEndian.Uint32(row[4*d:]))
		}
		lists.AppendShape(shape, 1)
	}
	return lists
}
