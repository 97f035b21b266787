package npy

import (
	"archive/zip"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/format/npy/npyfile"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/schema"
)

// surveySample finds the encodings of a file that is one row. The array of a .npy file has no name.
func surveySample(f source.File) (*format.Survey, error) {
	s := &format.Survey{Cells: make(map[string]cells.Encoding)}
	note := func(name string, values io.ReadCloser, err error) error {
		if err != nil {
			return err
		}
		defer values.Close()
		h, err := npyfile.ReadHeader(values)
		if err == nil {
			s.Cells[name] = Encoding(h)
		}
		return err
	}
	if !isZip(f) {
		file, err := os.Open(f.Local())
		return s, note("", file, err)
	}
	archive, err := openZip(f.Local())
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	for _, member := range archive.File {
		name := arrayName(member)
		values, err := member.Open()
		if err := note(name, values, err); err != nil {
			return nil, fmt.Errorf("array %q: %w", name, err)
		}
	}
	return s, nil
}

// Encoding returns the encoding of cells that are NumPy files like the one with this header.
func Encoding(h *npyfile.Header) cells.Encoding {
	return cells.Encoding{Kind: cells.NumPy, DType: h.Fields[0].Type.DType, Shape: slices.Repeat(schema.Shape{schema.Dynamic}, len(h.Shape))}
}

// readMember returns nil for an array that the .npz file lacks.
func readMember(path, name string, _ *reading.Rules) ([]byte, error) {
	archive, err := openZip(path)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	i := slices.IndexFunc(archive.File, func(member *zip.File) bool { return arrayName(member) == name })
	if i < 0 {
		return nil, nil
	} else if archive.File[i].UncompressedSize64 > schema.MaxRowBytes {
		return nil, format.ErrLargeRow
	}
	values, err := archive.File[i].Open()
	if err != nil {
		return nil, err
	}
	defer values.Close()
	return io.ReadAll(values)
}
