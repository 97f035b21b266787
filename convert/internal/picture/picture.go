// Package picture decodes images to rows of pixels.
package picture

import (
	"errors"
	"fmt"
	"image"
	"image/color"
	_ "image/gif"  // registers its format
	_ "image/jpeg" // likewise
	_ "image/png"  // likewise
	"slices"
	"strings"

	_ "golang.org/x/image/bmp" // likewise
	"golang.org/x/image/draw"
	_ "golang.org/x/image/tiff" // likewise
	_ "golang.org/x/image/webp" // likewise
)

// MaxPixels limits an image. Pillow gives up at about the same size.
const MaxPixels = 180_000_000

// maxMidway limits an image that has its new width and still its old height. The filter takes 32 bytes for each such pixel.
const maxMidway = 32_000_000

// ErrUnknown is said of bytes that start as no image does.
var ErrUnknown = errors.New("it is not a JPEG, PNG, GIF, BMP, TIFF or WebP image")

// Is reports whether data starts as an image does.
func Is(data string) bool {
	magics := []string{"\xff\xd8", "\x89PNG", "GIF8", "BM", "II*\x00", "MM\x00*", "RIFF"}
	return slices.ContainsFunc(magics, func(magic string) bool { return strings.HasPrefix(data, magic) })
}

// Form is what an image is decoded to.
type Form struct {
	Gray   bool  // one value for a pixel, rather than red, green and blue
	Wide   bool  // 16 bits for a value, rather than 8
	Resize []int // the height and the width, unless nil
}

// Shape returns the dimensions that an image will have, from its header alone.
func (f Form) Shape(data string) ([]int, error) {
	config, format, err := image.DecodeConfig(strings.NewReader(data))
	shape := f.shape(config.Height, config.Width)
	switch {
	case errors.Is(err, image.ErrFormat):
		return nil, fmt.Errorf("%w: it starts with %.12q", ErrUnknown, data)
	case err != nil:
		return nil, damaged(format, err)
	case config.Width < 1 || config.Height < 1 || config.Width > MaxPixels/config.Height:
		return nil, fmt.Errorf("the image has %d by %d pixels, and the limit is 1 to %d in all; scale it down", config.Width, config.Height, MaxPixels)
	case (shape[0] != config.Height || shape[1] != config.Width) && shape[1] > maxMidway/config.Height:
		return nil, fmt.Errorf("the image is %d pixels high, which times the new width is over the limit of %d; scale it down, or give --resize a smaller width", config.Height, maxMidway)
	case config.ColorModel == color.Gray16Model && !f.Wide:
		return nil, errors.New("the image has 16 bits of gray, which uint8 would lose; pass --type with the column and uint16")
	}
	return shape, nil
}

func (f Form) shape(height, width int) []int {
	if f.Resize != nil {
		height, width = f.Resize[0], f.Resize[1]
	}
	if f.Gray {
		return []int{height, width}
	}
	return []int{height, width, 3}
}

func damaged(format string, err error) error {
	return fmt.Errorf("the %s image is damaged, or of a rare kind (%s); save it again", strings.ToUpper(format), err.Error())
}

// Decode returns the pixels, little-endian and without their alpha, and their shape.
func (f Form) Decode(data string) (pixels []byte, shape []int, _ error) {
	if _, err := f.Shape(data); err != nil {
		return nil, nil, err
	}
	decoded, format, err := image.Decode(strings.NewReader(withOpaquePalette(data)))
	if err != nil {
		return nil, nil, damaged(format, err)
	}
	shape = f.shape(decoded.Bounds().Dy(), decoded.Bounds().Dx())
	size := image.Rect(0, 0, shape[1], shape[0])
	if model := decoded.ColorModel(); model == color.Gray16Model || (f.Wide && (model == color.RGBA64Model || model == color.NRGBA64Model)) {
		return f.pack(scale(opaque16(decoded), size, image.NewRGBA64).Pix, 2), shape, nil
	}
	return f.pack(scale(opaque(decoded, format == "webp"), size, image.NewRGBA).Pix, 1), shape, nil
}

// scale filters as Pillow's BILINEAR does: over all the pixels that a smaller one covers.
func scale[T draw.Image](from T, size image.Rectangle, blank func(image.Rectangle) T) T {
	if from.Bounds() == size {
		return from
	}
	to := blank(size)
	draw.BiLinear.Scale(to, size, from, from.Bounds(), draw.Src, nil)
	return to
}

// pack takes four big-endian values of so many bytes for each pixel. It widens 8 bits without scaling them.
func (f Form) pack(rgba []byte, width int) []byte {
	channels := 3
	if f.Gray {
		channels = 1
	}
	packed := rgba[:0] // it is never ahead of what has been read
	if f.Wide {
		packed = make([]byte, 0, len(rgba)/4/width*channels*2)
	}
	for ; len(rgba) > 0; rgba = rgba[4*width:] {
		if !f.Wide && !f.Gray {
			packed = append(packed, rgba[0], rgba[1], rgba[2])
			continue
		}
		for c := range channels {
			if packed = append(packed, rgba[(c+1)*width-1]); f.Wide {
				packed = append(packed, rgba[c*width]*byte(width-1))
			}
		}
	}
	return packed
}
