package picture

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"image"
	"image/png"
	"io"
	"strings"
)

// decodePNG also reads what Pillow does: a file whose rows are whole, whatever is wrong after them or with their chunks' checksums.
func decodePNG(data string) (image.Image, error) {
	if decoded, err := png.Decode(strings.NewReader(data)); err == nil {
		return decoded, nil
	}
	var rows bytes.Buffer
	w, _ := zlib.NewWriterLevel(&rows, zlib.NoCompression) // the level is valid
	if err := errors.Join(inflatePNG(data, w), w.Close()); err != nil {
		return nil, err
	}
	header, _, _ := splitPNG(data) // it has just been split
	decoded, err := png.Decode(io.MultiReader(strings.NewReader(header), pngChunk("IDAT", rows.Bytes()), pngChunk("IEND", nil)))
	if err != nil {
		return nil, rareError(err.Error())
	}
	return decoded, nil
}

func pngChunk(kind string, body []byte) io.Reader {
	chunk := append(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), kind...), body...)
	return bytes.NewReader(binary.BigEndian.AppendUint32(chunk, crc32.ChecksumIEEE(chunk[4:])))
}

// splitPNG returns all that comes before the rows, and the compressed rows.
func splitPNG(data string) (header string, compressed io.Reader, _ error) {
	var pieces []io.Reader
	for at := 8; at+8 <= len(data); {
		length, hasRows := bigEndian(data[at:at+4]), data[at+4:at+8] == "IDAT"
		if !hasRows && (pieces != nil || at+12+length > len(data)) {
			break
		}
		if hasRows {
			if pieces = append(pieces, strings.NewReader(clip(data, at+8, length))); header == "" {
				header = data[:at]
			}
		} else if int(crc32.ChecksumIEEE([]byte(data[at+4:at+8+length]))) != bigEndian(clip(data, at+8+length, 4)) {
			return "", nil, errors.New("a chunk does not match its checksum")
		}
		at += 12 + length
	}
	if pieces == nil {
		return "", nil, io.ErrUnexpectedEOF
	}
	return header, io.MultiReader(pieces...), nil
}

// inflatePNG checks the rows of an image whose header is valid. It writes them, still filtered, unless to is nil.
func inflatePNG(data string, to io.Writer) error {
	const lastFilter = 4
	_, compressed, err := splitPNG(data)
	if err != nil {
		return err
	}
	r, err := zlib.NewReader(compressed)
	if err != nil {
		return err
	}
	fields := data[strings.Index(data, "IHDR")+4:]
	width, height, bits := bigEndian(fields[:4]), bigEndian(fields[4:8]), int(fields[8])*[...]int{0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[fields[9]]
	passes := [][4]int{{0, 0, 1, 1}} // the first column and row, and their steps
	if isInterlaced := fields[12] != 0; isInterlaced {
		passes = [][4]int{{0, 0, 8, 8}, {4, 0, 8, 8}, {0, 4, 4, 8}, {2, 0, 4, 4}, {0, 2, 2, 4}, {1, 0, 2, 2}, {0, 1, 1, 2}}
	}
	for _, pass := range passes {
		row := make([]byte, 1+((width-pass[0]+pass[2]-1)/pass[2]*bits+7)/8)
		for y := pass[1]; y < height && len(row) > 1; y += pass[3] {
			if _, err := io.ReadFull(r, row); err != nil {
				return err
			} else if row[0] > lastFilter {
				return errors.New("a row has an unknown filter")
			} else if to != nil {
				_, _ = to.Write(row) // it writes to memory
			}
		}
	}
	if _, err := r.Read(make([]byte, 1)); err != nil && !isCutShort(err) { // the checksum of the rows themselves
		return err
	}
	return nil
}
