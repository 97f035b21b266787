package transform

import (
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/flightsrv/flightsrv/internal/column/cast"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// window gives every column a first dimension, for the rows of an ngram.
func (all outputColumns) window(length int) {
	for _, c := range all {
		c.nest(length, length)
		c.then(func(b *Batch, v *vector.Vector) (*vector.Vector, error) {
			return shaped(b.Rows, schema.Shape{length}, v), nil
		})
	}
}

// nest puts a dimension before the column's others.
func (c *outputColumn) nest(size, bound int) {
	c.Shape, c.MaxShape = append(schema.Shape{size}, c.Shape...), append(schema.Shape{bound}, c.Bounds()...)
	c.Nulls, c.InnerNulls, c.Lengths, c.addedDims = 0, c.InnerNulls+c.Nulls, nil, c.addedDims+1
	c.SparseSize = 0
	c.refresh()
}

// pack joins the sequences of each packed row. Other columns become lists, with a value for each sequence.
func (all outputColumns) pack(p protocol.Pack) (outputColumns, error) {
	named := all.byName()
	var tokens *outputColumn
	var numbers outputColumns
	for i, name := range append([]string{p.Column}, slices.Sorted(maps.Keys(p.With))...) {
		key, valueKey, value := "pack.with", "pack.with", p.With[name]
		if i == 0 {
			key, valueKey, value = "pack.column", "pack.value", p.Value
		}
		c, err := named.find(name, key)
		if err == nil {
			err = c.checkSequence(key)
		}
		if err != nil {
			return nil, err
		}
		packed := oncePerBatch(c, func(b *Batch, v *vector.Vector) (packing, error) { return newPacking(b, v, p.Length), nil })
		if i == 0 {
			tokens = c
			numbers = outputColumns{c.counterColumn(p, packed, protocol.SegmentsSuffix, loadSegments), c.counterColumn(p, packed, protocol.PositionsSuffix, loadPositions)}
		}
		t, err := c.fillerTaker(value, valueKey)
		if err != nil {
			return nil, err
		}
		c.pack(p, packed, t)
	}
	for _, c := range all {
		if !c.packed {
			c.nest(schema.Dynamic, p.Length)
			c.then(func(b *Batch, v *vector.Vector) (*vector.Vector, error) {
				lists := (&vector.Vector{Len: b.Rows}).Nest(1, v)
				for _, row := range b.Packed {
					lists.Lengths.Append(row.Rows, 1)
				}
				return lists, nil
			})
		}
	}
	return slices.Insert(all, slices.Index(all, tokens)+1, numbers...), nil
}

func (c *outputColumn) checkSequence(key string) error {
	switch {
	case c.conflictErr != nil:
		return c.conflictErr
	case c.packed:
		return fault.Invalid.Errorf(`%s names %q twice; name it once`, fault.Option("pack"), c.Name)
	case len(c.Shape) == 0:
		return fault.Invalid.Errorf("%s names %q, which holds single %s values; name a column of sequences", fault.Option(key), c.Name, c.DType)
	}
	return nil
}

// pack relies on the plan's check that the columns of p.With are as long as the tokens.
func (c *outputColumn) pack(p protocol.Pack, packed func(*Batch) (packing, error), t taker) {
	f := c.Field
	c.Shape, c.MaxShape = append(schema.Shape{p.Length}, f.Shape[1:]...), append(schema.Shape{p.Length}, f.Bounds()[1:]...)
	c.Nulls, c.Lengths, c.packed, c.dimsFrom = 0, nil, true, ""
	c.refresh()
	c.build = func(b *Batch) (*vector.Vector, error) {
		pk, err := packed(b)
		if err != nil {
			return nil, err
		}
		return shaped(b.Rows, schema.Shape{p.Length}, t.take(&f, 1, pk.sequences.Children, pk.elements)), nil
	}
}

// packing says where each element of a batch's packed rows comes from.
type packing struct {
	sequences *vector.Vector
	elements  runs // of the sequences
	counters  runs // of counterColumn's vector
}

func newPacking(b *Batch, v *vector.Vector, length int) packing {
	pk, index, slot := packing{v, make(runs, 0, v.Len+b.Rows), make(runs, 0, v.Len+b.Rows)}, slotIndex(v.Indexes()), 0
	for _, row := range b.Packed {
		room, empty, skip := length, 0, row.Skip
		for segment := range row.Rows {
			start, n := index.list(v, slot)
			if n == 0 { // the plan counts it as one token, which stays filler
				empty++
			}
			n = min(n-skip, room-empty)
			pk.elements.add(0, start+skip, n)
			pk.counters.add(0, (segment+1)<<segmentBits, n)
			room, skip, slot = room-n, 0, slot+1
		}
		pk.elements.add(filler, 0, room)
		pk.counters.add(filler, 0, room)
	}
	return pk
}

// An index into counterColumn's vector is segment<<segmentBits + position.
const segmentBits = 32

// loadSegments takes a range within one segment.
func loadSegments(dst []byte, from int) {
	var segment [4]byte
	binary.LittleEndian.PutUint32(segment[:], uint32(from/4>>segmentBits))
	repeat(dst, segment[:], 0)
}

// firstPositions holds 0, 1, 2 and so on. Copying them is many times faster than counting.
var firstPositions = sync.OnceValue(func() []byte {
	table := make([]byte, 32<<10)
	countFrom(table, 0)
	return table
})

// loadPositions takes a range within one segment.
func loadPositions(dst []byte, from int) {
	table, first := firstPositions(), int(uint32(from/4))
	copied := copy(dst, table[min(4*first, len(table)):])
	countFrom(dst[copied:], uint32(first+copied/4))
}

func countFrom(dst []byte, n uint32) {
	for ; len(dst) >= 4; n, dst = n+1, dst[4:] {
		binary.LittleEndian.PutUint32(dst, n)
	}
}

// counterColumn returns the segment ids or the positions. load computes them from their indexes.
func (c *outputColumn) counterColumn(p protocol.Pack, packed func(*Batch) (packing, error), suffix string, load func([]byte, int)) *outputColumn {
	f := schema.Field{Name: c.Name + suffix, DType: schema.Int32, Shape: schema.Shape{p.Length}, Tensor: true}
	counter := &vector.Vector{LoadAt: load}
	return &outputColumn{Field: f, stored: c.stored, packed: true, owner: c, build: func(b *Batch) (*vector.Vector, error) {
		pk, err := packed(b)
		if err != nil {
			return nil, err
		}
		return shaped(b.Rows, schema.Shape{p.Length}, taker{}.take(&f, 1, []*vector.Vector{counter}, pk.counters)), nil
	}}
}

// fillerTaker returns the taker for padding or packing. Without a value, it fills with the column's own filler.
func (c *outputColumn) fillerTaker(value protocol.Value, key string) (taker, error) {
	if value == "" && c.Filler != nil {
		value = protocol.Value(strconv.FormatInt(*c.Filler, 10))
	}
	return newTaker(value, c.DType, key, c.Name)
}

// newTaker parses the filler value that a request's key gives.
func newTaker(value protocol.Value, dtype schema.DType, key, name string) (taker, error) {
	bytes, err := cast.Parse(string(value), dtype)
	if err != nil {
		return taker{}, fault.Invalid.Errorf("%s does not suit column %q: %w; give one that is, or cast the column", fault.Option(key), name, err)
	}
	return taker{value: bytes}, nil
}
