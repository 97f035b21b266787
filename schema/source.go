package schema

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
)

// MaxDepth limits a column's dimensions and nested structs, counted together.
const MaxDepth = 32

// FromArrow returns the fields of a source's schema. Every kind of list and tensor becomes
// dimensions, and dictionaries, runs and views become their values.
func FromArrow(s *arrow.Schema) ([]Field, error) {
	if s.NumFields() == 0 {
		return nil, errors.New("there are no columns")
	}
	return fromArrowFields(nil, s.Fields(), 0)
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
	}
	return fields, nil
}

// setType peels the dimensions off source until it reaches the elements.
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
	if f.DType, ok = dtypeOf(storage); !ok {
		return fmt.Errorf("column %q has the type %s, which Parquet cannot hold; cast or drop it", path, storage)
	}
	if len(f.Shape) == 0 {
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

// Unify returns fields that hold the rows of both a and b, in a's order.
func Unify(a, b []Field) ([]Field, error) { return unifyFields(nil, a, b) }

func unifyFields(parent Path, a, b []Field) ([]Field, error) {
	rest := make(map[string]Field, len(b))
	for _, f := range b {
		rest[f.Name] = f
	}
	unified := make([]Field, len(a))
	for i, f := range a {
		other, ok := rest[f.Name]
		if !ok {
			return nil, fmt.Errorf("only the first has the column %q", parent.Child(f.Name))
		}
		delete(rest, f.Name)
		var err error
		if unified[i], err = unify(parent.Child(f.Name), f, other); err != nil {
			return nil, err
		}
	}
	for _, f := range b {
		if _, extra := rest[f.Name]; extra {
			return nil, fmt.Errorf("only the second has the column %q", parent.Child(f.Name))
		}
	}
	return unified, nil
}

func unify(path Path, a, b Field) (f Field, err error) {
	// Nulls fit any type, and so do lists that hold nothing else.
	fitsIn := func(a, b Field) bool { return a.DType == Null && len(a.Shape) <= len(b.Shape) }
	switch {
	case fitsIn(b, a):
		f = a
	case fitsIn(a, b):
		f, b = b, a
	case a.DType == "large_"+b.DType && len(a.Shape) == len(b.Shape):
		f = a
	case b.DType == "large_"+a.DType && len(a.Shape) == len(b.Shape):
		f, b = b, a
	case a.DType != b.DType || len(a.Shape) != len(b.Shape):
		return f, fmt.Errorf("column %q is %s in the first and %s in the second", path, a.typeName(), b.typeName())
	default:
		f = a
		if a.Fields != nil {
			f.Fields, err = unifyFields(path, a.Fields, b.Fields)
		}
	}
	f.Nullable = f.Nullable || b.Nullable
	f.Shape = slices.Clone(f.Shape)
	for i, n := range b.Shape {
		if f.Shape[i] != n {
			f.Shape[i] = Dynamic
		}
	}
	return f, err
}

func (f Field) typeName() string {
	if len(f.Shape) == 0 {
		return string(f.DType)
	}
	return fmt.Sprintf("%s of shape %s", f.DType, f.Shape)
}
