package jpegfile

import (
	"image"
	"image/jpeg"
	"math/rand/v2"
	"strings"
	"testing"
)

// FuzzDecode checks that no bytes make the decoder panic or hang, and that an image has the size that its header gave.
func FuzzDecode(f *testing.F) {
	noise := image.NewRGBA(image.Rect(0, 0, 19, 9))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix) // it cannot fail
	var file strings.Builder
	if err := jpeg.Encode(&file, noise, nil); err != nil {
		f.Fatal(err)
	}
	f.Add(file.String())
	// A progressive file with the standard tables, restart markers, and first and second scans of DC and AC.
	const scan = "\xff\xda\x00\x08\x01\x01\x00"
	f.Add("\xff\xd8\xff\xdb\x00\x43\x00" + strings.Repeat("\x01", blockSize) + "\xff\xc2\x00\x0b\x08\x00\x08\x00\x10\x01\x01\x11\x00\xff\xdd\x00\x04\x00\x01" +
		scan + "\x00\x00\x01\x5f\xff\xd0\x5f" + scan + "\x01\x3f\x01\x35\xff\xd0\x35" + scan + "\x00\x00\x10\x7f\xff\xd0\x7f" + scan + "\x01\x3f\x10\x3a\xff\xd0\x3a\xff\xd9")
	f.Fuzz(func(t *testing.T, data string) {
		size, err := Size(data)
		if err != nil || size.X*size.Y > 1<<14 {
			return
		}
		_ = Check(data)
		if decoded, err := Decode(data, Guess); err == nil && decoded.Rect.Size() != size {
			t.Errorf("got the size %v; want %v", decoded.Rect.Size(), size)
		}
	})
}
