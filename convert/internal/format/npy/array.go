package npy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/format/npy/npyfile"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/mmap"
	"github.com/flightsrv/flightsrv/schema"
)

// storedArray is a NumPy array whose first dimension is its rows.
type storedArray struct {
	*npyfile.Header
	name     string
	rowBytes int
	isMember bool
	path     string // empty for a member

	values io.Reader
	mapped *mmap.File // only for Fortran's order, where a row is spread over the whole file
	buffer []byte
}

func newStoredArray(name string, r io.Reader, size int64) (*storedArray, error) {
	h, err := npyfile.ReadHeader(r)
	switch {
	case err != nil:
		return nil, err
	case len(h.Shape) == 0:
		return nil, fault.Errorf("it is a single value, and has no rows; save it as an array, or make each file one row with %s", fault.Option("per_file", true))
	case h.Offset+h.Bytes != size:
		return nil, fmt.Errorf("it has %d bytes of values, where its shape %s needs %d; copy it again, with one array in the file", size-h.Offset, schema.Shape(h.Shape), h.Bytes)
	}
	a := &storedArray{Header: h, name: name, rowBytes: schema.Size(h.Shape[1:]) * h.ItemSize, values: r}
	if a.rowBytes == 0 || slices.ContainsFunc(h.Fields, func(f npyfile.Field) bool { return schema.Size(f.Shape) == 0 }) {
		return nil, fmt.Errorf("its rows, of shape %s, hold no values; drop it", schema.Shape(h.Shape[1:]))
	} else if a.rowBytes > schema.MaxRowBytes {
		return nil, format.ErrLargeRow
	}
	return a, nil
}

// fields gives a structured array a column for each field. In a .npz file, their names start with the array's.
func (a *storedArray) fields() []arrow.Field {
	fields := make([]arrow.Field, len(a.Fields))
	for i, f := range a.Fields {
		fields[i] = arrow.Field{Name: cmp.Or(f.Name, a.name), Type: f.Type.DType.Arrow(), Nullable: true}
		if a.isMember && f.Name != "" {
			fields[i].Name = a.name + "." + f.Name
		}
		for _, n := range slices.Backward(slices.Concat(a.Shape[1:], f.Shape)) {
			fields[i].Type = arrow.FixedSizeListOf(int32(n), fields[i].Type)
		}
	}
	return fields
}

// seek prepares to read from a row on. A member of a .npz file is always read from row 0.
func (a *storedArray) seek(row int, resources format.Resources) (release func(), err error) {
	if !a.Fortran {
		if file, ok := a.values.(io.Seeker); ok {
			_, err = file.Seek(int64(row)*int64(a.rowBytes), io.SeekCurrent)
		}
		return func() {}, err
	}
	if a.isMember {
		file, err := resources.Scratch()
		if err != nil {
			return nil, err
		}
		defer os.Remove(file.Name())
		_, err = io.Copy(file, a.values)
		if err = errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
		a.path = file.Name()
	}
	a.mapped, err = mmap.Open(a.path)
	return func() { a.mapped.Close() }, err
}

// read returns a column for each field of rows [lo, hi), which follow those read before.
func (a *storedArray) read(lo, hi int) (columns []arrow.Array, err error) {
	if size := (hi - lo) * a.rowBytes; a.Fortran {
		a.buffer = a.Transpose(a.mapped.Data[int64(len(a.mapped.Data))-a.Bytes:], lo, hi)
		a.mapped.DropPages()
	} else {
		a.buffer = slices.Grow(a.buffer[:0], size)[:size]
		if _, err = io.ReadFull(a.values, a.buffer); err == nil && hi == a.Shape[0] {
			_, err = io.Copy(io.Discard, a.values) // a member's checksum is compared at its end
		}
	}
	for i := 0; err == nil && i < len(a.Fields); i++ {
		var column arrow.Array
		if column, err = a.Column(a.Fields[i], a.buffer); err == nil {
			columns = append(columns, nest(column, slices.Concat(a.Shape[1:], a.Fields[i].Shape)))
		}
	}
	return columns, err
}

func nest(values arrow.Array, shape []int) arrow.Array {
	for _, n := range slices.Backward(shape) {
		lists := array.NewData(arrow.FixedSizeListOf(int32(n), values.DataType()), values.Len()/n, []*memory.Buffer{nil}, []arrow.ArrayData{values.Data()}, 0, 0)
		values = array.MakeFromData(lists)
	}
	return values
}
