package tensor

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightsrv/flightsrv/schema"
)

// level is one dimension of a tensor: a sequence of slots. The last level's slots hold elements.
// In the others, each slot holds a run of the next level's slots.
type level struct {
	nulls []arrow.Array // a slot is null if any of these has a null there
	size  int           // of every run, or Dynamic

	ragged array.ListLike // has the offsets of the runs; nil if they all have one size
	skip   int            // if they do, the number of runs before slot 0

	elements arrow.Array
	isJSON   bool // the elements are JSON text
}

func (l *level) isNull(slot int) bool {
	for _, a := range l.nulls {
		if a.DataType().ID() == arrow.NULL || a.IsNull(slot) { // an array of nulls has no bitmap
			return true
		}
	}
	return false
}

// inside returns the range of the next level's slots that lies inside slots [lo, hi).
func (l *level) inside(lo, hi int) (int, int) {
	switch {
	case lo == hi:
		return 0, 0
	case l.ragged == nil:
		return (l.skip + lo) * l.size, (l.skip + hi) * l.size
	}
	start, _ := l.ragged.ValueOffsets(lo)
	_, end := l.ragged.ValueOffsets(hi - 1)
	return int(start), int(end)
}

// levelsOf returns a level for each dimension of a column. A slot is also null if it is null in one of
// the parents, which are the structs around the column.
func levelsOf(field arrow.Field, column arrow.Array, parents []arrow.Array) ([]level, error) {
	tensor, err := schema.TensorOf(field)
	if err != nil {
		return nil, errorf(ErrType, "%w", err)
	}
	if extension, ok := column.(array.ExtensionArray); ok {
		column = extension.Storage()
	}
	outer := []level{{nulls: parents, size: schema.Dynamic}}
	if column.NullN() > 0 {
		outer[0].nulls = append(slices.Clip(parents), column)
	}
	noView := func() ([]level, error) {
		return nil, errorf(ErrType, "the type %s cannot be viewed without a copy; upload the column, and view what is served", field.Type)
	}

	switch kind := column.DataType().(type) {
	case *arrow.DictionaryType, *arrow.RunEndEncodedType, *arrow.ListViewType, *arrow.LargeListViewType, arrow.UnionType:
		return noView()
	case *arrow.FixedSizeListType:
		shape := schema.Shape{int(kind.Len())}
		if tensor != nil { // one flat list stands for all its dimensions
			if shape = tensor.Shape; tensor.Permutation != nil || schema.Size(shape) != int(kind.Len()) {
				return noView()
			}
		}
		outer[0].size, outer[0].skip = shape[0], column.Data().Offset()
		for _, size := range shape[1:] {
			outer = append(outer, level{size: size})
		}
	case *arrow.ListType, *arrow.LargeListType:
		outer[0].ragged = column.(array.ListLike)
	default:
		_, extension := schema.SplitExtension(field)
		outer[0].isJSON = extension != nil && extension.Name == "arrow.json"
		if outer[0].elements = column; tensor != nil {
			return noView()
		}
		return outer, nil
	}
	inner, err := levelsOf(column.DataType().(arrow.ListLikeType).ElemField(), column.(array.ListLike).ListValues(), nil)
	return append(outer, inner...), err
}
