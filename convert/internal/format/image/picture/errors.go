package picture

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"

	"github.com/flightsrv/flightsrv/convert/internal/format/image/picture/jpegfile"
	"github.com/flightsrv/flightsrv/internal/fault"
)

// BadFileError means that the file is at fault: it is damaged, or not what it should be.
// Any other error is about an option, or about a kind of image that only other programs decode.
type BadFileError struct{ Cause, Remedy string }

func (e *BadFileError) Error() string { return e.Unwrap().Error() }

// Unwrap gives the message, with the option that it mentions.
func (e *BadFileError) Unwrap() error {
	return fault.Errorf("%s; %s, or leave out such rows with %s", e.Cause, e.Remedy, fault.Option("on_error", "skip"))
}

// BadFile returns the error for a file that has to be replaced.
func BadFile(format string, args ...any) *BadFileError {
	return &BadFileError{Cause: fmt.Sprintf(format, args...), Remedy: "replace it"}
}

// rareError says why an image that may be sound is not decoded.
type rareError string

func (e rareError) Error() string { return string(e) }

const remedyForRare = "save it again as an RGB or gray PNG, or leave the column encoded"

func unknownFormat(data string) error {
	const cause = "it is not a JPEG, PNG, GIF, BMP, TIFF or WebP image: it starts with %.12q"
	switch {
	case data == "":
		return BadFile("it is empty")
	case MayBeImage(data):
		return fmt.Errorf(cause+"; "+remedyForRare, data)
	}
	return BadFile(cause, data)
}

// explain words a decoder's error.
func explain(format string, err error) error {
	name := strings.ToUpper(format)
	switch {
	case err == nil:
		return nil
	case isRare(format, err):
		return fmt.Errorf("the %s image is of a rare kind (%s); %s", name, err.Error(), remedyForRare)
	case isCutShort(err):
		return BadFile("the %s image is damaged: it is cut short", name)
	}
	return BadFile("the %s image is damaged (%s)", name, err.Error())
}

// isRare reports whether Pillow may read an image that a decoder has refused.
func isRare(format string, err error) bool {
	if errors.As(err, new(rareError)) || errors.Is(err, jpegfile.ErrCoding) || errors.Is(err, bmp.ErrUnsupported) {
		return true
	}
	switch text := err.Error(); format {
	case "tiff": // libtiff mends much that this decoder calls invalid
		return errors.As(err, new(tiff.UnsupportedError)) || errors.As(err, new(tiff.FormatError)) || strings.HasPrefix(text, "ccitt")
	case "gif": // Pillow passes over stray bytes, extra pixels, and indexes beyond the palette
		return !isCutShort(err) && !strings.Contains(text, "lzw") && !strings.Contains(text, "not enough") && !strings.Contains(text, "missing image")
	case "bmp":
		return !isCutShort(err)
	}
	return false
}
