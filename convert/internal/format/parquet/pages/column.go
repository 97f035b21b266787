package pages

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	pqschema "github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/flightsrv/flightsrv/internal/fault"
)

var errUneven = errors.New("its fields disagree about its nulls or its lengths")

// Column reads one column of a file, or a field inside one.
type Column struct {
	name   string
	depth  int       // among the depths of each of its leaves
	leaves []*leaf   // all that lie under it
	inner  []*Column // a list's element, a map's entries or a struct's fields
}

// NewColumn returns a reader of a field, given the chunks of each leaf of the file. It gives arrays of the
// type t, which is the field's own but for the units of INT96 times.
func NewColumn(field *pqarrow.SchemaField, t arrow.DataType, layout *pqschema.Schema, chunks [][]Chunk) (*Column, error) {
	return newColumn(field, nil, slots{dataType: t}, layout, chunks)
}

// newColumn takes the depths above the field, and its own as far as those settle it.
func newColumn(field *pqarrow.SchemaField, above []slots, own slots, layout *pqschema.Schema, chunks [][]Chunk) (*Column, error) {
	c, inside := &Column{name: field.Field.Name, depth: len(above)}, own.exists
	own.defined, own.most = int(field.LevelInfo.DefLevel), maxBatchBytes/4
	if _, own.isList = storageOf(own.dataType).(arrow.ListLikeType); own.isList {
		inside, own.defined = own.defined, own.defined-1 // a level less is an empty list
	}
	depths := append(slices.Clone(above), own)
	nested, isNested := storageOf(own.dataType).(arrow.NestedType)
	if !isNested {
		l, err := newLeaf(depths, layout.Column(field.ColIndex), chunks[field.ColIndex])
		c.leaves = []*leaf{l}
		return c, err
	}
	for i, f := range nested.Fields() {
		inner, err := newColumn(&field.Children[i], depths, slots{dataType: f.Type, exists: inside}, layout, chunks)
		if err != nil {
			return nil, err
		}
		c.inner, c.leaves = append(c.inner, inner), append(c.leaves, inner.leaves...)
	}
	return c, nil
}

func storageOf(t arrow.DataType) arrow.DataType {
	if extension, ok := t.(arrow.ExtensionType); ok {
		return extension.StorageType()
	}
	return t
}

// Next returns so many more rows. They are valid until the next call, which must not follow an error.
func (c *Column) Next(rows int64) (a arrow.Array, _ error) {
	err := fault.Invalid.Guard(func() error {
		data, err := c.next(rows)
		if err == nil {
			a = array.MakeFromData(data)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("column %q: %w", c.name, err)
	}
	return a, nil
}

func (c *Column) next(rows int64) (_ arrow.ArrayData, err error) {
	if c.inner == nil {
		return c.leaves[0].next(rows)
	}
	s, children := &c.leaves[0].depths[c.depth], make([]arrow.ArrayData, len(c.inner))
	for i, inner := range c.inner {
		if children[i], err = inner.next(rows); err != nil && s.dataType.ID() == arrow.STRUCT {
			return nil, fmt.Errorf("field %q: %w", inner.name, err)
		} else if err != nil {
			return nil, err
		}
	}
	for _, l := range c.leaves[1:] {
		if !s.equal(&l.depths[c.depth]) {
			return nil, errUneven
		}
	}
	if !s.isList {
		return s.data(children), nil
	}
	s.starts = append(s.starts, int32(children[0].Len()))
	return s.data(children, arrow.GetBytes(s.starts)), nil
}
