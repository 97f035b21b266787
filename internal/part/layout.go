package part

import (
	"encoding/base64"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/schema"
)

// dtypeKey is in the Arrow metadata of an array that is stored as bytes.
const dtypeKey = "flightsrv.dtype"

// Layout is the Parquet schema of a dataset's parts. It uses only the fields' names, dtypes, ranks and storage, so
// parts can be written before shapes and nulls are known.
type Layout struct {
	fields    []schema.Field
	elements  list // the SchemaElements, depth first
	leaves    []leaf
	firstLeaf []int // for each column
}

// leaf is a Parquet column.
type leaf struct {
	leafType
	path  list
	kinds []vector.Kind // of the vectors from the top-level column down
}

// NewLayout returns the layout that stores fields.
func NewLayout(fields []schema.Field) *Layout {
	l := &Layout{fields: fields, elements: list{groupElement("schema", nil, len(fields), annotation{})}}
	for _, f := range fields {
		first, stored := len(l.leaves), f.Stored()
		l.firstLeaf = append(l.firstLeaf, first)
		l.add(nil, stored, optional)
		for i, path := range vector.New(stored).Paths() {
			for _, v := range path {
				l.leaves[first+i].kinds = append(l.leaves[first+i].kinds, v.Kind)
			}
		}
	}
	return l
}

// FirstLeaf returns the index of a column's first leaf. Its others follow.
func (l *Layout) FirstLeaf(column int) int { return l.firstLeaf[column] }

// Codec returns the codec of a leaf.
func (l *Layout) Codec(leaf int) Codec { return l.leaves[leaf].codec }

func (l *Layout) add(parent list, f schema.Field, repetition int32) {
	path := append(slices.Clip(parent), f.Name)
	switch {
	case len(f.Shape) > 0:
		l.elements = append(l.elements, groupElement(f.Name, repetition, 1, asList), groupElement("list", repeated, 1, annotation{}))
		f.Name, f.Shape = "element", f.Shape[1:]
		l.add(append(path, "list"), f, optional)
	case f.DType == schema.Map:
		l.elements = append(l.elements, groupElement(f.Name, repetition, 1, asMap), groupElement("key_value", repeated, 2, annotation{}))
		path = append(path, "key_value")
		l.add(path, f.Fields[0], required)
		l.add(path, f.Fields[1], optional)
	case f.DType == schema.Struct:
		l.elements = append(l.elements, groupElement(f.Name, repetition, len(f.Fields), annotation{}))
		for _, member := range f.Fields {
			l.add(path, member, optional)
		}
	default:
		t := leafTypeOf(f.DType)
		l.elements = append(l.elements, leafElement(f.Name, repetition, t))
		l.leaves = append(l.leaves, leaf{leafType: t, path: path})
	}
}

// arrowSchema returns the footer's ARROW:schema, from which Arrow readers get time zones and durations.
func (l *Layout) arrowSchema() string {
	s := arrow.NewSchema(arrowFields(l.fields), nil)
	return base64.StdEncoding.EncodeToString(flight.SerializeSchema(s, memory.DefaultAllocator))
}

func arrowFields(fields []schema.Field) []arrow.Field {
	out := make([]arrow.Field, len(fields))
	for i, f := range fields {
		out[i] = arrow.Field{Name: f.Name, Nullable: true}
		if f.Storage != schema.Lists {
			out[i].Metadata = arrow.NewMetadata([]string{dtypeKey}, []string{string(f.DType)})
			f = f.Stored()
		}
		switch members := arrowFields(f.Fields); f.DType {
		case schema.Struct:
			out[i].Type = arrow.StructOf(members...)
		case schema.Map:
			members[0].Nullable = false
			out[i].Type = arrow.MapOfFields(members[0], members[1])
		default:
			out[i].Type = leafTypeOf(f.DType).readsAs
		}
		for range f.Shape {
			out[i].Type = arrow.ListOf(out[i].Type)
		}
	}
	return out
}
