package picture

import (
	"bytes"
	"image"
	"image/color/palette"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"slices"
	"testing"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"

	"github.com/flightsrv/flightsrv/schema"
)

// FuzzMetadata checks that no bytes make the readers of tags panic or hang.
func FuzzMetadata(f *testing.F) {
	const exif = "MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00"
	f.Add(exif)
	f.Add("II*\x00\x08\x00\x00\x00\x02\x00\x11\x01\x03\x00\x02\x00\x00\x00\x01\x00\x02\x00\x17\x01\x03\x00\x02\x00\x00\x00\x09\x00\xff\xff")
	f.Add("\xff\xd8\xff\xe1\x00\x1e" + exifPrefix + exif)
	f.Add("\x89PNG\r\n\x1a\n\x00\x00\x00\x16eXIf" + exif + "0000\x00\x00\x00\x16iTXtXML:com.adobe.xmp\x00\x01\x00\x00\x00")
	f.Add("RIFF0000WEBPEXIF\x16\x00\x00\x00" + exif)
	f.Fuzz(func(t *testing.T, data string) {
		for _, format := range []string{"jpeg", "png", "webp", "tiff"} {
			orientationOf(format, data)
		}
		readTags(data).plain()
		if reversed := withBitsReversed(readTags(data)); len(reversed) != len(data) {
			t.Errorf("%d bytes became %d", len(data), len(reversed))
		}
	})
}

// FuzzDecode checks that an image which decodes has the shape that its header gave.
func FuzzDecode(f *testing.F) {
	bounds := image.Rect(0, 0, 5, 3)
	for _, encode := range []func(io.Writer, image.Image) error{
		png.Encode, bmp.Encode,
		func(w io.Writer, m image.Image) error { return gif.Encode(w, m, &gif.Options{NumColors: 4}) },
		func(w io.Writer, m image.Image) error { return jpeg.Encode(w, m, nil) },
		func(w io.Writer, m image.Image) error { return tiff.Encode(w, m, nil) },
	} {
		for i, m := range []image.Image{image.NewGray(bounds), image.NewNRGBA(bounds), image.NewGray16(bounds), image.NewPaletted(bounds, palette.Plan9[:3])} {
			var file bytes.Buffer
			if err := encode(&file, m); err != nil {
				f.Fatal(err)
			}
			f.Add(file.String(), i == 0, i == 2, i%2 == 1)
		}
	}
	f.Fuzz(func(t *testing.T, data string, index, wide, resize bool) {
		d := Decoder{Gray: index, Index: index, Wide: wide, Upright: true, Tally: &Tally{}}
		if config, err := configOf(formatOf(data), data); err == nil && config.Height*config.Width > 1<<14 {
			return
		}
		_ = Check(data)
		if resize {
			d.Resize = []int{4, 2}
		}
		pixels, shape, err := d.Decode(data)
		if err != nil {
			return
		}
		size := schema.Size(shape)
		if wide {
			size *= 2
		}
		if want := d.Shape(data); !slices.Equal(shape, want) || len(pixels) != size {
			t.Errorf("got %d bytes of shape %v; want the shape %v", len(pixels), shape, want)
		}
	})
}
