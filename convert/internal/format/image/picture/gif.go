package picture

import (
	"image"
	"image/color"
	"image/gif"
	"strings"
)

// decodeGIF returns the first frame, in its place on the screen. As in Pillow, the rest of the
// screen has the transparent index, or else index 0.
func decodeGIF(data string) (image.Image, error) {
	data, background := withoutTransparency(data)
	config, err := gif.DecodeConfig(strings.NewReader(data))
	if err != nil {
		return nil, err
	}
	first, err := gif.Decode(strings.NewReader(data))
	if err != nil {
		return nil, err
	}
	frame := first.(*image.Paletted)
	if global, _ := config.ColorModel.(color.Palette); isGrayScale(frame.Palette, "gif") && !isGrayScale(global, "gif") {
		return nil, rareError("its two palettes disagree") // Pillow takes the screen's, and other programs the frame's
	}
	screen := image.NewPaletted(image.Rect(0, 0, config.Width, config.Height), frame.Palette)
	for len(screen.Palette) <= int(background) {
		screen.Palette = append(screen.Palette, color.Black)
	}
	for i := range screen.Pix {
		screen.Pix[i] = background
	}
	for y := range frame.Rect.Dy() {
		copy(screen.Pix[screen.PixOffset(frame.Rect.Min.X, frame.Rect.Min.Y+y):], frame.Pix[y*frame.Stride:][:frame.Rect.Dx()])
	}
	return screen, nil
}

// withoutTransparency clears the transparency flag of the first frame, since the decoder would turn that colour black.
// It also returns the index that was transparent, or 0.
func withoutTransparency(data string) (_ string, index byte) {
	const header, hasPalette, extension, control = 13, 0x80, 0x21, 0xf9
	at := header
	if flags := data[10]; flags&hasPalette != 0 {
		at += 6 << (flags & 7)
	}
	for at+6 < len(data) && data[at] == extension {
		if data[at+1] == control && data[at+3]&1 != 0 {
			return data[:at+3] + string([]byte{data[at+3] &^ 1}) + data[at+4:], data[at+6]
		}
		for at += 2; at < len(data) && data[at] != 0; {
			at += 1 + int(data[at])
		}
		at++
	}
	return data, 0
}
