package transform

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// jaggedBatch is the lists of each key in one batch.
type jaggedBatch struct {
	rows    int
	ids     []*vector.Vector
	lengths []vector.Lengths
}

// jaggedColumns returns the columns of a protocol.Jagged.
//
// An Arrow column must have an entry for each row. With K keys, entry i of both has the K lists from number i*K on.
func jaggedColumns(name string, in joinInputs) (ids, lengths *outputColumn, _ error) {
	dtype, err := idType(in)
	if err != nil {
		return nil, nil, err
	}
	converters := make([]conversion, len(in.leaves))
	for i, l := range in.leaves {
		remedy := fault.Textf("have %s encode its ids", fault.Option("transforms"))
		converters[i] = converter(l.name, &schema.Field{DType: l.dtype}, &schema.Field{DType: dtype}, 0, remedy)
	}
	noColumn := &outputColumn{build: func(*Batch) (*vector.Vector, error) { return nil, nil }}
	locate := oncePerBatch(noColumn, func(b *Batch, _ *vector.Vector) (found jaggedBatch, _ error) {
		paths, err := in.build(b)
		for i, path := range paths {
			found.rows = path[0].Len
			found.ids, found.lengths = append(found.ids, converters[i](b, path[len(path)-1])), append(found.lengths, valuesByRow(path))
		}
		return found, err
	})

	dynamic := schema.Shape{schema.Dynamic}
	ids = &outputColumn{Field: schema.Field{Name: name, DType: dtype, Shape: dynamic, MaxShape: dynamic}}
	ids.build = func(b *Batch) (*vector.Vector, error) {
		found, err := locate(b)
		return found.idVector(dtype.Width()), err
	}
	lengths = &outputColumn{Field: schema.Field{Name: name + protocol.LengthSuffix, DType: schema.Int32, Shape: schema.Shape{len(in.leaves)}}, owner: ids}
	lengths.refresh()
	lengths.build = func(b *Batch) (*vector.Vector, error) {
		found, err := locate(b)
		return shaped(found.rows, lengths.Shape, &vector.Vector{Width: 4, Len: found.rows * len(found.ids), LoadAt: found.loadLengths}), err
	}
	return ids, lengths, nil
}

// idType checks the keys, and returns int32 if that holds the types of all their ids, or else int64.
func idType(in joinInputs) (schema.DType, error) {
	dtype := schema.Int32
	for _, l := range in.leaves {
		switch width := l.dtype.Width(); {
		case !l.dtype.IsInteger() || len(l.shape) > 1:
			return "", fault.Invalid.Errorf(`%s takes integers and lists of them, but %q is %s; have %s "encode", "cast" or "reshape" it`, fault.Option("jagged"), l.name, l.typeName(), fault.Option("transforms"))
		case in.columns[l.column].Padded:
			return "", fault.Invalid.Errorf(`%s would take the filler of %q for ids; leave it out of %s`, fault.Option("jagged"), l.name, fault.Option("pad"))
		case width > 4 || (width == 4 && !l.dtype.IsSigned()):
			dtype = schema.Int64
		}
	}
	return dtype, nil
}

func (j jaggedBatch) idVector(width int) *vector.Vector {
	var all runs
	offsets := make([]int32, 0, j.rows+1)
	total, row := 0, 0 // row is that of the next entry's first list
	for key, lengths := range j.lengths {
		for ; row < j.rows; row += len(j.ids) {
			offsets = append(offsets, int32(total+lengths.Start(row)))
		}
		all.add(key, 0, lengths.Total)
		total, row = total+lengths.Total, row-j.rows
	}
	lists := (&vector.Vector{Len: j.rows}).Nest(1, &vector.Vector{Width: width, Len: total, LoadAt: taker{}.loader(j.ids, all, width)})
	lists.Lengths = vector.Lengths{N: j.rows, Total: total, Offsets: append(offsets, int32(total))}
	return lists
}

// loadLengths is the LoadAt of the lengths.
func (j jaggedBatch) loadLengths(dst []byte, from int) {
	for out, at := arrow.GetData[int32](dst), from/4; len(out) > 0; {
		lengths, row := &j.lengths[at/j.rows], at%j.rows
		some := out[:min(len(out), j.rows-row)]
		if lengths.Uniform() {
			for i := range some {
				some[i] = int32(lengths.Stride)
			}
		} else {
			starts, ends := lengths.Offsets[row:][:len(some)], lengths.Offsets[row+1:][:len(some)]
			for i := range some {
				some[i] = ends[i] - starts[i]
			}
		}
		out, at = out[len(some):], at+len(some)
	}
}
