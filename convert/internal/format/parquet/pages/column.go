package pages

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	pqschema "github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/flightsrv/flightsrv/internal/fault"
)

var errFieldsDiffer = errors.New("its fields disagree about its nulls or its lengths")

// ColumnReader reads one column of a file, or a field inside one.
type ColumnReader struct {
	name     string
	depth    int             // its index in each leaf's depths
	leaves   []*leaf         // at any depth
	children []*ColumnReader // a list's element, a map's entries or a struct's fields
}

// NewColumnReader takes the chunks of every leaf in the file. t is the field's type, except for the units of INT96 times.
func NewColumnReader(field *pqarrow.SchemaField, t arrow.DataType, file *pqschema.Schema, chunks [][]Chunk) (*ColumnReader, error) {
	return newColumn(field, nil, slots{dataType: t}, file, chunks)
}

// newColumn builds a field. above holds its parents' slots. In own, only dataType and slotLevel are set so far.
func newColumn(field *pqarrow.SchemaField, above []slots, own slots, file *pqschema.Schema, chunks [][]Chunk) (*ColumnReader, error) {
	c, inside := &ColumnReader{name: field.Field.Name, depth: len(above)}, own.slotLevel
	own.validLevel, own.limit = int(field.LevelInfo.DefLevel), maxBatchBytes/4
	if _, own.isList = storageOf(own.dataType).(arrow.ListLikeType); own.isList {
		inside, own.validLevel = own.validLevel, own.validLevel-1 // one level lower is an empty list
	}
	depths := append(slices.Clone(above), own)
	nested, isNested := storageOf(own.dataType).(arrow.NestedType)
	if !isNested {
		l, err := newLeaf(field.ColIndex, depths, file.Column(field.ColIndex), chunks[field.ColIndex])
		c.leaves = []*leaf{l}
		return c, err
	}
	for i, f := range nested.Fields() {
		inner, err := newColumn(&field.Children[i], depths, slots{dataType: f.Type, slotLevel: inside}, file, chunks)
		if err != nil {
			return nil, err
		}
		c.children, c.leaves = append(c.children, inner), append(c.leaves, inner.leaves...)
	}
	return c, nil
}

// Use gives the reader resources, before its first rows. The caller must then Close it, before the file is unmapped.
func (c *ColumnReader) Use(r Resources) {
	for _, l := range c.leaves {
		if l.resources = r; r.Borrow != nil {
			l.ahead.depth = r.Ahead[l.index]
		}
	}
}

// Close returns the resources.
func (c *ColumnReader) Close() {
	for _, l := range c.leaves {
		l.close()
	}
}

func storageOf(t arrow.DataType) arrow.DataType {
	if extension, ok := t.(arrow.ExtensionType); ok {
		return extension.StorageType()
	}
	return t
}

// Next returns the next rows, which are valid until the next call. Do not call it after an error.
func (c *ColumnReader) Next(rows int64) (a arrow.Array, _ error) {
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

func (c *ColumnReader) next(rows int64) (_ arrow.ArrayData, err error) {
	if c.children == nil {
		return c.leaves[0].next(rows)
	}
	s, children := &c.leaves[0].depths[c.depth], make([]arrow.ArrayData, len(c.children))
	for i, inner := range c.children {
		if children[i], err = inner.next(rows); err != nil && s.dataType.ID() == arrow.STRUCT {
			return nil, fmt.Errorf("field %q: %w", inner.name, err)
		} else if err != nil {
			return nil, err
		}
	}
	for _, l := range c.leaves[1:] {
		if !s.equal(&l.depths[c.depth]) {
			return nil, errFieldsDiffer
		}
	}
	if !s.isList {
		return s.data(children), nil
	}
	s.starts = append(s.starts, int32(children[0].Len()))
	return s.data(children, arrow.GetBytes(s.starts)), nil
}

// slots collects the nulls and offsets at one depth of a batch: of lists, structs, or values.
type slots struct {
	dataType arrow.DataType
	isList   bool
	// The lowest definition levels at which a slot exists, and at which it is not null.
	slotLevel, validLevel int
	limit                 int // the most slots in a batch

	count, nulls int
	valid        []byte  // a bitmap, kept only once there are nulls
	starts       []int32 // the offsets of lists
}

func (s *slots) reset() { s.count, s.nulls, s.valid, s.starts = 0, 0, s.valid[:0], s.starts[:0] }

// add appends n slots of one definition level.
func (s *slots) add(def, n int) {
	if def < s.validLevel || s.nulls > 0 {
		s.mark(def >= s.validLevel, n)
	}
	s.count += n
}

func (s *slots) mark(isValid bool, n int) {
	for len(s.valid) <= (s.count+n)/8 {
		s.valid = append(s.valid, 0xff)
	}
	if !isValid {
		s.nulls += n
		for i := range n {
			bitutil.ClearBit(s.valid, s.count+i)
		}
	}
}

func (s *slots) equal(other *slots) bool {
	return s.count == other.count && slices.Equal(s.valid, other.valid) && slices.Equal(s.starts, other.starts)
}

// data returns the slots as an array that shares their memory.
func (s *slots) data(children []arrow.ArrayData, contents ...[]byte) arrow.ArrayData {
	buffers := []*memory.Buffer{nil}
	if s.nulls > 0 {
		buffers[0] = memory.NewBufferBytes(s.valid)
	}
	for _, b := range contents {
		buffers = append(buffers, memory.NewBufferBytes(b))
	}
	return array.NewData(s.dataType, s.count, buffers, children, s.nulls, 0)
}
