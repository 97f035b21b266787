package picture

import "testing"

// FuzzMetadata demands that no bytes make the readers of tags panic or hang.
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
		if reversed := withBitsReversed(readTags(data)); len(reversed) != len(data) {
			t.Errorf("%d bytes became %d", len(data), len(reversed))
		}
	})
}
