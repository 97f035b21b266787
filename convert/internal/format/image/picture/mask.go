package picture

import (
	"encoding/binary"
	"errors"
	"image"
	"image/color"
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
)

// maskIDs returns a mask's palette indexes, or its levels of gray.
func (d Decoder) maskIDs(decoded image.Image, h header, data string) ([]byte, error) {
	if isLossy(decoded, h.format) {
		return nil, errors.New("the image has lossy compression, which does not keep ids; save the masks as PNG, or decode the column as rgb")
	}
	bytes, isBilevel := 1, hasOneBit(h.format, data)
	if d.Wide {
		bytes = 2
	}
	size, level := decoded.Bounds().Size(), grayLevels(decoded)
	if paletted, ok := decoded.(*image.Paletted); ok {
		level = func(x, y int) int { return int(paletted.Pix[y*paletted.Stride+x]) }
	}
	ids := make([]byte, 0, size.X*size.Y*bytes)
	for y := range size.Y {
		for x := range size.X {
			switch id := level(x, y); {
			case id == notGray:
				return nil, errors.New("the image has colours and no palette, so it holds no ids; save the masks as gray or palette PNGs, or decode the column as rgb")
			case id > 0xff && !d.Wide:
				return nil, fault.Errorf("the mask has the id %d, which uint8 cannot hold; pass %s with the column and uint16", id, fault.Option("types"))
			default:
				if isBilevel {
					id = min(id, 1)
				}
				if ids = append(ids, byte(id)); d.Wide {
					ids = append(ids, byte(id>>8))
				}
			}
		}
	}
	rows, columns := h.orientation.offsets(size, bytes)
	if h.isResized() {
		rows, columns = nearest(rows, h.result.Y, is16Bit(decoded)), nearest(columns, h.result.X, is16Bit(decoded))
	}
	return pick(ids, rows, columns, bytes), nil
}

// nearest chooses n of the offsets, as Pillow's NEAREST does. Pillow adds up steps, but multiplies
// for a 16-bit image. The two round differently at the edge of a pixel.
func nearest(offsets []int, n int, multiply bool) []int {
	chosen, step := make([]int, n), float64(len(offsets))/float64(n)
	for i, position := 0, step/2; i < n; i, position = i+1, position+step {
		if multiply {
			position = float64(step * (float64(i) + 0.5))
		}
		chosen[i] = offsets[min(int(position), len(offsets)-1)]
	}
	return chosen
}

const notGray = -1

// grayLevels returns a function that gives a pixel's level, or notGray.
func grayLevels(m image.Image) func(x, y int) int {
	switch m := m.(type) {
	case *image.Gray:
		return func(x, y int) int { return int(m.Pix[y*m.Stride+x]) }
	case *image.Gray16:
		return func(x, y int) int { return int(binary.BigEndian.Uint16(m.Pix[y*m.Stride+2*x:])) }
	}
	shift := 8
	if is16Bit(m) {
		shift = 0
	}
	return func(x, y int) int {
		if c := dropAlpha(m.At(x, y)); c.R == c.G && c.G == c.B {
			return int(c.R >> shift)
		}
		return notGray
	}
}

// lossy is an image that was put together from pieces with lossy compression.
type lossy struct{ *image.RGBA }

func isLossy(m image.Image, format string) bool {
	switch m.(type) {
	case *image.YCbCr, *image.NYCbCrA, lossy:
		return true
	}
	return format == "jpeg"
}

// hasOneBit reports whether a pixel is stored as 0 or 1. Unless there is a palette, the decoders make those 0 and 255.
func hasOneBit(format, data string) bool {
	const pngDepth = 24
	return (format == "png" && data[pngDepth] == 1) || (format == "tiff" && readTags(data).first(tagBitsPerSample, 1) == 1)
}

// maxIDs is the most levels that a gray image may have and still look like a mask.
const maxIDs = 32

// Tally counts the images that were decoded to colours, to tell a column of masks from one of photos.
// An image of one level of gray counts as neither.
type Tally struct {
	Photos  int64 `json:",omitzero"`
	Masks   int64 `json:",omitzero"` // images with a palette, and lossless gray ones with few levels
	Altered int64 `json:",omitzero"` // the masks whose ids became colours, or were blended
}

// Add adds another tally to t.
func (t *Tally) Add(other Tally) {
	t.Photos, t.Masks, t.Altered = t.Photos+other.Photos, t.Masks+other.Masks, t.Altered+other.Altered
}

// LostIDs reports whether at least half of the images look like masks, and some of those were altered.
func (t Tally) LostIDs() bool { return t.Altered > 0 && t.Masks >= t.Photos }

func (t *Tally) count(m image.Image, format string, isResized bool) {
	if paletted, ok := m.(*image.Paletted); ok && !isGrayScale(paletted.Palette, format) {
		t.Add(Tally{Masks: 1, Altered: 1})
	} else if n := countLevels(m, format); n > maxIDs {
		t.Photos++
	} else if n > 1 {
		if t.Masks++; isResized {
			t.Altered++
		}
	}
}

// isGrayScale reports whether a palette is just the levels of gray, which is how BMP and GIF store gray.
func isGrayScale(palette color.Palette, format string) bool {
	step := 0x101
	if format == "bmp" && len(palette) == 2 { // black and white
		step = 0xffff
	}
	for i, c := range palette {
		if level := uint16(i * step); dropAlpha(c) != (color.RGBA64{level, level, level, 0xffff}) {
			return false
		}
	}
	return true
}

// countLevels returns more than maxIDs for an image that is lossy or has a colour.
func countLevels(m image.Image, format string) int {
	if isLossy(m, format) {
		return maxIDs + 1
	}
	var seen []int
	size, level, last := m.Bounds().Size(), grayLevels(m), notGray
	for y := range size.Y {
		for x := range size.X {
			v := level(x, y)
			if v == notGray || len(seen) > maxIDs {
				return maxIDs + 1
			} else if v != last && !slices.Contains(seen, v) {
				seen = append(seen, v)
			}
			last = v
		}
	}
	return len(seen)
}

// Misaligned reports whether a mask has the size of its photo as stored, but not once both are upright.
func Misaligned(photo, mask string) bool {
	d := Decoder{Upright: true, Wide: true}
	p, photoErr := d.header(photo)
	m, maskErr := d.header(mask)
	return photoErr == nil && maskErr == nil && // Decode reports these
		p.orientation.transpose != m.orientation.transpose && p.height != p.width && p.height == m.width && p.width == m.height
}
