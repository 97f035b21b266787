package media

import (
	"math/bits"
	"slices"
	"strings"
)

// container is a format whose structure shows some kinds of damage.
type container struct {
	name    string
	problem func(data string) string // "" if it finds none
}

const cutShort = "it is cut short"

func containerOf(data string) *container {
	switch head, form := clip(data, 0, 4), clip(data, 8, 4); {
	case head == "RIFF" && form == "WAVE":
		return &container{"WAV", func(data string) string { return chunksProblem(data, "data", littleEndian) }}
	case head == "FORM" && (form == "AIFF" || form == "AIFC"):
		return &container{"AIFF", func(data string) string { return chunksProblem(data, "SSND", bigEndian) }}
	case head == "RIFF" && form == "AVI ":
		return &container{"AVI", aviProblem}
	case head == "OggS":
		return &container{"Ogg", oggProblem}
	case head == "\x1a\x45\xdf\xa3":
		return &container{"Matroska", matroskaProblem}
	case strings.HasPrefix(afterID3(data), "fLaC"):
		return &container{"FLAC", flacProblem}
	case strings.HasPrefix(data, "ID3"), startsWithMPEGFrames(data):
		return &container{"MP3", mp3Problem}
	case clip(data, 4, 4) == "jP  ":
		return &container{"JPEG 2000", func(data string) string { return boxesProblem(data, "jp2c") }}
	case clip(data, 4, 4) == "ftyp" && slices.Contains([]string{"avif", "avis", "heic", "heix", "mif1", "msf1"}, form):
		return &container{"AVIF or HEIF", func(data string) string { return boxesProblem(data, "meta", "moov") }}
	case slices.Contains([]string{"ftyp", "moov", "mdat", "wide", "free", "skip"}, clip(data, 4, 4)) && !IsBlank(data):
		return &container{"MP4", func(data string) string { return boxesProblem(data, "moov", "meta") }}
	}
	return nil
}

// isUnknownSize reports whether a size is one that writers give when they stream, and so cannot go back to fill it in.
func isUnknownSize(size int) bool { return size == 0 || size >= 0x7f000000 }

// chunksProblem looks for the chunk with the samples of a WAV or an AIFF file.
func chunksProblem(data, samples string, number func(string) int) string {
	const slack = 64 // some writers count the header into the samples' size
	for at := 12; at+8 <= len(data); {
		size := number(data[at+4 : at+8])
		if data[at:at+4] == samples {
			if isUnknownSize(size) || (at+8+size <= len(data)+slack && at+8 < len(data)) {
				return ""
			}
			break
		}
		if at += 8 + size; clip(data, at, 4) != samples { // some writers do not pad
			at += size % 2
		}
	}
	return cutShort
}

func aviProblem(data string) string {
	if size := littleEndian(data[4:8]); (!isUnknownSize(size) && size > len(data)) || !strings.Contains(data, "movi") {
		return cutShort
	}
	return ""
}

// boxesProblem walks the top level of an ISO media file, which must have one of the needed boxes.
func boxesProblem(data string, needed ...string) string {
	var hasNeeded, hasData bool
	for len(data) >= 8 {
		size, kind := bigEndian(data[:4]), data[4:8]
		switch size {
		case 1:
			size = bigEndian(clip(data, 8, 8))
		case 0: // up to the end
			size = len(data)
		}
		isNeeded := slices.Contains(needed, kind)
		if size > len(data) && (isNeeded || !hasNeeded || kind == "mdat" || kind == "moof") {
			return cutShort
		} else if size < 8 || size > len(data) { // what follows the boxes does not matter
			break
		}
		hasNeeded, hasData, data = hasNeeded || isNeeded, hasData || kind == "mdat", data[size:]
	}
	switch {
	case !hasNeeded && hasData:
		return "it has no index, so its writing was not finished"
	case !hasNeeded, !hasData && needed[0] == "moov":
		return cutShort
	}
	return ""
}

func oggProblem(data string) string {
	const header, endsStream = 27, 4
	var hasSound, hasEnded bool
	for strings.HasPrefix(data, "OggS") {
		if len(data) < header {
			return cutShort
		}
		size := header + int(data[header-1])
		for _, n := range []byte(clip(data, header, int(data[header-1]))) {
			size += int(n)
		}
		if size > len(data) {
			return cutShort
		}
		// A recorder that is stopped may not mark the last page, but only pages of headers have the position 0.
		hasSound, hasEnded, data = hasSound || littleEndian(data[6:14]) != 0, data[5]&endsStream != 0, data[size:]
	}
	if !hasSound && !hasEnded && len(data) < 4 {
		return cutShort
	}
	return ""
}

// matroskaProblem checks the sizes of the header, and of the segment that holds all else.
func matroskaProblem(data string) string {
	const cluster = "\x1f\x43\xb6\x75"
	rest := data
	for range 2 {
		if len(rest) < 5 {
			return cutShort
		}
		width := bits.LeadingZeros8(rest[4]) + 1 // of the size, after an id of four bytes
		if width > 8 {
			return "a size in its header is not valid"
		}
		var size uint64
		for _, b := range []byte(clip(rest, 4, width)) {
			size = size<<8 | uint64(b)
		}
		unknown := uint64(1)<<(7*width) - 1
		if size &= unknown; size == unknown {
			break
		} else if uint64(4+width)+size > uint64(len(rest)) {
			return cutShort
		}
		rest = rest[4+width+int(size):]
	}
	if !strings.Contains(data, cluster) {
		return cutShort
	}
	return ""
}

// clip returns up to n bytes from start on.
func clip(data string, start, n int) string {
	return data[min(start, len(data)):min(start+n, len(data))]
}

// bigEndian limits its result, so that no sum overflows.
func bigEndian(data string) (n int) {
	for i := range len(data) {
		n = min(n<<8|int(data[i]), 1<<48)
	}
	return n
}

func littleEndian(data string) int {
	reversed := []byte(data)
	slices.Reverse(reversed)
	return bigEndian(string(reversed))
}
