package media

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/flightsrv/flightsrv/convert/internal/format/image"
	"github.com/flightsrv/flightsrv/convert/internal/format/image/picture"
)

// Kind is what the files of a column are.
type Kind string

// The kinds.
const (
	Any   Kind = ""
	Image Kind = "image"
	Audio Kind = "audio"
	Video Kind = "video"
)

// KindOfExtension returns the kind of a file whose name ends in a dot and the word, or Any.
func KindOfExtension(word string) Kind {
	switch extension := "." + strings.ToLower(word); {
	case slices.Contains(image.Reader().Extensions, extension):
		return Image
	case slices.Contains(AudioReader().Extensions, extension):
		return Audio
	case slices.Contains(VideoReader().Extensions, extension):
		return Video
	}
	return Any
}

// IsMedia reports whether data starts as a common kind of image, audio or video does, which other data rarely does by chance.
func IsMedia(data string) bool { return picture.IsImage(data) || containerOf(data) != nil }

// IsBlank reports whether data is what a failed download leaves: nothing, zeros or text.
func IsBlank(data string) bool {
	head := data[:min(len(data), 512)]
	for n := 1; n < utf8.UTFMax && len(head) < len(data) && !utf8.RuneStart(data[len(head)]); n++ {
		head = head[:len(head)-1]
	}
	isControl := func(r rune) bool { return r < ' ' && !strings.ContainsRune("\t\n\r", r) }
	return strings.TrimLeft(data, "\x00") == "" || (utf8.ValidString(head) && !strings.ContainsFunc(head, isControl))
}

// Check returns a picture.BadFileError for a file that is not of the kind, or cannot be decoded. It passes a file that
// it cannot judge. Of audio and video it checks only the container.
func Check(data string, kind Kind) error {
	switch c := containerOf(data); {
	case c != nil && (kind != Image || picture.IsImage(data)): // AVIF and JPEG 2000 have the boxes of an MP4
		if problem := c.problem(data); problem != "" {
			return picture.BadFile("the %s file is damaged: %s", c.name, problem)
		}
		return nil
	case kind == Video && strings.HasPrefix(data, "GIF8"):
		return picture.Check(data)
	case kind != Image && !picture.IsImage(data) && isRareSound(data):
		return nil
	case kind == Audio || kind == Video:
		return wrongKind(kind, data)
	case kind == Any && !picture.MayBeImage(data):
		return wrongKind("image, audio or video", data)
	}
	return picture.Check(data)
}

func wrongKind(kind Kind, data string) error {
	if data == "" {
		return picture.BadFile("it is empty")
	}
	return picture.BadFile("it is no %s: it starts with %q", kind, data[:min(len(data), 12)])
}

// isRareSound reports whether data starts as a format does that FFmpeg or libsndfile reads, and that is not checked here.
func isRareSound(data string) bool {
	for _, magic := range []string{"RF64", "BW64", "RIFX", "riff", ".snd", "caff", "#!AMR", "NIST_1A", "wvpk", "MAC ", "MPCK", "MP+", "TTA1", "DSD ", "FRM8", "ADIF", "ajkg",
		"Creative Voice", "MThd", "FLV\x01", ".RMF", "DKIF", "YUV4MPEG2", "\x30\x26\xb2\x75", "\x06\x0e\x2b\x34", "\x0b\x77", "\x7f\xfe\x80\x01", "\x00\x00\x01", "\x00\x00\x00\x01"} {
		if strings.HasPrefix(data, magic) {
			return true
		}
	}
	const packet, sync = 188, 'G' // of an MPEG transport stream, where each may follow a time of four bytes
	isTransport := len(data) > 2*packet+12 && ((data[0] == sync && data[packet] == sync) || (data[4] == sync && data[packet+8] == sync))
	return isTransport || hasMPEGFrames(data)
}
