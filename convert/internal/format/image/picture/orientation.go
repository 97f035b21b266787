package picture

import (
	"image"
	"regexp"
	"slices"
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
