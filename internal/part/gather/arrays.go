package gather

import (
	"encoding/binary"
	"slices"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/schema"
)

// slots says which slots of an Arrow array are used. Arrow has unused slots under a null struct or fixed-size list, and
// a vector has none.
type slots struct {
	n    int
	used []bool // nil if all are
}

func (s slots) isUsed(i int) bool { return s.used == nil || s.used[i] }

// valid assigns v's slots to the used slots of s, and returns those that are not null.
func (s slots) valid(v *vector.Vector) slots {
	switch {
	case v.Nulls == 0:
		return s
	case s.used == nil:
		return slots{s.n, v.Valid}
	}
	valid, next := slices.Clone(s.used), 0
	for i, used := range s.used {
		if used {
			valid[i] = v.Valid[next]
			next++
		}
	}
	return slots{s.n, valid}
}

func (s slots) repeat(times int) slots {
	repeated := slots{n: s.n * times}
	if s.used != nil {
		repeated.used = make([]bool, repeated.n)
		for i := range repeated.used {
			repeated.used[i] = s.used[i/times]
		}
	}
	return repeated
}

// addField adds the arrays of f from dimension dim inwards, with the types that schema.Wire gives them.
func (m *Message) addField(f *schema.Field, v *vector.Vector, dim int, outer slots) {
	if m.size > m.limit {
		return
	}
	valid := outer.valid(v)
	m.addNode(f, v, dim, valid)
	switch {
	case f.Tensor && dim == 0:
		elements := v.Elements(len(f.Shape))
		m.addField(f, elements, len(f.Shape), slots{n: elements.Len})
	case dim < len(f.Shape) && f.Shape[dim] != schema.Dynamic:
		if n := valid.n * f.Shape[dim]; n > m.limit { // a null row takes its full size in Arrow
			m.size += n
			return
		}
		m.addField(f, v.Children[0], dim+1, valid.repeat(f.Shape[dim]))
	case dim < len(f.Shape):
		m.addOffsets(v, valid, 4)
		m.addField(f, v.Children[0], dim+1, slots{n: v.Lengths.Total})
	case f.DType == schema.Map:
		m.addOffsets(v, valid, 4)
		entries := v.Children[0]
		m.addField(&schema.Field{DType: schema.Struct, Fields: f.Fields}, entries, 0, slots{n: entries.Len})
	case f.DType == schema.Struct:
		for i := range f.Fields {
			m.addField(&f.Fields[i], v.Children[i], 0, valid)
		}
	default:
		m.addValues(f.DType, v, valid)
	}
}

// addNode adds an array's node and validity bitmap. A non-nullable field holds zeros under a null parent.
func (m *Message) addNode(f *schema.Field, v *vector.Vector, dim int, valid slots) {
	nulls := valid.n - v.Present()
	if f.DType == schema.Null && dim == len(f.Shape) {
		m.nodes = append(m.nodes, [2]int{valid.n, nulls}) // the null type has no buffers
		return
	}
	if dim == 0 && !f.Nullable {
		nulls = 0
	}
	m.nodes = append(m.nodes, [2]int{valid.n, nulls})
	if nulls == 0 {
		m.addBuffer(0, nil)
		return
	}
	m.addBuffer((valid.n+7)/8, func(dst []byte) { vector.PackBits(dst, vector.BoolBytes(valid.used)) })
}

func (m *Message) addOffsets(v *vector.Vector, valid slots, width int) {
	m.addBuffer((valid.n+1)*width, func(dst []byte) {
		clear(dst)
		for i, next := 0, 0; i < valid.n; i++ {
			if valid.isUsed(i) {
				next++
			}
			binary.LittleEndian.PutUint32(dst[(i+1)*width:], uint32(v.Lengths.Start(next)))
		}
	})
}

func (m *Message) addValues(dtype schema.DType, v *vector.Vector, valid slots) {
	switch {
	case dtype == schema.Null:
	case v.Kind == vector.Bytes:
		m.addOffsets(v, valid, dtype.OffsetWidth())
		m.addLoaded(v.Lengths.Total, v)
	case dtype == schema.Bool:
		m.addBuffer((valid.n+7)/8, func(dst []byte) {
			bits := make([]byte, valid.n)
			loadSpread(bits, v, valid)
			vector.PackBits(dst, bits)
		})
	case valid.n == v.Present():
		m.addLoaded(valid.n*v.Width, v)
	default:
		m.addBuffer(valid.n*v.Width, func(dst []byte) { loadSpread(dst, v, valid) })
	}
}

// loadSpread loads the values to the front of dst, then moves them out to their slots.
func loadSpread(dst []byte, v *vector.Vector, valid slots) {
	if v.LoadSlots != nil && valid.n == v.Len {
		v.LoadSlots(dst, 0)
		return
	}
	w, left := v.Width, v.Present()
	v.LoadAt(dst[:left*w], 0)
	for end := valid.n; end > left; {
		start := end - 1
		for start > 0 && valid.used[start-1] == valid.used[end-1] {
			start--
		}
		if run := dst[start*w : end*w]; valid.used[start] {
			left -= end - start
			copy(run, dst[left*w:])
		} else {
			clear(run)
		}
		end = start
	}
}
