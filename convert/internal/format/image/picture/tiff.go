package picture

import (
	"errors"
	"image"
	"math/bits"
	"strings"

	"golang.org/x/image/tiff"
)

// Values of TIFF's tags.
const (
	uncompressed, group3, group4, packBits = 1, 3, 4, 32773
	whiteIsZero, blackIsZero               = 0, 1
	lowBitFirst                            = 2
	premultiplied                          = 1
)

// decodeTIFF returns the first page. It handles the tags that the library ignores or misreads.
func decodeTIFF(data string) (image.Image, error) {
	t := readTags(data)
	compression, photometric := t.first(tagCompression, uncompressed), t.first(tagPhotometric, whiteIsZero)
	samples, depth, predictor := t.first(tagSamplesPerPixel, 1), t.first(tagBitsPerSample, 1), t.first(tagPredictor, 1)
	isFax := compression == group3 || compression == group4
	switch {
	case samples != max(t.count(tagBitsPerSample), 1):
		return nil, errors.New("it gives no depth for some samples")
	case samples > 1 && t.first(tagPlanar, 1) != 1:
		return nil, errors.New("its colours are in separate planes")
	case predictor > 2, predictor == 2 && (compression == uncompressed || compression == packBits):
		return nil, errors.New("its predictor does not suit its compression")
	case isFax && (depth != 1 || photometric > blackIsZero):
		return nil, errors.New("it has fax compression, but is not black and white")
	case compression == group3 && t.first(tagGroup3Options, 0) != 0:
		return nil, errors.New("it has options of Group 3 compression")
	case depth == 16 && (photometric == whiteIsZero || t.first(tagExtraSamples, 0) == premultiplied):
		return nil, errors.New("its 16-bit values are inverted or premultiplied")
	case !isFax && t.first(tagFillOrder, 1) == lowBitFirst: // the library reads this tag only for a fax
		data = withBitsReversed(t)
	}
	decoded, err := tiff.Decode(strings.NewReader(data))
	if gray, ok := decoded.(*image.Gray); ok && isFax && photometric == blackIsZero {
		for i := range gray.Pix { // the library reads a fax's zeros as white, whatever the tag says
			gray.Pix[i] ^= 0xff
		}
	}
	return decoded, err
}

// withBitsReversed returns the file with the bits of each byte of its strips or tiles in the other order.
func withBitsReversed(t tags) string {
	offsetTag, sizeTag := tagStripOffsets, tagStripByteCounts
	if t.count(tagTileOffsets) > 0 {
		offsetTag, sizeTag = tagTileOffsets, tagTileByteCounts
	}
	offsets, offsetWidth := t.value(offsetTag)
	sizes, sizeWidth := t.value(sizeTag)
	starts := make([]int32, len(t.data)+1) // +1 where a strip starts and -1 where one ends, as strips may overlap
	for ; len(offsets) >= offsetWidth && len(sizes) >= sizeWidth; offsets, sizes = offsets[offsetWidth:], sizes[sizeWidth:] {
		start := t.number(offsets[:offsetWidth])
		starts[min(start, len(t.data))]++
		starts[min(start+t.number(sizes[:sizeWidth]), len(t.data))]--
	}
	reversed, open := []byte(t.data), int32(0)
	for i, b := range reversed {
		if open += starts[i]; open > 0 {
			reversed[i] = bits.Reverse8(b)
		}
	}
	return string(reversed)
}
