package picture

import (
	"encoding/binary"
	"errors"
	"image"
	"image/draw"
	"io"
	"math"
	"math/bits"
	"strings"

	"golang.org/x/image/tiff"

	"github.com/flightsrv/flightsrv/convert/internal/format/image/picture/jpegfile"
)

// Values of TIFF's tags.
const (
	uncompressed, group3, group4, inJPEG, packBits = 1, 3, 4, 7, 32773
	whiteIsZero, blackIsZero, rgb, cmyk, yCbCr     = 0, 1, 2, 5, 6
	lowBitFirst                                    = 2
	premultiplied, plainAlpha                      = 1, 2
)

// pixelTags returns, in order, the tags that the pixels depend on.
func pixelTags() []int {
	return []int{tagWidth, tagHeight, tagBitsPerSample, tagCompression, tagPhotometric, tagFillOrder, tagStripOffsets, tagRowsPerStrip, tagStripByteCounts,
		tagGroup3Options, tagGroup4Options, tagPredictor, tagColorMap, tagTileWidth, tagTileHeight, tagTileOffsets, tagTileByteCounts, tagExtraSamples, tagSampleFormat, tagJPEGTables}
}

func tiffConfig(data string) (image.Config, error) {
	t := readTags(data)
	config, err := tiff.DecodeConfig(strings.NewReader(data))
	if err == nil {
		return config, nil
	}
	config = image.Config{Width: t.first(tagWidth, 0), Height: t.first(tagHeight, 0)}
	if config.Width == 0 || config.Height == 0 { // the directory is often last
		return config, io.ErrUnexpectedEOF
	}
	if plain, err := tiff.DecodeConfig(t.plain()); err == nil {
		return plain, nil
	}
	return config, nil // decodeTIFF says what is wrong
}

// isCutShort reports whether the file ends within a strip, a tile, or a tag that the pixels depend on.
func (t tags) isCutShort() bool {
	for _, tag := range pixelTags() {
		if value, _, size := t.find(tag); len(value) < size {
			return true
		}
	}
	offsets, sizes := t.pieces()
	if len(sizes) == 1 && t.first(tagCompression, uncompressed) == uncompressed { // writers often overstate an only strip
		bits := min(t.first(tagSamplesPerPixel, 1), 8) * min(t.first(tagBitsPerSample, 1), 64)
		sizes[0] = min(sizes[0], (t.first(tagWidth, 0)*bits+7)/8*t.first(tagHeight, 0))
	}
	for i, offset := range offsets {
		if offset+sizes[i] > len(t.data) {
			return true
		}
	}
	return len(t.entries)%t.entryBytes() != 0
}

// decodeTIFF returns the first page.
func decodeTIFF(data string) (image.Image, error) {
	t := readTags(data)
	decoded, err := t.decode()
	if err != nil && t.isCutShort() {
		return nil, io.ErrUnexpectedEOF
	}
	return decoded, err
}

// decode handles the tags that the library ignores or misreads.
func (t tags) decode() (image.Image, error) {
	compression, photometric := t.first(tagCompression, uncompressed), t.first(tagPhotometric, whiteIsZero)
	samples, depth, predictor := t.first(tagSamplesPerPixel, 1), t.first(tagBitsPerSample, 1), t.first(tagPredictor, 1)
	isFax := compression == group3 || compression == group4
	switch {
	case samples != max(len(t.all(tagBitsPerSample)), 1):
		return nil, rareError("it gives no depth for some samples")
	case samples > 1 && t.first(tagPlanar, 1) != 1:
		return nil, rareError("its colours are in separate planes")
	case predictor > 2, predictor == 2 && (compression == uncompressed || compression == packBits):
		return nil, rareError("its predictor does not suit its compression")
	case isFax && (depth != 1 || photometric > blackIsZero):
		return nil, rareError("it has fax compression, but is not black and white")
	case compression == group3 && t.first(tagGroup3Options, 0) != 0:
		return nil, rareError("it has options of Group 3 compression")
	case depth == 16 && (photometric == whiteIsZero || photometric == cmyk || t.first(tagExtraSamples, 0) == premultiplied):
		return nil, rareError("its 16-bit values are inverted, inks or premultiplied")
	case compression == inJPEG:
		return t.decodeJPEG()
	case !isFax && t.first(tagFillOrder, 1) == lowBitFirst: // the library reads this tag only for a fax
		t.data = withBitsReversed(t)
	}
	decoded, err := tiff.Decode(strings.NewReader(t.data))
	if err != nil && !t.isCutShort() { // or the new directory would pass for the missing pixels
		decoded, err = tiff.Decode(t.plain())
	}
	if inks, ok := decoded.(*image.NRGBA); ok && photometric == cmyk {
		return (*image.CMYK)(inks), err
	}
	if gray, ok := decoded.(*image.Gray); ok && isFax && photometric == blackIsZero {
		for i := range gray.Pix { // the library reads a fax's zeros as white, whatever the tag says
			gray.Pix[i] ^= 0xff
		}
	}
	return decoded, err
}

// plain returns the file with a directory that the library reads: a classic one with sorted tags, in which
// four inks, or colours and padding, pass for colours and alpha.
func (t tags) plain() io.Reader {
	const longType, entryBytes = 4, 12
	var order binary.AppendByteOrder = binary.BigEndian
	if strings.HasPrefix(t.data, "II") {
		order = binary.LittleEndian
	}
	changed := make(map[int][]int)
	if photometric := t.first(tagPhotometric, 0); t.first(tagSamplesPerPixel, 1) == 4 && t.first(tagExtraSamples, 0) == 0 && (photometric == rgb || photometric == cmyk) {
		changed[tagPhotometric], changed[tagExtraSamples] = []int{rgb}, []int{plainAlpha}
	}
	var values, entries []byte // they follow the data in this order
	for _, tag := range pixelTags() {
		integers, isChanged := changed[tag]
		if !isChanged {
			integers = t.all(tag)
		}
		if len(integers) == 0 {
			continue
		}
		entries = order.AppendUint32(order.AppendUint16(order.AppendUint16(entries, uint16(tag)), longType), uint32(len(integers)))
		list := &entries
		if len(integers) > 1 {
			entries, list = order.AppendUint32(entries, uint32(len(t.data)+len(values))), &values
		}
		for _, n := range integers {
			*list = order.AppendUint32(*list, uint32(min(n, math.MaxUint32)))
		}
	}
	header := order.AppendUint32(order.AppendUint16([]byte(clip(t.data, 0, 2)), 42), uint32(len(t.data)+len(values)))
	return strings.NewReader(string(header) + clip(t.data, len(header), len(t.data)) + string(order.AppendUint16(values, uint16(len(entries)/entryBytes))) + string(entries))
}

// pieces returns where the strips or tiles are.
func (t tags) pieces() (offsets, sizes []int) {
	if offsets, sizes = t.all(tagTileOffsets), t.all(tagTileByteCounts); offsets == nil {
		offsets, sizes = t.all(tagStripOffsets), t.all(tagStripByteCounts)
	}
	n := min(len(offsets), len(sizes))
	return offsets[:n], sizes[:n]
}

// decodeJPEG decodes a page whose strips or tiles are JPEG files, which may share their tables.
func (t tags) decodeJPEG() (image.Image, error) {
	spaces := map[[2]int]jpegfile.Space{{blackIsZero, 1}: jpegfile.Plain, {rgb, 3}: jpegfile.Plain, {yCbCr, 3}: jpegfile.YCbCr}
	space, isKnown := spaces[[2]int{t.first(tagPhotometric, 0), t.first(tagSamplesPerPixel, 1)}]
	if !isKnown || t.first(tagBitsPerSample, 1) != 8 {
		return nil, rareError("it has JPEG compression, but is not gray or RGB of 8 bits")
	}
	page := image.Rect(0, 0, t.first(tagWidth, 0), t.first(tagHeight, 0))
	step := image.Pt(t.first(tagTileWidth, page.Dx()), t.first(tagTileHeight, min(t.first(tagRowsPerStrip, page.Dy()), page.Dy())))
	tables, _ := t.value(tagJPEGTables)
	offsets, sizes := t.pieces()
	whole, at := image.NewRGBA(page), image.Point{}
	for i := 0; i < len(offsets) && at.In(page); i++ {
		file := "\xff\xd8" + clip(tables, 2, max(len(tables)-4, 0)) + clip(t.data, offsets[i]+2, max(sizes[i]-2, 0))
		place := image.Rectangle{at, at.Add(step)}.Intersect(page)
		if size, err := jpegfile.Size(file); err == nil && (size.X < place.Dx() || size.Y < place.Dy() || size.X*size.Y > MaxPixels) {
			return nil, rareError("a strip or tile has an unexpected size")
		}
		piece, err := jpegfile.Decode(file, space)
		if err != nil {
			return nil, rareError(err.Error()) // libtiff fills in for a corrupt strip
		}
		draw.Draw(whole, place, piece, image.Point{}, draw.Src)
		if at.X += step.X; at.X >= page.Dx() {
			at = image.Pt(0, at.Y+step.Y)
		}
	}
	if at.In(page) {
		return nil, errors.New("some strips or tiles are missing")
	}
	return lossy{whole}, nil
}

// withBitsReversed returns the file with the bits of each byte of its strips or tiles in the other order.
func withBitsReversed(t tags) string {
	offsets, sizes := t.pieces()
	starts := make([]int32, len(t.data)+1) // +1 where a strip starts and -1 where one ends, as strips may overlap
	for i, start := range offsets {
		starts[min(start, len(t.data))]++
		starts[min(start+sizes[i], len(t.data))]--
	}
	reversed, open := []byte(t.data), int32(0)
	for i, b := range reversed {
		if open += starts[i]; open > 0 {
			reversed[i] = bits.Reverse8(b)
		}
	}
	return string(reversed)
}
