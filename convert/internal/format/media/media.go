// Package media reads each audio or video file as one row of bytes, and checks files of images, audio and video.
package media

import (
	"net/http"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/source"
)

// AudioReader returns the reader of audio.
func AudioReader() format.Reader {
	return reader("audio", ".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a")
}

// VideoReader returns the reader of video.
func VideoReader() format.Reader { return reader("video", ".mp4", ".mkv", ".webm", ".mov", ".avi") }

// reader refuses an image or text, such as the error page of a failed download.
func reader(name string, extensions ...string) format.Reader {
	read := func(local, _ string, r *reading.Rules) ([]byte, error) {
		data, err := os.ReadFile(local)
		if err != nil || r.SkipsBadFiles() {
			return data, err
		}
		if kind := http.DetectContentType(data); strings.HasPrefix(kind, "image/") || (strings.HasPrefix(kind, "text/") && utf8.Valid(data)) {
			return nil, wrongKind(Kind(name), string(data))
		}
		return data, nil
	}
	return format.Reader{Format: source.Format{Name: name, Kind: source.Media, Version: 1, Column: name, Extensions: extensions}, ReadSample: read}
}
