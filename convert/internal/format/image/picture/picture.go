// Package picture decodes images to rows of pixels. It gives the pixels that Pillow gives, or an error.
package picture

import (
	"image"
	"image/color"

	"golang.org/x/image/draw"

	"github.com/flightsrv/flightsrv/internal/fault"
)

// MaxPixels limits an image. Pillow gives up at about the same size.
const MaxPixels = 180_000_000

// maxHalfScaled limits the new width times the old height. Scaling takes 32 bytes for each of those pixels.
const maxHalfScaled = 32_000_000

// Decoder says what images are decoded to.
type Decoder struct {
	Gray    bool   // one value for a pixel, rather than red, green and blue
	Index   bool   // that value is a mask's id, which is never blended
	Wide    bool   // 16 bits for a value, rather than 8
	Upright bool   // turned as its orientation tag says
	Resize  []int  // the height and the width, or the shorter side alone, unless nil
	Tally   *Tally // counts the images, unless nil
}

// header is what is known of an image before it is decoded.
type header struct {
	format        string
	orientation   orientation
	height, width int         // once it is turned
	result        image.Point // once it is resized too
}

func (d Decoder) header(data string) (h header, _ error) {
	format := formatOf(data)
	config, err := configOf(format, data)
	switch {
	case err != nil:
		return h, err
	case config.ColorModel == color.Gray16Model && !d.Wide && !d.Index:
		return h, fault.Errorf("the image has 16 bits of gray, which uint8 would lose; pass %s with the column and uint16", fault.Option("types"))
	}
	h = header{format: format, height: config.Height, width: config.Width}
	if d.Upright {
		h.orientation = orientationOf(format, data)
	}
	if h.orientation.transpose {
		h.height, h.width = h.width, h.height
	}
	if h.result = d.resized(h.width, h.height); h.result.X > MaxPixels/h.result.Y {
		return h, fault.Errorf("the image would have %d by %d pixels, over the limit of %d in all; crop it, or give %s a height and a width",
			h.result.X, h.result.Y, MaxPixels, fault.Option("resize"))
	} else if h.isResized() && !d.Index && h.result.X > maxHalfScaled/h.height {
		return h, fault.Errorf("the image is %d pixels high, which times the new width is over the limit of %d; scale it down, or give %s a smaller width",
			h.height, maxHalfScaled, fault.Option("resize"))
	}
	return h, nil
}

// resized rounds the longer side down, as torchvision's Resize does.
func (d Decoder) resized(width, height int) image.Point {
	switch len(d.Resize) {
	case 0:
		return image.Pt(width, height)
	case 1:
		return image.Pt(width, height).Mul(d.Resize[0]).Div(min(width, height))
	}
	return image.Pt(d.Resize[1], d.Resize[0])
}

func (h header) isResized() bool { return h.result != image.Pt(h.width, h.height) }

// Shape returns the dimensions that an image will have, from its header alone. If that is bad, it returns nil.
func (d Decoder) Shape(data string) []int {
	h, err := d.header(data)
	if err != nil {
		return nil
	}
	return d.shape(h)
}

// Memory returns about the most that decoding an image allocates. If its header is bad, that is nothing.
func (d Decoder) Memory(data string) int64 {
	h, err := d.header(data)
	if err != nil {
		return 0
	}
	bytes := 16 * int64(h.width*h.height) // as it is stored, as RGBA, and turned
	if h.isResized() {
		bytes += int64(h.result.X) * int64(32*h.height+8*h.result.Y) // scaling goes through rows of float64
	}
	return bytes
}

func (d Decoder) shape(h header) []int {
	if d.Gray {
		return []int{h.result.Y, h.result.X}
	}
	return []int{h.result.Y, h.result.X, 3}
}

// Decode returns the pixels, little-endian and without alpha.
func (d Decoder) Decode(data string) (pixels []byte, shape []int, _ error) {
	h, err := d.header(data)
	if err != nil {
		return nil, nil, err
	}
	decoded, err := decode(h.format, data)
	if err != nil {
		return nil, nil, err
	}
	shape = d.shape(h)
	if d.Index {
		pixels, err = d.maskIDs(decoded, h, data)
		return pixels, shape, err
	}
	if d.Tally != nil {
		d.Tally.count(decoded, h.format, h.isResized())
	}
	stored, upright, wanted := decoded.Bounds().Size(), image.Rect(0, 0, h.width, h.height), image.Rect(0, 0, shape[1], shape[0])
	if is16Bit(decoded) && d.Wide {
		turned := &image.RGBA64{Pix: h.orientation.apply(convert(decoded, image.NewRGBA64).Pix, stored, 8), Stride: 8 * h.width, Rect: upright}
		return d.toChannels(scale(turned, wanted, image.NewRGBA64).Pix, 2), shape, nil
	}
	turned := &image.RGBA{Pix: h.orientation.apply(opaque(decoded, h.format == "webp").Pix, stored, 4), Stride: 4 * h.width, Rect: upright}
	return d.toChannels(scale(turned, wanted, image.NewRGBA).Pix, 1), shape, nil
}

// scale matches Pillow's BILINEAR, which averages all the pixels that a new pixel covers.
func scale[T draw.Image](from T, size image.Rectangle, blank func(image.Rectangle) T) T {
	if from.Bounds() == size {
		return from
	}
	to := blank(size)
	draw.BiLinear.Scale(to, size, from, from.Bounds(), draw.Src, nil)
	return to
}

// toChannels converts big-endian RGBA, with values of width bytes, to the output. It widens 8 bits without scaling.
func (d Decoder) toChannels(rgba []byte, width int) []byte {
	channels := 3
	if d.Gray {
		channels = 1
	}
	packed := rgba[:0] // in place, since writing stays behind reading
	if d.Wide {
		packed = make([]byte, 0, len(rgba)/4/width*channels*2)
	}
	for ; len(rgba) > 0; rgba = rgba[4*width:] {
		if !d.Wide && !d.Gray {
			packed = append(packed, rgba[0], rgba[1], rgba[2])
			continue
		}
		for c := range channels {
			if packed = append(packed, rgba[(c+1)*width-1]); d.Wide {
				packed = append(packed, rgba[c*width]*byte(width-1))
			}
		}
	}
	return packed
}
