// Package fromarrow copies the rows of Arrow arrays, in any encoding, into vectors.
//
// The arrays may be malformed. An offset outside its buffer causes a panic, which callers turn into an error.
package fromarrow

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/encoded"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/schema"
)

// Reader reads ranges of one array. It is valid for as long as the array is.
type Reader interface {
	// Weight returns the size of rows [lo, hi): a null counts 1, a fixed-width value its width, and a string or a list
	// 4 plus its contents. It ignores the encoding, so equal rows are cut into equal blocks.
	Weight(lo, hi int) int64
	// AppendTo copies rows [lo, hi) to the end of v.
	AppendTo(v *vector.Vector, lo, hi int) error
}

// A Decoder reads an array of structs or binary values as the field want. Its Reader is never asked for a null.
type Decoder func(want *schema.Field, a arrow.Array) Reader

// target is the field that an array is read as.
type target struct {
	*schema.Field
	path     schema.Path        // set only if there are decoders
	decoders map[string]Decoder // by Path.Key
}

// Readers returns a Reader for each field, from the declared array of the same name. A missing array reads as nulls.
// Values of another dtype are converted with cast.Value.
//
// An array's kind of list, string or integer may differ from its declared type, as it does when read from Parquet.
func Readers(fields []schema.Field, declared []arrow.Field, arrays []arrow.Array, decoders map[string]Decoder) []Reader {
	return target{Field: &schema.Field{Fields: fields}, decoders: decoders}.members(declared, arrays).columns
}

// Of returns a Reader that reads an array as the elements of a field.
func Of(want *schema.Field, a arrow.Array) Reader {
	return target{Field: want}.column(arrow.Field{Type: a.DataType()}, a)
}

func (t target) members(declared []arrow.Field, arrays []arrow.Array) structs {
	index := make(map[string]int, len(declared))
	for i, d := range declared {
		index[d.Name] = i
	}
	s := structs{t.Fields, make([]Reader, len(t.Fields))}
	for i := range t.Fields {
		member := target{Field: &t.Fields[i], decoders: t.decoders}
		if len(t.decoders) > 0 {
			member.path = t.path.Child(member.Name)
		}
		s.columns[i] = nulls{}
		if j, found := index[member.Name]; found {
			s.columns[i] = member.column(declared[j], arrays[j])
		}
	}
	return s
}

func (t target) column(declared arrow.Field, a arrow.Array) Reader {
	if extension, ok := a.(array.ExtensionArray); ok {
		a = extension.Storage()
	}
	c := t.validReader(declared, a)
	data := a.Data()
	if len(data.Buffers()) == 0 || data.Buffers()[0] == nil || data.Buffers()[0].Len() == 0 || a.NullN() == 0 {
		return c
	}
	return nullable{c, data.Buffers()[0].Bytes(), data.Offset()}
}

// validReader returns a Reader for the ranges of a that hold no null.
func (t target) validReader(declared arrow.Field, a arrow.Array) Reader {
	if tensor, _ := schema.TensorOf(declared); tensor != nil { // schema.FromArrow reports errors
		return t.tensors(tensor, a)
	}
	declaredType, _ := schema.SplitExtension(declared)
	switch a := a.(type) {
	case *array.Null:
		return nulls{}
	case *array.Boolean:
		if t.DType == schema.Bool {
			return bools{a}
		}
		var flags vector.Vector
		_ = bools{a}.AppendTo(&flags, 0, a.Len()) // cannot fail
		return convertTo(t.DType, arrow.PrimitiveTypes.Uint8, fixed{flags.Values, 1})
	case *array.Dictionary:
		values := a.Dictionary()
		return indirect{t.column(arrow.Field{Type: values.DataType()}, values), values.Len(), a.GetValueIndex}
	case *array.RunEndEncoded:
		values := a.Values()
		index := func(i int) int { return encoded.FindPhysicalIndex(a.Data(), a.Offset()+i) }
		return indirect{t.column(arrow.Field{Type: values.DataType()}, values), values.Len(), index}
	case *array.Map:
		m, entries := declaredType.(*arrow.MapType), a.ListValues().(*array.Struct)
		key, value := m.KeyField(), m.ItemField()
		key.Name, value.Name = t.Fields[0].Name, t.Fields[1].Name
		return lists{a, t.members([]arrow.Field{key, value}, []arrow.Array{entries.Field(0), entries.Field(1)})}
	case array.ListLike:
		return lists{a, t.column(declaredType.(arrow.ListLikeType).ElemField(), a.ListValues())}
	}
	if decode := t.decoders[t.path.Key()]; decode != nil {
		return decode(t.Field, a)
	}
	if s, ok := a.(*array.Struct); ok {
		arrays := make([]arrow.Array, s.NumField())
		for i := range arrays {
			arrays[i] = s.Field(i)
		}
		return t.members(declaredType.(*arrow.StructType).Fields(), arrays)
	}
	if _, isBytes := a.DataType().(arrow.BinaryDataType); isBytes {
		return bytesReader(a)
	}
	return convertTo(t.DType, declaredType, newFixed(a))
}

// nullable splits ranges into runs of nulls and runs of values.
type nullable struct {
	values Reader
	bitmap []byte
	offset int
}

func (c nullable) run(lo, hi int) (valid bool, end int) {
	valid = bitutil.BitIsSet(c.bitmap, c.offset+lo)
	for end = lo + 1; end < hi && bitutil.BitIsSet(c.bitmap, c.offset+end) == valid; {
		end++
	}
	return valid, end
}

func (c nullable) Weight(lo, hi int) (weight int64) {
	for lo < hi {
		valid, end := c.run(lo, hi)
		if valid {
			weight += c.values.Weight(lo, end)
		} else {
			weight += int64(end - lo)
		}
		lo = end
	}
	return weight
}

func (c nullable) AppendTo(v *vector.Vector, lo, hi int) error {
	for lo < hi {
		valid, end := c.run(lo, hi)
		if !valid {
			v.AppendSlots(false, end-lo)
		} else if err := c.values.AppendTo(v, lo, end); err != nil {
			return err
		}
		lo = end
	}
	return nil
}

// indirect reads a dictionary or a run-end encoded array.
type indirect struct {
	values Reader
	count  int
	index  func(int) int
}

func (c indirect) at(i int) (lo, hi int) {
	j := c.index(i)
	return checkRange(int64(j), int64(j)+1, c.count)
}

func (c indirect) Weight(lo, hi int) (weight int64) {
	for i := lo; i < hi; i++ {
		weight += c.values.Weight(c.at(i))
	}
	return weight
}

func (c indirect) AppendTo(v *vector.Vector, lo, hi int) error {
	for i := lo; i < hi; i++ {
		start, end := c.at(i)
		if err := c.values.AppendTo(v, start, end); err != nil {
			return err
		}
	}
	return nil
}

// checkRange prevents reading a buffer's padding, which Go's bounds checks would allow.
func checkRange(start, end int64, length int) (lo, hi int) {
	if start < 0 || start > end || end > int64(length) {
		panic(fmt.Sprintf("an array of %d values is read from %d to %d", length, start, end))
	}
	return int(start), int(end)
}
