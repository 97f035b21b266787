package cells

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format/npy/npyfile"
	"github.com/flightsrv/flightsrv/internal/column/fromarrow"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/schema"
)

// arrays reads cells that are NumPy files.
type arrays struct {
	cell     fromarrow.ByteStrings
	want     *schema.Field
	encoding Encoding
}

// zipped returns the array of a .npz cell, or nil for any other.
func zipped(cell string) *zip.File {
	if !strings.HasPrefix(cell, "PK") {
		return nil
	}
	archive, err := zip.NewReader(strings.NewReader(cell), int64(len(cell)))
	if err != nil || len(archive.File) != 1 {
		return nil
	}
	return archive.File[0]
}

func unzippedSize(cell string) int64 {
	if f := zipped(cell); f != nil {
		return int64(min(f.UncompressedSize64, 2*schema.MaxRowBytes))
	}
	return int64(len(cell))
}

func (c arrays) Weight(lo, hi int) (weight int64) {
	for i := lo; i < hi; i++ {
		weight += 1 + unzippedSize(c.cell(i))
	}
	return weight
}

func (c arrays) AppendTo(v *vector.Vector, lo, hi int) error {
	for i := lo; i < hi; i++ {
		h, raw, err := readArray(c.cell(i))
		if err != nil {
			return err
		}
		f := h.Fields[0]
		if len(h.Shape) != len(c.encoding.Shape) || (h.Bytes > 0 && !schema.Converts(f.Type.DType, c.want.DType)) {
			return fmt.Errorf("its array is %s of shape %s, where the column has %s of %d dimensions; mend it",
				f.Type.DType, schema.Shape(h.Shape), c.encoding.DType, len(c.encoding.Shape))
		}
		values, err := h.Column(f, raw)
		if err == nil {
			err = appendArray(v, c.want, h.Shape, values)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readArray returns the values in row-major order.
func readArray(cell string) (*npyfile.Header, []byte, error) {
	var r io.Reader = strings.NewReader(cell)
	if f := zipped(cell); f != nil {
		member, err := f.Open()
		if err != nil {
			return nil, nil, err
		}
		defer member.Close()
		r = member
	}
	h, err := npyfile.ReadHeader(r)
	switch {
	case err != nil:
		return nil, nil, err
	case h.Fields[0].Name != "":
		return nil, nil, errors.New("its array is structured; save each field as a cell of its own")
	case h.Offset+h.Bytes != unzippedSize(cell):
		return nil, nil, fmt.Errorf("its array has %d bytes, where the shape %s needs %d; write it again", unzippedSize(cell)-h.Offset, schema.Shape(h.Shape), h.Bytes)
	}
	raw := make([]byte, h.Bytes)
	if _, err = io.ReadFull(r, raw); err == nil {
		_, err = io.Copy(io.Discard, r) // zip verifies its checksum at the end
	}
	if err == nil && h.Fortran && h.Bytes > 0 {
		raw = h.Transpose(raw, 0, h.Shape[0])
	}
	return h, raw, err
}
