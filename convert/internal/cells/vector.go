package cells

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightsrv/flightsrv/internal/column/fromarrow"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// maxFilled is the longest sparse vector that is made dense by default: 8 MiB a row.
const maxFilled = 1 << 20

// IsVector reports whether f is the struct in which Spark stores an ML vector.
func IsVector(f *schema.Field) bool {
	want := []schema.Field{{Name: "type", DType: "int8"}, {Name: "size", DType: schema.Int32},
		{Name: "indices", DType: schema.Int32, Shape: schema.Shape{0}}, {Name: "values", DType: schema.Float64, Shape: schema.Shape{0}}}
	return slices.EqualFunc(f.Fields, want, func(a, b schema.Field) bool {
		return a.Name == b.Name && a.DType == b.DType && len(a.Shape) == len(b.Shape)
	})
}

type vectors struct {
	encoding        Encoding
	seen            *Seen
	kinds           *array.Int8
	sizes           *array.Int32
	indices, values array.ListLike
	elements        fromarrow.Reader // of all the lists in values
	width           int64
}

func newVectors(a arrow.Array, want *schema.Field, e Encoding, seen *Seen) vectors {
	s := a.(*array.Struct)
	if e.Kind == SparseVector {
		want = &want.Fields[1]
	}
	c := vectors{encoding: e, seen: seen, width: int64(want.DType.Width()),
		kinds: s.Field(0).(*array.Int8), sizes: s.Field(1).(*array.Int32), indices: s.Field(2).(array.ListLike), values: s.Field(3).(array.ListLike)}
	c.elements = fromarrow.Of(want, c.values.ListValues())
	return c
}

type vectorRow struct {
	size       int
	start, end int // of its values
	isSparse   bool
}

func (c vectors) row(i int) vectorRow {
	start, end := c.values.ValueOffsets(i)
	r := vectorRow{size: int(end - start), start: int(start), end: int(end), isSparse: c.kinds.Value(i) == 0}
	if r.isSparse {
		r.size = int(c.sizes.Value(i))
	}
	return r
}

func (c vectors) isTooWide(r vectorRow) bool {
	return c.encoding.Kind == Vector && r.isSparse && r.size > maxFilled && !c.encoding.Wide
}

func (c vectors) Weight(lo, hi int) (weight int64) {
	for i := lo; i < hi; i++ {
		if r := c.row(i); c.encoding.Kind == SparseVector || c.isTooWide(r) {
			weight += 8 + (4+c.width)*int64(max(r.end-r.start, 0))
		} else {
			weight += 4 + c.width*int64(max(r.size, 0))
		}
	}
	return weight
}

// indicesOf validates row i. It returns nil for a dense vector.
func (c vectors) indicesOf(i int, r vectorRow) ([]int32, error) {
	if c.kinds.IsNull(i) || uint8(c.kinds.Value(i)) > 1 || c.values.IsNull(i) || (r.isSparse && (c.sizes.IsNull(i) || r.size < 0)) {
		return nil, errors.New("it is neither a dense Spark vector nor a sparse one; mend it")
	}
	for at, values := r.start, c.values.ListValues(); values.NullN() > 0 && at < r.end; at++ {
		if values.IsNull(at) {
			return nil, errors.New("the vector holds a null; mend it")
		}
	}
	if !r.isSparse {
		return nil, nil
	}
	start, end := c.indices.ValueOffsets(i)
	indices := c.indices.ListValues().(*array.Int32).Int32Values()[start:end]
	if len(indices) != r.end-r.start {
		return nil, fmt.Errorf("the vector has %d indices for %d values; mend it", len(indices), r.end-r.start)
	}
	for n, index := range indices {
		if index < 0 || int(index) >= r.size || (n > 0 && index <= indices[n-1]) {
			return nil, fmt.Errorf("the index %d is out of order, or outside a vector of size %d; mend it", index, r.size)
		}
	}
	return indices, nil
}

func (c vectors) AppendTo(v *vector.Vector, lo, hi int) error {
	add := c.appendDense
	if c.encoding.Kind == SparseVector {
		add = c.appendSparse
	}
	for i := lo; i < hi; i++ {
		r := c.row(i)
		indices, err := c.indicesOf(i, r)
		if err == nil {
			v.AppendSlots(true, 1)
			err = add(v, r, indices)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c vectors) appendDense(v *vector.Vector, r vectorRow, indices []int32) error {
	if c.isTooWide(r) {
		return fault.Errorf("it is a sparse vector of size %d; pass %s with the column to keep it so, or %s with its size to fill in the zeros",
			r.size, fault.Option("sparse"), fault.Option("shapes"))
	}
	v.Lengths.Append(r.size, 1)
	elements := v.Children[0]
	if !r.isSparse {
		return c.elements.AppendTo(elements, r.start, r.end)
	}
	c.seen.Filled = max(c.seen.Filled, r.size)
	given, width, at := &vector.Vector{Width: elements.Width}, elements.Width, len(elements.Values)
	if err := c.elements.AppendTo(given, r.start, r.end); err != nil {
		return err
	}
	elements.AppendSlots(true, r.size)
	elements.Values = append(elements.Values, make([]byte, r.size*width)...)
	for n, index := range indices {
		copy(elements.Values[at+int(index)*width:], given.Values[n*width:(n+1)*width])
	}
	return nil
}

// appendSparse leaves out the zeros of a dense row.
func (c vectors) appendSparse(v *vector.Vector, r vectorRow, indices []int32) error {
	if c.seen.Size == 0 {
		c.seen.Size = r.size
	}
	if r.size != c.seen.Size || r.size == 0 {
		return fmt.Errorf("its size is %d, but sparse vectors need one size above 0, and the first has %d; mend it", r.size, c.seen.Size)
	}
	positions, values, numbers := v.Children[0].Children[0], v.Children[1].Children[0], c.values.ListValues().(*array.Float64)
	before := positions.Len
	for at := r.start; at < r.end; at++ {
		index := int32(at - r.start)
		if r.isSparse {
			index = indices[index]
		} else if numbers.Value(at) == 0 {
			continue
		}
		positions.AppendSlots(true, 1)
		positions.Values = binary.LittleEndian.AppendUint32(positions.Values, uint32(index))
		if err := c.elements.AppendTo(values, at, at+1); err != nil {
			return err
		}
	}
	for _, list := range v.Children {
		list.AppendSlots(true, 1)
		list.Lengths.Append(positions.Len-before, 1)
	}
	return nil
}
