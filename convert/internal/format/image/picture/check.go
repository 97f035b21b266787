package picture

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format/image/picture/jpegfile"
)

// Check returns a BadFileError if Pillow cannot read the image. It passes an image that it cannot judge.
func Check(data string) error {
	format := formatOf(data)
	_, err := configOf(format, data)
	switch {
	case err != nil:
	case format == "jpeg":
		err = explain(format, jpegfile.Check(data))
	case format == "png":
		err = explain(format, inflatePNG(data, nil))
	case format == "webp" && isWebPCutShort(data):
		err = explain(format, io.ErrUnexpectedEOF)
	default:
		_, err = decode(format, data)
	}
	if errors.As(err, new(*BadFileError)) {
		return err
	}
	return nil
}

// StartBytes is how much of a file CheckStart needs.
const StartBytes = 256

// CheckStart returns a BadFileError unless data starts as an image does.
func CheckStart(data string) error {
	if MayBeImage(data) {
		return nil
	}
	return unknownFormat(data)
}

// IsImage reports whether data starts as a common kind of image does, which other data rarely does by chance.
func IsImage(data string) bool {
	if format := formatOf(data); format != "" {
		return format != "bmp" || clip(data, 15, 3) == "\x00\x00\x00" // the length of its header
	}
	return clip(data, 4, 4) == "ftyp" || startsWithAny(data, "\xff\x4f\xff\x51", "\x00\x00\x00\x0cjP  ", "\x00\x00\x00\x0cJXL ", "qoif", "8BPS", "DDS ")
}

var textHeader = regexp.MustCompile(`^(P[0-7fFy]|\s*#define|/\*|%!PS|SIMPLE|Image type:|#\?R)`)

// MayBeImage reports whether data starts as any image does that Pillow or its usual plugins read.
func MayBeImage(data string) bool {
	isTarga := len(data) > 18 && data[1] <= 1 && strings.ContainsAny(data[2:3], "\x01\x02\x03\x09\x0a\x0b") && strings.ContainsAny(data[16:17], "\x01\x08\x10\x18\x20")
	isDIB := clip(data, 1, 3) == "\x00\x00\x00" && data[0] > 0
	return formatOf(data) != "" || IsImage(data) || isTarga || isDIB || textHeader.MatchString(clip(data, 0, 64)) || clip(data, 128, 4) == "DICM" ||
		startsWithAny(data, "\x00\x00\x01\x00", "\x00\x00\x02\x00", "icns", "\xff\x0a", "\x01\xda", "\x59\xa6\x6a\x95", "\x76\x2f\x31\x01", "\xb1\x68\xde\x3a",
			"\x0a\x00\x01", "\x0a\x02\x01", "\x0a\x03\x01", "\x0a\x05\x01", "BLP", "FTEX", "DanM", "LinS", "MM*\x00", "II\x00*", "\xc5\xd0\xd3\xc6", "\xd0\xcf\x11\xe0", "\xd7\xcd\xc6\x9a")
}

func startsWithAny(data string, magics ...string) bool {
	return slices.ContainsFunc(magics, func(magic string) bool { return strings.HasPrefix(data, magic) })
}
