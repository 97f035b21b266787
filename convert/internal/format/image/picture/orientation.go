package picture

import (
	"cmp"
	"compress/zlib"
	"encoding/hex"
	"image"
	"io"
	"regexp"
	"slices"
	"strings"
)

// orientation says how a stored image becomes upright: by mirroring it, and then swapping its axes.
type orientation struct{ mirrorX, mirrorY, transpose bool }

var xmpOrientation = regexp.MustCompile(`tiff:Orientation(?:="|>)([0-9])`)

// orientationOf reads EXIF's tag, or else XMP's.
func orientationOf(format, data string) orientation {
	exif, xmp := metadata(format, data)
	tag := readTags(exif).first(tagOrientation, -1)
	if tag < 0 {
		if match := xmpOrientation.FindStringSubmatch(xmp); match != nil {
			tag = int(match[1][0] - '0')
		}
	}
	isAmong := func(values ...int) bool { return slices.Contains(values, tag) }
	return orientation{mirrorX: isAmong(2, 3, 7, 8), mirrorY: isAmong(3, 4, 6, 7), transpose: isAmong(5, 6, 7, 8)}
}

// apply returns the pixels upright. bytes is the size of one.
func (o orientation) apply(pixels []byte, size image.Point, bytes int) []byte {
	if o == (orientation{}) {
		return pixels
	}
	rows, columns := o.offsets(size, bytes)
	return pick(pixels, rows, columns, bytes)
}

// offsets maps the upright image to the stored one: the pixel (x, y) is at rows[y] + columns[x].
func (o orientation) offsets(size image.Point, bytes int) (rows, columns []int) {
	steps := func(n, step int, isMirrored bool) []int {
		offsets := make([]int, n)
		for i := range offsets {
			offsets[i] = i * step
		}
		if isMirrored {
			slices.Reverse(offsets)
		}
		return offsets
	}
	rows, columns = steps(size.Y, size.X*bytes, o.mirrorY), steps(size.X, bytes, o.mirrorX)
	if o.transpose {
		return columns, rows
	}
	return rows, columns
}

// pick copies the pixels at the given offsets, row by row.
func pick(pixels []byte, rows, columns []int, bytes int) []byte {
	picked := make([]byte, 0, len(rows)*len(columns)*bytes)
	for _, row := range rows {
		for _, column := range columns {
			picked = append(picked, pixels[row+column:][:bytes]...)
		}
	}
	return picked
}

const exifPrefix = "Exif\x00\x00"

// metadata returns the EXIF and the XMP of an image, from the places where Pillow looks for them.
func metadata(format, data string) (exif, xmp string) {
	switch format {
	case "jpeg":
		exif, xmp = jpegMetadata(data)
	case "png":
		exif, xmp = pngMetadata(data)
	case "webp":
		exif, xmp = webpMetadata(data)
	case "tiff":
		exif = data
		xmp, _ = readTags(data).value(tagXMP)
	}
	for strings.HasPrefix(exif, exifPrefix) { // some writers repeat it
		exif = exif[len(exifPrefix):]
	}
	return exif, xmp
}

func jpegMetadata(data string) (_, xmp string) {
	const firstRestart, endOfImage, startOfScan, app1 = 0xd0, 0xd9, 0xda, 0xe1
	var exif strings.Builder // it may take several segments
	for at := 2; at+4 <= len(data); {
		marker := data[at+1]
		if data[at] != 0xff || marker == 0xff || marker == 0 || (marker >= firstRestart && marker <= endOfImage) {
			at++ // padding, or a marker that has no length
			continue
		} else if marker == startOfScan {
			break
		}
		segment := clip(data, at+4, max(bigEndian(data[at+2:at+4])-2, 0))
		if rest, found := strings.CutPrefix(segment, exifPrefix); found && marker == app1 {
			exif.WriteString(rest)
		} else if rest, found := strings.CutPrefix(segment, "http://ns.adobe.com/xap/1.0/\x00"); found && marker == app1 {
			xmp = rest
		}
		at += 4 + len(segment)
	}
	return exif.String(), xmp
}

func webpMetadata(data string) (exif, xmp string) {
	body := func(kind string) string { return clip(webpChunk(clip(data, 12, len(data)), kind), 8, len(data)) }
	return body("EXIF"), body("XMP ")
}

func pngMetadata(data string) (exif, xmp string) {
	texts := make(map[string]pngText)
	for at := 8; at+8 <= len(data) && data[at+4:at+8] != "IEND"; {
		chunk := clip(data, at+8, bigEndian(data[at:at+4]))
		switch kind := data[at+4 : at+8]; kind {
		case "eXIf":
			exif = chunk
		case "tEXt", "zTXt", "iTXt":
			keyword, body, _ := strings.Cut(chunk, "\x00")
			texts[keyword] = pngText{kind, body}
		}
		at += 12 + len(chunk)
	}
	// ImageMagick writes EXIF as three lines of heading, and then lines of hex.
	lines := strings.SplitN(texts["Raw profile type exif"].text(), "\n", 4)
	profile, _ := hex.DecodeString(strings.Join(strings.Fields(lines[len(lines)-1]), "")) // damaged data counts as missing
	return cmp.Or(exif, texts["exif"].text(), string(profile)), texts["XML:com.adobe.xmp"].text()
}

// pngText is a chunk of text, after its keyword.
type pngText struct{ kind, body string }

func (t pngText) text() string {
	const maxBytes = 1 << 20 // as in Pillow
	body, isCompressed := t.body, t.kind == "zTXt"
	if isCompressed {
		body = clip(body, 1, len(body)) // skip the method
	} else if t.kind == "iTXt" {
		parts := strings.SplitN(clip(body, 2, len(body)), "\x00", 3) // language, translated keyword, text
		body, isCompressed = parts[len(parts)-1], strings.HasPrefix(body, "\x01")
	}
	if !isCompressed {
		return body
	}
	r, err := zlib.NewReader(strings.NewReader(body))
	if err != nil {
		return ""
	}
	text, _ := io.ReadAll(io.LimitReader(r, maxBytes)) // damaged data counts as missing
	return string(text)
}
