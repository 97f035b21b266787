package picture

import (
	"image"
	"image/color"
	"image/draw"
)

// dropAlpha returns an opaque colour that is not premultiplied, as in Pillow.
func dropAlpha(c color.Color) color.RGBA64 {
	n, ok := c.(color.NRGBA64)
	if narrow, isNarrow := c.(color.NRGBA); isNarrow {
		n = color.NRGBA64{R: uint16(narrow.R) * 0x101, G: uint16(narrow.G) * 0x101, B: uint16(narrow.B) * 0x101}
	} else if !ok {
		n = color.NRGBA64Model.Convert(c).(color.NRGBA64)
	}
	return color.RGBA64{n.R, n.G, n.B, 0xffff}
}

func is16Bit(m image.Image) bool {
	switch m.(type) {
	case *image.Gray16, *image.RGBA64, *image.NRGBA64:
		return true
	}
	return false
}

// convert is the slow path, for any kind of image.
func convert[T draw.RGBA64Image](from image.Image, blank func(image.Rectangle) T) T {
	b := from.Bounds()
	to := blank(b)
	for y := range b.Dy() {
		for x := range b.Dx() {
			to.SetRGBA64(x, y, dropAlpha(from.At(x, y)))
		}
	}
	return to
}

// opaque converts to RGBA, perhaps in place. video means the narrow range of levels that a lossy WebP has.
func opaque(from image.Image, video bool) *image.RGBA {
	b := from.Bounds()
	switch from := from.(type) {
	case *image.YCbCr:
		return fromYCbCr(from, video)
	case *image.NYCbCrA:
		return fromYCbCr(&from.YCbCr, video)
	case lossy:
		return from.RGBA
	case *image.RGBA:
		if from.Stride == 4*b.Dx() {
			divideByAlpha(from.Pix)
			return from
		}
	case *image.NRGBA:
		if from.Stride == 4*b.Dx() {
			for i := 3; i < len(from.Pix); i += 4 {
				from.Pix[i] = 0xff
			}
			return (*image.RGBA)(from)
		}
	case *image.Gray:
		to := image.NewRGBA(b)
		for y, pixels := 0, to.Pix[:0]; y < b.Dy(); y++ {
			for _, v := range from.Pix[y*from.Stride:][:b.Dx()] {
				pixels = append(pixels, v, v, v, 0xff)
			}
		}
		return to
	}
	return convert(from, image.NewRGBA)
}

// divideByAlpha makes premultiplied pixels opaque, and rounds as Pillow does.
func divideByAlpha(pixels []byte) {
	for ; len(pixels) > 0; pixels = pixels[4:] {
		if alpha := int(pixels[3]); alpha != 0xff {
			for c, v := range pixels[:3] {
				pixels[c] = byte(min(int(v)*0xff/max(alpha, 1), 0xff*min(alpha, 1)))
			}
			pixels[3] = 0xff
		}
	}
}

// fromYCbCr interpolates the colour planes, as libjpeg and libwebp do. The standard library repeats
// their values, which differs from Pillow by tens of levels at a sharp edge.
func fromYCbCr(from *image.YCbCr, video bool) *image.RGBA {
	width, height, to := from.Rect.Dx(), from.Rect.Dy(), image.NewRGBA(from.Rect)
	across, down := 1, 1
	switch from.SubsampleRatio {
	case image.YCbCrSubsampleRatio444:
	case image.YCbCrSubsampleRatio422:
		across = 2
	case image.YCbCrSubsampleRatio440:
		down = 2
	case image.YCbCrSubsampleRatio420:
		across, down = 2, 2
	default:
		return convert(from, image.NewRGBA)
	}
	if across == 2 && width <= 4 && !video { // libjpeg too repeats the values of so narrow an image
		return convert(from, image.NewRGBA)
	}
	// In 16.16 fixed point: the black level, and what luma and the two differences add to each primary.
	black, luma, redR, greenB, greenR, blueB := 0, 65536, 91881, 22554, 46802, 116130
	if video {
		black, luma, redR, greenB, greenR, blueB = 16, 76309, 104597, 25675, 53279, 132201
	}
	level := func(fixed int) byte { return byte(min(max((fixed+1<<15)>>16, 0), 255)) }
	for y, pixels := 0, to.Pix[:0]; y < height; y++ {
		nearRow, farRow := neighbours(y, height, down)
		nearRow, farRow = nearRow*from.CStride, farRow*from.CStride
		for x, v := range from.Y[y*from.YStride:][:width] {
			near, far := neighbours(x, width, across)
			blend := func(plane []byte) int {
				return (9*int(plane[nearRow+near])+3*int(plane[nearRow+far])+3*int(plane[farRow+near])+int(plane[farRow+far])+8-x&1)>>4 - 128
			}
			gray, cb, cr := luma*(int(v)-black), blend(from.Cb), blend(from.Cr)
			pixels = append(pixels, level(gray+redR*cr), level(gray-greenB*cb-greenR*cr), level(gray+blueB*cb), 0xff)
		}
	}
	return to
}

// neighbours returns the two colour samples that are nearest to pixel i of n, where one covers step pixels.
func neighbours(i, n, step int) (near, far int) {
	if step == 1 {
		return i, i
	}
	return i / 2, min(max(i/2-1+2*(i&1), 0), (n-1)/2)
}
