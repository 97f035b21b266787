package media

import (
	"math/bits"
	"strings"
)

// afterID3 returns what follows the tags at the start of a file.
func afterID3(data string) string {
	const header = 10
	for len(data) >= header && strings.HasPrefix(data, "ID3") {
		size := 0
		for _, b := range []byte(data[6:header]) {
			size = size<<7 | int(b&0x7f)
		}
		data = clip(data, header+size, len(data))
	}
	return data
}

// mpegFrameBytes returns the length of the frame of MP2, MP3 or AAC that data starts with, or 0.
func mpegFrameBytes(data string) int {
	const mpeg1, reserved, mpeg25, layer2, layer3 = 3, 1, 0, 2, 1
	if len(data) < 6 || data[0] != 0xff || data[1] < 0xe0 {
		return 0
	} else if isAAC := data[1]&0xf6 == 0xf0; isAAC {
		return bigEndian(data[3:6]) >> 5 & 0x1fff
	}
	version, layer, index, rate := data[1]>>3&3, data[1]>>1&3, data[2]>>4, [4]int{44100, 48000, 32000}[data[2]>>2&3]
	kilobits, samples := [16]int{0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160}, 1152
	switch {
	case version == reserved || rate == 0 || (layer != layer2 && layer != layer3) || kilobits[index] == 0:
		return 0
	case version == mpeg1 && layer == layer3:
		kilobits = [16]int{0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320}
	case version == mpeg1:
		kilobits = [16]int{0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384}
	default:
		if rate /= 2; version == mpeg25 {
			rate /= 2
		}
		if layer == layer3 {
			samples /= 2
		}
	}
	return samples/8*kilobits[index]*1000/rate + int(data[2]>>1&1)
}

// startsWithMPEGFrames asks for three frames in a row, since other data often looks like one.
func startsWithMPEGFrames(data string) bool {
	for n := range 3 {
		size := mpegFrameBytes(data)
		if size < 8 {
			return n > 0 && data == ""
		} else if size > len(data) {
			return n > 1
		}
		data = data[size:]
	}
	return true
}

// hasMPEGFrames looks further on too, since decoders pass over junk before the first frame.
func hasMPEGFrames(data string) bool {
	for at := range min(len(data), 64<<10) {
		if data[at] == 0xff && startsWithMPEGFrames(data[at:]) {
			return true
		}
	}
	return false
}

// mp3Problem can tell that a file is cut only if it states its length, as most encoders do in the first frame.
func mp3Problem(data string) string {
	const hasFrames, hasBytes, slack = 1, 2, 512 // editors that change tags leave the length a little off
	sound := afterID3(data)
	if !hasMPEGFrames(strings.TrimLeft(sound, "\x00")) && containerOf(strings.TrimPrefix(sound, "ID3")) == nil && !isRareSound(sound) {
		return "it has no frames of sound"
	}
	first := clip(sound, 0, min(mpegFrameBytes(sound), 64))
	at := max(strings.Index(first, "Xing"), strings.Index(first, "Info"))
	if at >= 0 && bigEndian(clip(sound, at+4, 4))&(hasFrames|hasBytes) == hasFrames|hasBytes {
		if stated := bigEndian(clip(sound, at+12, 4)); stated > len(data)+slack {
			return cutShort
		}
	}
	return ""
}

// flacProblem looks for the frame that holds the last sample, and checks that it is whole.
func flacProblem(data string) string {
	const isLastBlock, streamInfo = 0x80, 4 + 4
	data = afterID3(data)
	at := 4
	for isLast := false; !isLast; at += 4 + bigEndian(clip(data, at+1, 3)) {
		if at+4 > len(data) {
			return cutShort
		}
		isLast = data[at]&isLastBlock != 0
	}
	blockSize, total := bigEndian(clip(data, streamInfo+2, 2)), bigEndian(clip(data, streamInfo+13, 5))&(1<<36-1)
	if at > len(data) {
		return cutShort
	} else if total == 0 { // not known
		return ""
	}
	for end := len(data) - 2; end >= at; end-- {
		if first, found := flacFrameStart(data[end:], blockSize); found && first < total && first+blockSize >= total && hasFLACChecksum(data[end:]) {
			return ""
		}
	}
	return cutShort
}

// flacFrameStart returns the number of the first sample, if data starts like a frame.
func flacFrameStart(data string, blockSize int) (sample int, _ bool) {
	if len(data) < 8 || data[0] != 0xff || data[1]&0xfe != 0xf8 {
		return 0, false
	}
	ones := bits.LeadingZeros8(^data[4]) // the number is coded as in UTF-8
	sample = int(data[4]) & (0x7f >> ones)
	for _, b := range []byte(clip(data, 5, max(ones-1, 0))) {
		sample = sample<<6 | int(b&0x3f)
	}
	if countsFrames := data[1]&1 == 0; countsFrames {
		sample *= blockSize
	}
	return sample, true
}

// hasFLACChecksum reports whether a frame ends with its CRC-16, at the end of the file or before tags or padding.
func hasFLACChecksum(data string) bool {
	const polynomial, maxFrameBytes = 0x8005, 2 << 20
	var crc uint16
	for i := range min(len(data), maxFrameBytes) {
		crc ^= uint16(data[i]) << 8
		for range 8 {
			crc = crc<<1 ^ polynomial*(crc>>15)
		}
		if crc == 0 && i >= 8 {
			return true
		}
	}
	return false
}
