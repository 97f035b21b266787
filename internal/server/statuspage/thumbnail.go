package statuspage

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"html/template"
	"image"
	"image/color"
	_ "image/gif"  // registers its format
	_ "image/jpeg" // likewise
	"image/png"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/float16"
	_ "golang.org/x/image/bmp" // likewise
	"golang.org/x/image/draw"
	_ "golang.org/x/image/tiff" // likewise
	_ "golang.org/x/image/webp" // likewise

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema/tensor"
)

const (
	thumbnailSide = 96
	minSide       = 8    // an array with a shorter one is a table of numbers
	maxSide       = 8192 // scaling takes memory for each row of pixels
	maxPixels     = 16 << 20
)

// thumbnail returns nothing unless the value is an encoded image, or an array in the shape of one.
// It is always drawn anew, so that no byte of a dataset reaches the browser's decoders.
func thumbnail(value tensor.Tensor) (_ template.URL, caption string) {
	if inner, err := value.Field("bytes"); err == nil { // as Hugging Face keeps images
		value = inner
	}
	var whole image.Image
	if data, err := tensor.Item[[]byte](value); err == nil {
		whole, caption = decode(data)
	} else if shaped, isRectangular := value.Rectangular(); isRectangular {
		whole, caption = paint(shaped), shaped.Shape().String()
	}
	if whole == nil {
		return "", ""
	}
	side := max(whole.Bounds().Dx(), whole.Bounds().Dy())
	small := image.NewNRGBA(image.Rect(0, 0, max(whole.Bounds().Dx()*thumbnailSide/side, 1), max(whole.Bounds().Dy()*thumbnailSide/side, 1)))
	var filter draw.Scaler = draw.BiLinear
	if side < thumbnailSide {
		filter = draw.NearestNeighbor
	}
	filter.Scale(small, small.Bounds(), whole, whole.Bounds(), draw.Src, nil)
	var encoded bytes.Buffer
	_ = png.Encode(&encoded, small) // a Buffer cannot fail
	return template.URL("data:image/png;base64," + base64.StdEncoding.EncodeToString(encoded.Bytes())), caption
}

func decode(data []byte) (whole image.Image, caption string) {
	err := fault.Invalid.Guard(func() error {
		c, format, err := image.DecodeConfig(bytes.NewReader(data))
		if err == nil && max(c.Width, c.Height) <= maxSide && c.Width*c.Height <= maxPixels {
			caption = fmt.Sprintf("%s, %d×%d", strings.ToUpper(format), c.Width, c.Height)
			whole, _, err = image.Decode(bytes.NewReader(data))
		}
		return err
	})
	if err != nil || whole == nil || whole.Bounds().Empty() {
		return nil, ""
	}
	return whole, caption
}

// paint draws an array of the shape (H, W), (H, W, C) or (C, H, W), where C is 1, 3 or 4. Unless it is a
// uint8 colour image, its values are scaled to run from black to white.
func paint(t tensor.Tensor) image.Image {
	shape, isChannels := t.Shape(), func(n int) bool { return n == 1 || n == 3 || n == 4 }
	var height, width, channels, pixelStep, channelStep int
	switch {
	case len(shape) == 2:
		height, width, channels, pixelStep = shape[0], shape[1], 1, 1
	case len(shape) == 3 && isChannels(shape[2]):
		height, width, channels, pixelStep, channelStep = shape[0], shape[1], shape[2], shape[2], 1
	case len(shape) == 3 && isChannels(shape[0]):
		height, width, channels, pixelStep, channelStep = shape[1], shape[2], shape[0], 1, shape[1]*shape[2]
	}
	if min(height, width) < minSide || max(height, width) > maxSide {
		return nil
	}
	values := numbers(t)
	if values == nil {
		return nil
	}
	black, white := float32(0), float32(255)
	if t.DType() != "uint8" || channels == 1 {
		black, white = slices.Min(values), slices.Max(values)
	}
	if black == white { // a blank picture says less than the text, which may show NaN
		return nil
	}
	picture := image.NewNRGBA(image.Rect(0, 0, width, height))
	for i := range height * width {
		level := func(channel int) uint8 {
			return uint8(255*(float64(values[i*pixelStep+min(channel, channels-1)*channelStep])-float64(black))/(float64(white)-float64(black)) + 0.5)
		}
		picture.SetNRGBA(i%width, i/width, color.NRGBA{level(0), level(1), level(2), 255})
	}
	return picture
}

// numbers returns nil unless the tensor holds integers or floats, and no null. NaN and infinities give 0.
func numbers(t tensor.Tensor) []float32 {
	if halves, err := tensor.Values[float16.Num](t); err == nil {
		return finite(halves, float16.Num.Float32)
	}
	for _, read := range []func(tensor.Tensor) []float32{
		as[uint8], as[uint16], as[uint32], as[uint64], as[int8], as[int16], as[int32], as[int64], as[float32], as[float64],
	} {
		if values := read(t); values != nil {
			return values
		}
	}
	return nil
}

func as[T uint8 | uint16 | uint32 | uint64 | int8 | int16 | int32 | int64 | float32 | float64](t tensor.Tensor) []float32 {
	values, _ := tensor.Values[T](t)
	return finite(values, func(value T) float32 { return float32(value) })
}

func finite[T any](values []T, convert func(T) float32) (converted []float32) {
	converted = slices.Grow(converted, len(values))
	for _, value := range values {
		x := convert(value)
		if !(math.Abs(float64(x)) <= math.MaxFloat32) {
			x = 0
		}
		converted = append(converted, x)
	}
	return converted
}
