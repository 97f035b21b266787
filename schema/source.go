package schema

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/flightsrv/flightsrv/internal/fault"
)

// The limits of a dataset.
const (
	MaxDepth     = 32      // a column's dimensions and nested structs, counted together
	MaxColumns   = 1 << 16 // with the fields inside them
	MaxRowBytes  = 1 << 30
	MaxPathBytes = 4096 // the length of a nested field's path, in JSON and NumPy sources
)

const jsonExtension = "arrow.json"

// ErrManyColumns is the error for a source with more than MaxColumns.
var ErrManyColumns = fmt.Errorf("it has over %d columns and fields, which is the limit; write them as arrays", MaxColumns)

// FromArrow returns the fields of a source's schema. Every kind of list and tensor becomes
// dimensions, and dictionaries, runs and views become their values.
func FromArrow(s *arrow.Schema) ([]Field, error) {
	if s.NumFields() == 0 {
		return nil, errors.New("there are no columns")
	}
	fields, err := fromArrowFields(nil, s.Fields(), 0)
	if err == nil && len(Paths(fields)) > MaxColumns {
		err = ErrManyColumns
	}
	for i := 0; i < len(fields) && err == nil; i++ {
		err = fields[i].setTokenKeys(s.Field(i).Metadata)
	}
	return fields, err
}

func fromArrowFields(parent Path, sources []arrow.Field, depth int) ([]Field, error) {
	fields := make([]Field, len(sources))
	seen := make(map[string]bool, len(sources))
	for i, source := range sources {
		path := parent.Child(source.Name)
		if seen[source.Name] {
			return nil, fmt.Errorf("two columns are named %q; rename one", path)
		}
		if !utf8.ValidString(source.Name) {
			return nil, fmt.Errorf("the column name %q is not UTF-8; rename it", path)
		}
		seen[source.Name] = true
		fields[i] = Field{Name: source.Name, Shape: Shape{}, Nullable: source.Nullable}
		if err := fields[i].setType(path, source, depth); err != nil {
			return nil, err
		}
		if err := fields[i].setAnnotation(path, source.Metadata); err != nil {
			return nil, err
		}
	}
	return fields, nil
}

// setType sets f's shape and dtype, by unwrapping source one list or encoding at a time.
func (f *Field) setType(path Path, source arrow.Field, depth int) (err error) {
	if depth+len(f.Shape) > MaxDepth {
		return fmt.Errorf("column %q is nested more than %d deep; flatten it", path, MaxDepth)
	}
	storage, extension := SplitExtension(source)
	tensor, err := TensorOf(source)
	if err != nil {
		return fmt.Errorf("column %q: %w", path, err)
	}
	if tensor != nil {
		f.Shape = append(f.Shape, tensor.Permute(tensor.Shape)...)
		return f.setType(path, tensor.Element, depth)
	}
	switch t := storage.(type) {
	case *arrow.DictionaryType:
		return f.setType(path, arrow.Field{Type: t.ValueType}, depth)
	case *arrow.RunEndEncodedType:
		return f.setType(path, arrow.Field{Type: t.Encoded()}, depth)
	case *arrow.MapType:
		key, value := t.KeyField(), t.ItemField()
		key.Name, value.Name = "key", "value"
		f.DType = Map
		f.Fields, err = fromArrowFields(path, []arrow.Field{key, value}, depth+len(f.Shape)+1)
		return err
	case *arrow.FixedSizeListType:
		f.Shape = append(f.Shape, int(t.Len()))
		return f.setType(path, t.ElemField(), depth)
	case arrow.ListLikeType:
		f.Shape = append(f.Shape, Dynamic)
		return f.setType(path, t.ElemField(), depth)
	case *arrow.StructType:
		if t.NumFields() > 0 {
			f.DType = Struct
			f.Fields, err = fromArrowFields(path, t.Fields(), depth+len(f.Shape)+1)
			return err
		}
	}
	var ok bool
	if f.DType, ok = DTypeOf(storage); !ok {
		return fault.Errorf("column %q has the type %s, which Parquet cannot hold; cast it, or leave it out with %s", path, storage, fault.Option("columns"))
	}
	if extension != nil && extension.Name == jsonExtension && f.DType.IsText() {
		f.DType = JSON
	} else if len(f.Shape) == 0 {
		f.Extension = extension
	}
	return nil
}

// SplitExtension returns the type that holds a field's values, and its extension type if it has one.
func SplitExtension(f arrow.Field) (arrow.DataType, *Extension) {
	if t, ok := f.Type.(arrow.ExtensionType); ok {
		return t.StorageType(), &Extension{t.ExtensionName(), []byte(t.Serialize())}
	}
	// The library leaves an extension that it does not know in the metadata.
	if name, ok := f.Metadata.GetValue(ipc.ExtensionTypeKeyName); ok {
		metadata, _ := f.Metadata.GetValue(ipc.ExtensionMetadataKeyName)
		return f.Type, &Extension{name, []byte(metadata)}
	}
	return f.Type, nil
}
