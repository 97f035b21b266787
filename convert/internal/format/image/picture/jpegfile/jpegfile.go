// Package jpegfile checks JPEG files, and decodes those that libjpeg reads and image/jpeg refuses.
//
// Those have restart markers in a progressive scan, unusual sampling factors, four colours that are subsampled or
// have no Adobe marker, no Huffman tables, or no end marker. Section numbers refer to ITU-T T.81.
package jpegfile

import (
	"errors"
	"image"
	"io"
	"slices"
)

// Errors about a file's scans. One that is cut short gives io.ErrUnexpectedEOF, and any other error means a bad segment.
var (
	ErrCoding = errors.New("it has arithmetic or lossless coding")

	errCorrupt = errors.New("its compressed data is corrupt")
)

// Space says what the components of a file are.
type Space int

// The spaces.
const (
	Guess Space = iota // from the markers, as libjpeg does
	Plain              // gray, RGB, or CMYK with 255 for no ink
	YCbCr              // perhaps followed by black
)

// Size returns the width and the height.
func Size(data string) (image.Point, error) {
	f, err := parse(data, true)
	return f.size, err
}

// Check fails if Pillow would. Pillow reads corrupt scans, so only a file without an end marker needs decoding.
func Check(data string) error {
	f, err := parse(data, false)
	switch {
	case err != nil || f.hasEnd:
		return err
	case f.isProgressive || !f.isHuffman || len(f.scans[0].parts) < len(f.components): // libjpeg gives no row before it has seen all scans
		return io.ErrUnexpectedEOF
	}
	if err := f.readScans(); errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	return nil
}

// Decode returns an opaque image. Unlike Pillow, it fails rather than fill in for a corrupt scan.
// The caller must have checked that the size is reasonable.
func Decode(data string, space Space) (*image.RGBA, error) {
	f, err := parse(data, false)
	if err == nil {
		err = f.readScans()
	}
	if err != nil {
		return nil, err
	}
	if !f.hasEnd && slices.ContainsFunc(f.components, func(c *component) bool { return c.finished != 1<<blockSize-1 }) {
		return nil, io.ErrUnexpectedEOF // it is cut between two scans
	}
	if space == Guess {
		space = f.space()
	}
	return f.pixels(space), nil
}

func (f *file) space() Space {
	switch c := f.components; {
	case len(c) == 1:
		return Plain
	case len(c) == 3 && f.isJFIF:
		return YCbCr
	case f.hasAdobe && f.adobeTransform != 0:
		return YCbCr
	case f.hasAdobe, len(c) == 4, c[0].id == 'R' && c[1].id == 'G' && c[2].id == 'B':
		return Plain
	}
	return YCbCr
}
