package cells

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightsrv/flightsrv/internal/column/fromarrow"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/schema"
)

// File is a cell that holds a file. Its strings are valid for as long as its batch is.
type File struct {
	Field int // an index into the paths that NewFiles was given
	Data  string
	Name  string // the path in Hugging Face's struct, if any
}

// Files finds the files that each row has in some fields, also within lists and structs.
type Files struct {
	fields   []schema.Field // only those that lead to files
	decoders map[string]fromarrow.Decoder
	scratch  []*vector.Vector // reading needs somewhere to write

	readers []fromarrow.Reader
	found   []File
}

// NewFiles takes the paths of fields whose source is binary, or Hugging Face's struct. None may be within a map.
func NewFiles(fields []schema.Field, paths []schema.Path) *Files {
	f := &Files{decoders: make(map[string]fromarrow.Decoder)}
	for i, path := range paths {
		f.decoders[path.Key()] = func(_ *schema.Field, a arrow.Array) fromarrow.Reader { return fileFinder{f, i, a} }
	}
	f.fields = f.prune(nil, fields)
	for _, field := range f.fields {
		f.scratch = append(f.scratch, vector.New(field))
	}
	return f
}

func (f *Files) prune(parent schema.Path, fields []schema.Field) (kept []schema.Field) {
	for _, field := range fields {
		path := parent.Child(field.Name)
		if f.decoders[path.Key()] == nil {
			if field.Fields = f.prune(path, field.Fields); field.Fields == nil {
				continue
			}
		}
		kept = append(kept, field)
	}
	return kept
}

// SetBatch gives the batch whose rows In looks at.
func (f *Files) SetBatch(declared []arrow.Field, columns []arrow.Array) {
	f.readers = fromarrow.Readers(f.fields, declared, columns, f.decoders)
}

// In returns the files of a row, without the nulls. The list is valid until the next call.
func (f *Files) In(row int) []File {
	f.found = f.found[:0]
	for i, reader := range f.readers {
		f.scratch[i].Reset()
		_ = reader.AppendTo(f.scratch[i], row, row+1) // storing the row reports any error
	}
	return f.found
}

// fileFinder notes the cells that it is asked to read.
type fileFinder struct {
	files *Files
	field int
	array arrow.Array
}

func (fileFinder) Weight(_, _ int) int64 { return 0 }

func (c fileFinder) AppendTo(v *vector.Vector, lo, hi int) error {
	v.AppendSlots(false, hi-lo)
	for i := lo; i < hi; i++ {
		data, found := bytesAt(c.array, i, "bytes")
		if !found {
			continue
		}
		file := File{Field: c.field, Data: data}
		if _, isStruct := c.array.(*array.Struct); isStruct {
			file.Name, _ = bytesAt(c.array, i, "path")
		}
		c.files.found = append(c.files.found, file)
	}
	return nil
}

// bytesAt returns a binary value or a string, perhaps from a member of a struct. It returns false for a null and for other types.
func bytesAt(a arrow.Array, i int, name string) (string, bool) {
	if a.IsNull(i) {
		return "", false
	}
	switch a := a.(type) {
	case *array.Struct:
		if at, found := a.DataType().(*arrow.StructType).FieldIdx(name); found {
			return bytesAt(a.Field(at), i, name)
		}
	case *array.Dictionary:
		return bytesAt(a.Dictionary(), a.GetValueIndex(i), name)
	case *array.FixedSizeBinary:
		return string(a.Value(i)), true
	}
	if _, isBytes := a.DataType().(arrow.BinaryDataType); isBytes {
		return fromarrow.Bytes(a)(i), true
	}
	return "", false
}
