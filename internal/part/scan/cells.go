package scan

import (
	"fmt"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/internal/column/cast"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/ui/suggest"
	"github.com/flightsrv/flightsrv/schema"
)

// Ref names a column, or a field inside one, to be scanned.
type Ref struct {
	schema.Field      // its Name is the dotted path
	Values       bool // read the values of a scalar, and not only its nulls and lengths
	OnlyLengths  bool // its Cells are only asked for Longest on dimension 0, which is several times as fast

	path     schema.Path
	steps    []step // one for each name on the path
	elements bool   // set by Elements
}

// step leads to the field with an index, whose elements are under rank levels of lists.
type step struct{ index, rank int }

// Find returns the field with a name or a dotted path. It must not be inside a list or a map.
func Find(fields []schema.Field, name string) (Ref, error) {
	if _, f := schema.Find(fields, name); f == nil {
		return Ref{}, fmt.Errorf("unknown column %.200q; %s", name, suggest.Among(name, "columns", schema.Paths(fields)))
	}
	ref := Elements(fields, name)
	if i := slices.IndexFunc(ref.steps[:len(ref.steps)-1], func(s step) bool { return s.rank > 0 }); i >= 0 {
		return Ref{}, fmt.Errorf("a row has many values of %q, since %q holds a list of them; name a column with one", name, ref.path[:i+1])
	}
	ref.Values, ref.elements = false, false
	return ref, nil
}

// Elements returns a field, which must exist. Its Cells hold all its non-null elements, not one value for each row.
func Elements(fields []schema.Field, name string) Ref {
	path, f := schema.Find(fields, name)
	ref := Ref{Field: *f, Values: true, path: path, elements: true}
	ref.Name = name
	for _, member := range path {
		i := slices.Index(schema.Names(fields), member)
		ref.steps, fields = append(ref.steps, step{i, fields[i].ListDepth()}), fields[i].Fields
	}
	return ref
}

// IsScalar reports whether the field is not an array, a struct or a map.
func (r Ref) IsScalar() bool { return len(r.Shape) == 0 && r.Fields == nil }

// IsDecimal reports whether the field holds decimals.
func (r Ref) IsDecimal() bool {
	_, ok := r.DType.Arrow().(arrow.DecimalType)
	return ok
}

// Unit returns the unit of a date, time or duration, and 0 for any other field.
func (r Ref) Unit() time.Duration { return cast.Unit(r.DType) }

// Cells holds a field's values in the rows of a block. Except for Null, its methods take only non-null rows.
type Cells struct {
	v       *vector.Vector
	at      []int32 // the index of each row's value, or -1; nil if no row is null
	values  []byte
	signed  bool
	scale   int32 // of decimals, or -1
	float   bool
	lengths []uint32 // if not nil, nothing else is set
}

// unitOfLengths returns what the stored length of a row grows by for each of its elements, or 0 if the row
// directory alone does not give what the Ref needs.
func (r Ref) unitOfLengths() int {
	switch {
	case !r.OnlyLengths || len(r.path) > 1 || r.Storage == schema.ShapedBytes:
		return 0
	case r.Storage == schema.Lists:
		return 1
	case r.Shape[1:].Static():
		return schema.Size(r.Shape[1:]) * r.DType.Width()
	}
	return 0
}

func (r Ref) openLengths(chunk *part.Chunk, first, rows int) (*Cells, error) {
	c := &Cells{lengths: make([]uint32, rows)}
	err := chunk.ReadLengths(c.lengths, first)
	if unit := uint32(r.unitOfLengths()); unit > 1 {
		for i := range c.lengths {
			c.lengths[i] /= unit
		}
	}
	return c, err
}

func (r Ref) open(column *vector.Vector) *Cells {
	c := &Cells{v: column, scale: -1, float: r.DType.IsFloat(), signed: r.Unit() > 0 || r.DType.IsSigned()}
	if decimal, ok := r.DType.Arrow().(arrow.DecimalType); ok {
		c.scale = decimal.GetScale()
	}
	for i, s := range r.steps {
		if i > 0 {
			c.v = c.v.Children[s.index]
		}
		if r.elements {
			c.v = c.v.Elements(s.rank)
		} else {
			c.at = valueIndexes(c.v, c.at)
		}
	}
	if r.Values {
		c.values = make([]byte, c.v.Lengths.Total+c.v.Present()*c.v.Width)
		if len(c.values) > 0 {
			c.v.LoadAt(c.values, 0)
		}
	}
	return c
}

// valueIndexes maps each row's slot in v to its index among the non-null slots. A nil slice is the identity.
func valueIndexes(v *vector.Vector, slots []int32) []int32 {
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
	if c.lengths != nil {
		return c.lengths
	}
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
