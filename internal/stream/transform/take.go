package transform

import (
	"encoding/binary"
	"slices"
	"sort"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/schema"
)

// run copies n slots of a source, or filler, to the output position at.
type run struct{ source, from, n, at int }

const filler = -1

func (r run) end() int { return r.at + r.n }

// runs drops empty runs, and joins adjacent ones.
type runs []run

func (s *runs) add(source, from, n int) {
	last := len(*s) - 1
	switch {
	case n == 0:
	case last < 0:
		*s = append(*s, run{source, from, n, 0})
	case (*s)[last].source == source && (source == filler || (*s)[last].from+(*s)[last].n == from):
		(*s)[last].n += n
	default:
		*s = append(*s, run{source, from, n, (*s)[last].end()})
	}
}

// taker builds a vector from runs of other vectors. Mixing, packing, padding and filling all use it.
// A filler slot has full static dimensions and empty dynamic ones.
type taker struct {
	value     []byte // one element of filler; nil for zeros
	fillNulls bool   // at any depth
}

// take works on the vectors that are dim lists deep in f.
func (t taker) take(f *schema.Field, dim int, sources []*vector.Vector, taken runs) *vector.Vector {
	v := &vector.Vector{}
	present := t.addSlots(v, sources, taken, f.DType == schema.Null && dim == len(f.Shape))
	switch {
	case dim < len(f.Shape):
		v.Kind = vector.List
		v.Children = []*vector.Vector{t.take(f, dim+1, children(sources, 0), addLengths(v, sources, present, max(f.Shape[dim], 0)))}
	case f.DType == schema.Map:
		v.Kind = vector.List
		entries := &schema.Field{DType: schema.Struct, Fields: f.Fields}
		v.Children = []*vector.Vector{t.take(entries, 0, children(sources, 0), addLengths(v, sources, present, 0))}
	case f.DType == schema.Struct:
		v.Kind = vector.Struct
		for i := range f.Fields {
			v.Children = append(v.Children, t.take(&f.Fields[i], 0, children(sources, i), present))
		}
	case f.DType.IsBytes():
		v.Kind = vector.Bytes
		v.LoadAt = t.loader(sources, addLengths(v, sources, present, len(t.value)), 1)
	default:
		v.Width = f.DType.Width()
		v.LoadAt = t.loader(sources, present, v.Width)
	}
	return v
}

func children(parents []*vector.Vector, i int) []*vector.Vector {
	all := make([]*vector.Vector, len(parents))
	for j, parent := range parents {
		if parent != nil {
			all[j] = parent.Children[i]
		}
	}
	return all
}

// addSlots appends the slots to v. It returns the runs of the non-null slots, numbered without the nulls.
func (t taker) addSlots(v *vector.Vector, sources []*vector.Vector, taken runs, onlyNulls bool) runs {
	switch {
	case len(taken) == 0:
		return nil
	case onlyNulls:
		v.AppendSlots(false, taken[len(taken)-1].end())
		return nil
	case !slices.ContainsFunc(sources, func(source *vector.Vector) bool { return source != nil && source.Nulls > 0 }):
		v.AppendSlots(true, taken[len(taken)-1].end())
		return taken
	}
	present, indexes := make(runs, 0, len(taken)), make([]slotIndex, len(sources))
	for _, r := range taken {
		if r.source == filler || sources[r.source].Nulls == 0 {
			v.AppendSlots(true, r.n)
			present.add(r.source, r.from, r.n)
			continue
		}
		if indexes[r.source] == nil {
			indexes[r.source] = sources[r.source].Indexes()
		}
		for at, end := r.from, r.from+r.n; at < end; {
			valid, n := sources[r.source].Run(at, end)
			if v.AppendSlots(valid || t.fillNulls, n); valid {
				present.add(r.source, int(indexes[r.source][at]), n)
			} else if t.fillNulls {
				present.add(filler, 0, n)
			}
			at += n
		}
	}
	return present
}

// slotIndex is a vector's Indexes.
type slotIndex []int32

// list returns where a slot's list begins, and its length. A null one is empty.
func (x slotIndex) list(v *vector.Vector, slot int) (start, length int) {
	if x != nil {
		if !v.Valid[slot] {
			return 0, 0
		}
		slot = int(x[slot])
	}
	return v.Lengths.Start(slot), v.Lengths.At(slot)
}

// addLengths appends the slots' lengths to v, and returns the runs of their contents.
func addLengths(v *vector.Vector, sources []*vector.Vector, present runs, fillerLength int) runs {
	held := make(runs, 0, len(present))
	for _, r := range present {
		if r.source == filler {
			v.Lengths.Append(fillerLength, r.n)
			held.add(filler, 0, fillerLength*r.n)
			continue
		}
		lengths := &sources[r.source].Lengths
		if lengths.Uniform() {
			v.Lengths.Append(lengths.Stride, r.n)
		}
		for i := r.from; i < r.from+r.n && !lengths.Uniform(); i++ {
			v.Lengths.Append(lengths.At(i), 1)
		}
		held.add(r.source, lengths.Start(r.from), lengths.Start(r.from+r.n)-lengths.Start(r.from))
	}
	return held
}

// loader returns a LoadAt for runs of values of one width.
func (t taker) loader(sources []*vector.Vector, values runs, width int) func(dst []byte, from int) {
	return func(dst []byte, from int) {
		for i := sort.Search(len(values), func(i int) bool { return values[i].end()*width > from }); len(dst) > 0; i++ {
			r := values[i]
			n, skip := min(r.end()*width-from, len(dst)), from-r.at*width
			if r.source == filler {
				repeat(dst[:n], t.value, skip)
			} else {
				sources[r.source].LoadAt(dst[:n], r.from*width+skip)
			}
			dst, from = dst[n:], from+n
		}
	}
}

// repeat fills dst with copies of value, starting skip bytes into it.
func repeat(dst, value []byte, skip int) {
	if len(value) == 0 {
		clear(dst)
		return
	}
	dst = dst[copy(dst, value[skip%len(value):]):]
	for done := copy(dst, value); done < len(dst); done *= 2 {
		copy(dst[done:], dst[:done])
	}
}

// shaped returns n arrays of one shape around elements.
func shaped(n int, shape schema.Shape, elements *vector.Vector) *vector.Vector {
	if len(shape) == 0 {
		return elements
	}
	v := (&vector.Vector{Len: n}).Nest(len(shape), elements)
	v.AppendShape(shape, n)
	return v
}

func vectorOf[T int32 | int64](numbers []T) *vector.Vector {
	v := &vector.Vector{Width: binary.Size(T(0)), Len: len(numbers)}
	v.LoadAt = func(dst []byte, from int) {
		_, _ = binary.Encode(dst, binary.LittleEndian, numbers[from/v.Width:][:len(dst)/v.Width]) // cannot fail
	}
	return v
}
