package picture

import (
	"encoding/binary"
	"image"
	"image/draw"
	"io"
	"strings"

	"golang.org/x/image/webp"
)

// isWebPCutShort reports whether the file is shorter than it says. Pillow refuses that even if the pixels are whole.
func isWebPCutShort(data string) bool { return 8+littleEndian(data[4:8]) > len(data) }

// webpChunk returns the first of the chunks that is of one of the kinds, with its header, or "".
func webpChunk(chunks string, kinds ...string) string {
	for len(chunks) >= 8 {
		length := littleEndian(chunks[4:8])
		chunk := clip(chunks, 0, 8+length+length%2)
		if startsWithAny(chunk, kinds...) {
			return chunk
		}
		chunks = chunks[len(chunk):]
	}
	return ""
}

// decodeWebP gives the first frame of an animation in its place on a black canvas, as Pillow does.
func decodeWebP(data string) (image.Image, error) {
	const frameHeader = 8 + 16
	decoded, err := webp.Decode(strings.NewReader(data))
	if err == nil {
		return decoded, nil
	} else if isWebPCutShort(data) {
		return nil, io.ErrUnexpectedEOF
	}
	// The library refuses animations, and some mixes of flags and chunks. So give it only the pixels.
	chunks, at := data[12:], image.Point{}
	if frame := webpChunk(chunks, "ANMF"); len(frame) > frameHeader {
		chunks, at = frame[frameHeader:], image.Pt(2*littleEndian(frame[8:11]), 2*littleEndian(frame[11:14]))
	}
	pixels := "WEBP" + webpChunk(chunks, "VP8 ", "VP8L")
	if decoded, err = webp.Decode(strings.NewReader("RIFF" + string(binary.LittleEndian.AppendUint32(nil, uint32(len(pixels)))) + pixels)); err != nil {
		return nil, err
	}
	config, err := webp.DecodeConfig(strings.NewReader(data))
	canvas := image.NewRGBA(image.Rect(0, 0, config.Width, config.Height))
	draw.Draw(canvas, canvas.Rect, image.Black, image.Point{}, draw.Src)
	draw.Draw(canvas, decoded.Bounds().Add(at), opaque(decoded, true), image.Point{}, draw.Src)
	if isLossy(decoded, "webp") {
		return lossy{canvas}, err
	}
	return canvas, err
}
