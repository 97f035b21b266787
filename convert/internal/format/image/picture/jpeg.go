package picture

import (
	"image"
	"image/jpeg"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format/image/picture/jpegfile"
)

func jpegConfig(data string) (image.Config, error) {
	if config, err := jpeg.DecodeConfig(strings.NewReader(data)); err == nil {
		return config, nil
	}
	size, err := jpegfile.Size(data)
	return image.Config{Width: size.X, Height: size.Y}, err
}

// decodeJPEG tries the standard library first, because the ids of datasets depend on its exact pixels.
func decodeJPEG(data string) (image.Image, error) {
	if decoded, err := jpeg.Decode(strings.NewReader(data)); err == nil {
		return decoded, nil
	}
	return jpegfile.Decode(data, jpegfile.Guess)
}
