package picture

import (
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/png"
	"io"
	"strings"

	"golang.org/x/image/bmp"
	"golang.org/x/image/webp"
)

// formatOf returns the name of the format that data starts as, or "" if that is none that can be decoded.
func formatOf(data string) string {
	switch head := clip(data, 0, 4); {
	case strings.HasPrefix(head, "\xff\xd8"):
		return "jpeg"
	case head == "\x89PNG":
		return "png"
	case head == "GIF8":
		return "gif"
	case strings.HasPrefix(head, "BM"):
		return "bmp"
	case head == "II*\x00", head == "MM\x00*", head == "II+\x00", head == "MM\x00+":
		return "tiff"
	case head == "RIFF" && clip(data, 8, 4) == "WEBP":
		return "webp"
	}
	return ""
}

// configOf reads the header of an image, and checks its size.
func configOf(format, data string) (config image.Config, err error) {
	switch r := strings.NewReader(data); format {
	case "jpeg":
		config, err = jpegConfig(data)
	case "png":
		config, err = png.DecodeConfig(r)
	case "gif":
		config, err = gif.DecodeConfig(r)
	case "bmp":
		config, err = bmp.DecodeConfig(r)
	case "tiff":
		config, err = tiffConfig(data)
	case "webp":
		config, err = webp.DecodeConfig(r)
	default:
		return config, unknownFormat(data)
	}
	if err == nil && (config.Width < 1 || config.Height < 1 || config.Width > MaxPixels/config.Height) {
		return config, &BadFileError{Remedy: "scale it down",
			Cause: fmt.Sprintf("the image has %d by %d pixels, and the limit is 1 to %d in all", config.Width, config.Height, MaxPixels)}
	}
	return config, explain(format, err)
}

// decode returns an image of the size that the header gives, with its origin at zero.
func decode(format, data string) (decoded image.Image, err error) {
	switch format {
	case "jpeg":
		decoded, err = decodeJPEG(data)
	case "png":
		decoded, err = decodePNG(data)
	case "gif":
		decoded, err = decodeGIF(data)
	case "bmp":
		decoded, err = bmp.Decode(strings.NewReader(data))
	case "tiff":
		decoded, err = decodeTIFF(data)
	case "webp":
		decoded, err = decodeWebP(data)
	}
	return decoded, explain(format, err)
}

// isCutShort looks at the text too, since some decoders do not wrap their errors.
func isCutShort(err error) bool {
	return errors.Is(err, io.EOF) || strings.HasSuffix(err.Error(), io.ErrUnexpectedEOF.Error())
}
