// Package build converts CSV cells and JSON values to Arrow arrays of known types.
// It has its own buffers, because Arrow's builders are several times slower for each value.
package build

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/lex"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/scalar"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
)

// ColumnBuilder collects the values of a column, or of a field inside one.
type ColumnBuilder struct {
	dataType   arrow.DataType
	width      int // of a value in bytes, if that is fixed
	rules      *reading.Rules
	name, path string
	locale     scalar.Locale

	// At most one of these five is set.
	encode  scalar.Encoder
	isText  bool
	isJSON  bool
	element *ColumnBuilder
	members []*ColumnBuilder

	encodeWord scalar.Encoder // for unquoted JSON, whose decimal mark is always a point
	shortType  arrow.Type     // set if AppendShort may be used
	simpleKey  bool
	index      map[string]int // of members
	fields     int            // counts itself and its members, at any depth
	objects    int            // read so far
	lastSeen   int            // its parent's count of objects when it was last read

	length  int
	nulls   []int
	values  []byte
	offsets []int32 // of bytes or lists
}

// New returns an empty column.
func New(t arrow.DataType, name string, r *reading.Rules) *ColumnBuilder {
	return newColumn(t, name, r, scalar.Locale{Decimal: r.Decimal, Dates: r.Dates})
}

// NewRow returns a struct of the given columns. If locales is nil, the rules give the locale.
func NewRow(columns []arrow.Field, r *reading.Rules, locales []scalar.Locale) *ColumnBuilder {
	row := New(arrow.StructOf(), "", r)
	for i, f := range columns {
		locale := row.locale
		if locales != nil {
			locale = locales[i]
		}
		row.addMember(f.Name, newColumn(f.Type, f.Name, r, locale))
	}
	return row
}

func newColumn(t arrow.DataType, path string, r *reading.Rules, locale scalar.Locale) *ColumnBuilder {
	c := &ColumnBuilder{dataType: t, rules: r, path: path, locale: locale, fields: 1}
	switch t := t.(type) {
	case *extensions.JSONType:
		c.offsets, c.isJSON = []int32{0}, true
	case arrow.BinaryDataType:
		if c.offsets, c.isText = []int32{0}, r.TypeOf(path) != reading.Base64; !c.isText {
			c.encode, c.encodeWord = fromBase64, fromBase64
		}
	case *arrow.ListType:
		c.offsets, c.element = []int32{0}, newColumn(t.Elem(), path, r, locale)
	case *arrow.StructType:
		c.index = make(map[string]int)
		for _, f := range t.Fields() {
			c.addMember(f.Name, newColumn(f.Type, path+"."+f.Name, r, locale))
		}
	case arrow.FixedWidthDataType:
		c.width, c.encode, c.encodeWord = t.Bytes(), locale.Encoder(t), scalar.Locale{Dates: locale.Dates}.Encoder(t)
		if len(r.Null) == 0 && (locale.Decimal != "," || t.ID() == arrow.INT64) {
			c.shortType = t.ID()
		}
	}
	return c
}

func fromBase64(dst []byte, s string) ([]byte, bool) {
	dst, err := base64.RawStdEncoding.AppendDecode(dst, []byte(strings.TrimRight(s, "=\n")))
	return dst, err == nil
}

func (c *ColumnBuilder) addMember(name string, member *ColumnBuilder) {
	member.name, member.simpleKey = name, lex.IsSimpleKey(name)
	c.index[name], c.members, c.fields = len(c.members), append(c.members, member), c.fields+member.fields
}

// Member returns nil if there is none with the name.
func (c *ColumnBuilder) Member(name string) *ColumnBuilder {
	if i, ok := c.index[name]; ok {
		return c.members[i]
	}
	return nil
}

// Members returns the columns of a row.
func (c *ColumnBuilder) Members() []*ColumnBuilder { return c.members }

// Len counts the values since the last Emit.
func (c *ColumnBuilder) Len() int { return c.length }

// Size returns the bytes that the values take.
func (c *ColumnBuilder) Size() int {
	size := len(c.values) + 8*len(c.nulls) + 4*len(c.offsets)
	for _, child := range c.children() {
		size += child.Size()
	}
	return size
}

func (c *ColumnBuilder) children() []*ColumnBuilder {
	if c.element != nil {
		return []*ColumnBuilder{c.element}
	}
	return c.members
}

// AppendNull adds a null.
func (c *ColumnBuilder) AppendNull() {
	c.nulls, c.values = append(c.nulls, c.length), append(c.values, make([]byte, c.width)...)
	for _, member := range c.members {
		member.AppendNull()
	}
	c.endValue()
}

// AppendBytes adds text or binary data, as it is.
func (c *ColumnBuilder) AppendBytes(data []byte) {
	c.values = append(c.values, data...)
	c.endValue()
}

func (c *ColumnBuilder) appendText(s string) {
	c.values = append(c.values, s...)
	c.endValue()
}

// TakesShorts reports whether AppendShort may succeed.
func (c *ColumnBuilder) TakesShorts() bool {
	return c.shortType == arrow.INT64 || c.shortType == arrow.FLOAT64
}

// AppendShort is the fast path for int64 and float64. It reports whether it could add n.
func (c *ColumnBuilder) AppendShort(n scalar.Short) bool {
	var bits uint64
	switch {
	case c.shortType == arrow.INT64 && n.IsInteger():
		bits = n.IntBits()
	case c.shortType == arrow.FLOAT64:
		bits = n.FloatBits()
	default:
		return false
	}
	at := len(c.values)
	if at+8 > cap(c.values) {
		c.values = slices.Grow(c.values, at+8)
	}
	c.values = c.values[:at+8]
	binary.LittleEndian.PutUint64(c.values[at:], bits)
	c.length++
	return true
}

func (c *ColumnBuilder) endValue() {
	if c.length++; c.element != nil {
		c.offsets = append(c.offsets, int32(c.element.length))
	} else if c.offsets != nil {
		c.offsets = append(c.offsets, int32(len(c.values)))
	}
}

// Array returns the values. It shares their memory, so it is valid until the next Emit.
func (c *ColumnBuilder) Array() arrow.Array {
	if c.dataType.ID() == arrow.NULL {
		return array.NewNull(c.length)
	}
	buffers := []*memory.Buffer{nil}
	if len(c.nulls) > 0 {
		valid := bytes.Repeat([]byte{0xff}, (c.length+7)/8)
		for _, i := range c.nulls {
			bitutil.ClearBit(valid, i)
		}
		buffers[0] = memory.NewBufferBytes(valid)
	}
	if c.offsets != nil {
		buffers = append(buffers, memory.NewBufferBytes(arrow.GetBytes(c.offsets)))
	}
	var children []arrow.ArrayData
	for _, child := range c.children() {
		children = append(children, child.Array().Data())
	}
	values := c.values
	if c.dataType.ID() == arrow.BOOL {
		values = make([]byte, (c.length+7)/8)
		for i, b := range c.values {
			bitutil.SetBitTo(values, i, b != 0)
		}
	}
	if children == nil {
		buffers = append(buffers, memory.NewBufferBytes(values))
	}
	return array.MakeFromData(array.NewData(c.dataType, c.length, buffers, children, len(c.nulls), 0))
}

// reset drops the values, and keeps their memory.
func (c *ColumnBuilder) reset() {
	c.length, c.nulls, c.values, c.offsets = 0, c.nulls[:0], c.values[:0], c.offsets[:min(len(c.offsets), 1)]
	for _, child := range c.children() {
		child.reset()
	}
}

// Emit passes the values of the columns to take, and then empties the columns.
func Emit(columns []*ColumnBuilder, take func([]arrow.Array) error) error {
	arrays := make([]arrow.Array, len(columns))
	for i, c := range columns {
		arrays[i] = c.Array()
		defer c.reset()
	}
	return take(arrays)
}
