package scan

import (
	"fmt"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/internal/column/cast"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/ui/suggest"
	"github.com/flightsrv/flightsrv/schema"
)

// Ref stands for a field of which each row has one value: a column, or a field of a struct.
type Ref struct {
	schema.Field      // under its dotted name
	Values       bool // are read, and not only its nulls and lengths; it must then be a scalar

	column  int
	members []int
	path    schema.Path
	ranks   []int // of each field on the path, if the Cells are to be its elements
}

// Find returns the field with a name or a dotted path.
func Find(fields []schema.Field, name string) (Ref, error) {
	path, f := schema.Find(fields, name)
	if f == nil {
		return Ref{}, fmt.Errorf("unknown column %.200q; %s", name, suggest.Among(name, "columns", schema.Paths(fields)))
	}
	ref := Ref{Field: *f, path: path}
	for depth, step := range path {
		i := slices.Index(schema.Names(fields), step)
		if outer := &fields[i]; depth < len(path)-1 && (len(outer.Shape) > 0 || outer.DType == schema.Map) {
			return Ref{}, fmt.Errorf("a row has many values of %q, since %q holds a list of them; name a column with one", name, path[:depth+1])
		}
		ref.members, fields = append(ref.members, i), fields[i].Fields
	}
	ref.Name, ref.column, ref.members = name, ref.members[0], ref.members[1:]
	return ref, nil
}

// Elements returns a field, which must exist, so that its Cells are the values that it has at any depth, without the nulls.
func Elements(fields []schema.Field, name string) Ref {
	path, f := schema.Find(fields, name)
	ref := Ref{Field: *f, Values: true, path: path}
	for _, step := range path {
		i := slices.Index(schema.Names(fields), step)
		rank := len(fields[i].Shape)
		if fields[i].DType == schema.Map {
			rank++
		}
		ref.members, ref.ranks, fields = append(ref.members, i), append(ref.ranks, rank), fields[i].Fields
	}
	ref.Name, ref.column, ref.members = name, ref.members[0], ref.members[1:]
	return ref
}

// IsScalar reports whether the field's value is one number, text or the like.
func (r Ref) IsScalar() bool { return len(r.Shape) == 0 && r.Fields == nil }

// IsDecimal reports whether the field holds decimals.
func (r Ref) IsDecimal() bool {
	_, ok := r.DType.Arrow().(arrow.DecimalType)
	return ok
}

// Unit returns what a field of times counts in, and 0 for any other.
func (r Ref) Unit() time.Duration { return cast.Unit(r.DType) }

// Cells holds a field's values in the rows of a block. But for Null, its methods take only rows
// that have a value.
type Cells struct {
	v      *vector.Vector
	at     []int32 // the index of each row's value, or -1; nil if no row is null
	values []byte
	signed bool
	scale  int32 // of decimals, or -1
	float  bool
}

func (r Ref) open(v *vector.Vector) *Cells {
	c := &Cells{v: v, scale: -1, float: r.DType.IsFloat(), signed: r.Unit() > 0 || (r.DType.IsInteger() && r.DType[0] != 'u')}
	if decimal, ok := r.DType.Arrow().(arrow.DecimalType); ok {
		c.scale = decimal.GetScale()
	}
	if r.ranks != nil {
		c.v = v.Elements(r.ranks[0])
		for i, member := range r.members {
			c.v = c.v.Children[member].Elements(r.ranks[i+1])
		}
	} else {
		c.at = presentIn(v, nil)
		for _, member := range r.members {
			c.v = c.v.Children[member]
			c.at = presentIn(c.v, c.at)
		}
	}
	if r.Values {
		c.values = make([]byte, c.v.Lengths.Total+c.v.Present()*c.v.Width)
		if len(c.values) > 0 {
			c.v.Load(c.values)
		}
	}
	return c
}

// presentIn takes the slot of v that each row has, and returns the index among those that are valid.
func presentIn(v *vector.Vector, slots []int32) []int32 {
	indexes := v.Indexes()
	if indexes == nil {
		return slots
	} else if slots == nil {
		return indexes
	}
	for row, slot := range slots {
		if slot >= 0 {
			slots[row] = indexes[slot]
		}
	}
	return slots
}

func (c *Cells) index(row int) int {
	if c.at == nil {
		return row
	}
	return int(c.at[row])
}

// Count returns the number of values that are not null.
func (c *Cells) Count() int { return c.v.Present() }

// Null reports whether a row has no value.
func (c *Cells) Null(row int) bool { return c.index(row) < 0 }

// Bytes returns a row's text, or the bytes of any other scalar.
func (c *Cells) Bytes(row int) []byte {
	i := c.index(row)
	if c.v.Kind == vector.Bytes {
		return c.values[c.v.Lengths.Start(i):c.v.Lengths.Start(i+1)]
	}
	return c.values[i*c.v.Width:][:c.v.Width]
}

// Integer returns an integer, a bool or a count of Units.
func (c *Cells) Integer(row int) cast.Integer { return cast.IntegerOf(c.Bytes(row), c.signed) }

// Float returns any number as a float.
func (c *Cells) Float(row int) float64 {
	switch {
	case c.float:
		return cast.FloatOf(c.Bytes(row))
	case c.scale >= 0:
		return cast.DecimalOf(c.Bytes(row), c.scale)
	}
	x, _ := c.Integer(row).Float()
	return x
}

// Len returns the length of a row's array or map, or the bytes of its text.
func (c *Cells) Len(row int) int { return c.v.Lengths.At(c.index(row)) }

// Longest returns, for every row, the length of its longest list on a dimension, or 0 if it has none.
func (c *Cells) Longest(rows, dim int) []uint32 {
	longest := make([]uint32, rows)
	done := make([]struct{ slots, lists int }, dim+1)
	for row := range rows {
		if c.Null(row) {
			continue
		}
		level, n := c.v, c.Len(row)
		longest[row] = uint32(n)
		for d := 1; d <= dim; d++ {
			level = level.Children[0]
			at := &done[d]
			lists := level.PresentIn(at.slots, at.slots+n)
			if longest[row] = 0; lists > 0 {
				_, most := level.Lengths.Range(at.lists, at.lists+lists)
				longest[row] = uint32(most)
			}
			at.slots, n = at.slots+n, level.Lengths.Start(at.lists+lists)-level.Lengths.Start(at.lists)
			at.lists += lists
		}
	}
	return longest
}
