package picture

import "strings"

// The TIFF tags that are read here. EXIF has the same format.
const (
	tagBitsPerSample   = 258
	tagCompression     = 259
	tagPhotometric     = 262
	tagFillOrder       = 266
	tagStripOffsets    = 273
	tagOrientation     = 274
	tagSamplesPerPixel = 277
	tagStripByteCounts = 279
	tagPlanar          = 284
	tagGroup3Options   = 292
	tagPredictor       = 317
	tagTileOffsets     = 324
	tagTileByteCounts  = 325
	tagExtraSamples    = 338
	tagXMP             = 700
)

// tags is the first directory of a TIFF file or an EXIF block. A damaged tag counts as missing.
type tags struct {
	data    string
	entries string
	number  func(string) int // in the file's byte order
}

const entryBytes = 12

func readTags(data string) tags {
	t := tags{data: data, number: bigEndian}
	if strings.HasPrefix(data, "II") {
		t.number = littleEndian
	} else if !strings.HasPrefix(data, "MM") {
		return t
	}
	start := t.number(clip(data, 4, 4))
	t.entries = clip(data, start+2, entryBytes*t.number(clip(data, start, 2)))
	return t
}

// value returns the bytes of a tag's integers, and the width of each.
func (t tags) value(tag int) (_ string, width int) {
	widths := [...]int{1: 1, 3: 2, 4: 4, 7: 1, 8: 2, 9: 4} // by type
	for entry := t.entries; len(entry) >= entryBytes; entry = entry[entryBytes:] {
		kind := t.number(entry[2:4])
		if t.number(entry[:2]) != tag || kind >= len(widths) || widths[kind] == 0 {
			continue
		}
		size := widths[kind] * t.number(entry[4:8])
		if size > 4 {
			return clip(t.data, t.number(entry[8:12]), size), widths[kind]
		}
		return entry[8 : 8+size], widths[kind]
	}
	return "", 1
}

func (t tags) count(tag int) int {
	value, width := t.value(tag)
	return len(value) / width
}

// first returns the first integer of a tag, or fallback.
func (t tags) first(tag, fallback int) int {
	if value, width := t.value(tag); len(value) >= width {
		return t.number(value[:width])
	}
	return fallback
}

// clip returns up to n bytes from start on.
func clip(data string, start, n int) string {
	return data[min(start, len(data)):min(start+n, len(data))]
}

func bigEndian(data string) (n int) {
	for i := range len(data) {
		n = n<<8 | int(data[i])
	}
	return n
}

func littleEndian(data string) (n int) {
	for i := range len(data) {
		n |= int(data[i]) << (8 * i)
	}
	return n
}
