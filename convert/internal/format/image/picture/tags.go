package picture

import "strings"

// The TIFF tags that are read here. EXIF has the same format.
const (
	tagWidth           = 256
	tagHeight          = 257
	tagBitsPerSample   = 258
	tagCompression     = 259
	tagPhotometric     = 262
	tagFillOrder       = 266
	tagStripOffsets    = 273
	tagOrientation     = 274
	tagSamplesPerPixel = 277
	tagRowsPerStrip    = 278
	tagStripByteCounts = 279
	tagPlanar          = 284
	tagGroup3Options   = 292
	tagGroup4Options   = 293
	tagPredictor       = 317
	tagColorMap        = 320
	tagTileWidth       = 322
	tagTileHeight      = 323
	tagTileOffsets     = 324
	tagTileByteCounts  = 325
	tagExtraSamples    = 338
	tagSampleFormat    = 339
	tagJPEGTables      = 347
	tagXMP             = 700
)

// tags is the first directory of a TIFF file or an EXIF block. A damaged tag counts as missing.
type tags struct {
	data    string
	entries string
	word    int              // the bytes of an offset: 4, or 8 in a BigTIFF
	number  func(string) int // in the file's byte order
}

func readTags(data string) tags {
	const bigTIFF = 43
	t, read, countBytes := tags{data: data, word: 4}, bigEndian, 2
	t.number = func(bytes string) int { return int(min(uint64(read(bytes)), 1<<40)) } // so that no sum or product overflows
	if strings.HasPrefix(data, "II") {
		read = littleEndian
	} else if !strings.HasPrefix(data, "MM") {
		return t
	}
	if t.number(clip(data, 2, 2)) == bigTIFF {
		t.word, countBytes = 8, 8
	}
	start := t.number(clip(data, t.word, t.word))
	t.entries = clip(data, start+countBytes, t.entryBytes()*t.number(clip(data, start, countBytes)))
	return t
}

// entryBytes covers a tag, a type, a count, and the values or their offset.
func (t tags) entryBytes() int { return 4 + 2*t.word }

// value returns the bytes of a tag's integers, and the width of each.
func (t tags) value(tag int) (_ string, width int) {
	value, width, _ := t.find(tag)
	return value, width
}

// find is value, but also returns the size that the bytes should have.
func (t tags) find(tag int) (_ string, width, size int) {
	widths := [...]int{1: 1, 3: 2, 4: 4, 7: 1, 8: 2, 9: 4, 16: 8} // by type
	for entry := t.entries; len(entry) >= t.entryBytes(); entry = entry[t.entryBytes():] {
		kind := t.number(entry[2:4])
		if t.number(entry[:2]) != tag || kind >= len(widths) || widths[kind] == 0 {
			continue
		}
		size, values := widths[kind]*t.number(entry[4:4+t.word]), entry[4+t.word:][:t.word]
		if size > t.word {
			return clip(t.data, t.number(values), size), widths[kind], size
		}
		return values[:size], widths[kind], size
	}
	return "", 1, 0
}

func (t tags) all(tag int) (integers []int) {
	for value, width := t.value(tag); len(value) >= width; value = value[width:] {
		integers = append(integers, t.number(value[:width]))
	}
	return integers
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
