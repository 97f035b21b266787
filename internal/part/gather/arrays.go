package gather

import (
	"encoding/binary"
	"slices"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/schema"
)

// slots says which slots of an Arrow array hold something. Arrow keeps room under a null struct
// or fixed-size list, where a vector keeps none.
type slots struct {
	n    int
	held []bool // nil if all are
}

func (s slots) holds(i int) bool { return s.held == nil || s.held[i] }

// valid lays v's slots into those of s that are held, and returns which are then valid.
func (s slots) valid(v *vector.Vector) slots {
	switch {
	case v.Nulls == 0:
		return s
	case s.held == nil:
		return slots{s.n, v.Valid}
	}
	valid, next := slices.Clone(s.held), 0
	for i, held := range s.held {
		if held {
			valid[i] = v.Valid[next]
			next++
		}
	}
	return slots{s.n, valid}
}

func (s slots) repeat(times int) slots {
	repeated := slots{n: s.n * times}
	if s.held != nil {
		repeated.held = make([]bool, repeated.n)
		for i := range repeated.held {
			repeated.held[i] = s.held[i/times]
		}
	}
	return repeated
}

// addField adds the arrays of f from dimension dim inwards, as schema.Wire types them.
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
		if n := valid.n * f.Shape[dim]; n > m.limit { // null rows can stand for far more than is stored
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

// addNode adds an array's node and validity. Under a null parent, a field that may not be null
// is given valid zeros.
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
	m.addBuffer((valid.n+7)/8, func(dst []byte) {
		clear(dst)
		for i, held := range valid.held {
			if held {
				dst[i/8] |= 1 << (i % 8)
			}
		}
	})
}

func (m *Message) addOffsets(v *vector.Vector, valid slots, width int) {
	m.addBuffer((valid.n+1)*width, func(dst []byte) {
		clear(dst)
		for i, next := 0, 0; i < valid.n; i++ {
			if valid.holds(i) {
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
			clear(dst)
			for i, bit := range bits {
				dst[i/8] |= bit << (i % 8)
			}
		})
	case valid.n == v.Present():
		m.addLoaded(valid.n*v.Width, v)
	default:
		m.addBuffer(valid.n*v.Width, func(dst []byte) { loadSpread(dst, v, valid) })
	}
}

// loadSpread loads the values to the front of dst, then moves them out to their slots.
func loadSpread(dst []byte, v *vector.Vector, valid slots) {
	w, left := v.Width, v.Present()
	v.Load(dst[:left*w])
	for end := valid.n; end > left; {
		start := end - 1
		for start > 0 && valid.held[start-1] == valid.held[end-1] {
			start--
		}
		if run := dst[start*w : end*w]; valid.held[start] {
			left -= end - start
			copy(run, dst[left*w:])
		} else {
			clear(run)
		}
		end = start
	}
}
