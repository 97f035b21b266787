package jpegfile

import (
	"errors"
	"fmt"
	"image"
	"io"
	"slices"
	"strings"
)

// The markers, from table B.1.
const (
	baselineFrame, extendedFrame, progressiveFrame, losslessFrame = 0xc0, 0xc1, 0xc2, 0xc3
	arithmeticFrame, arithmeticProgressiveFrame                   = 0xc9, 0xca
	huffmanTables, arithmeticTables, quantizationTables           = 0xc4, 0xcc, 0xdb
	firstRestart, lastRestart, restartInterval                    = 0xd0, 0xd7, 0xdd
	startOfImage, endOfImage, startOfScan, numberOfLines          = 0xd8, 0xd9, 0xda, 0xdc
	firstApplication, adobe, lastApplication, comment             = 0xe0, 0xee, 0xef, 0xfe
	temporary                                                     = 0x01
)

const (
	blockSize = 64
	maxScans  = 1000 // each may visit every block, however short it is
)

// file is the segments of a file, with its scans still compressed.
type file struct {
	size, mcu  image.Point // mcu is the largest sampling factors
	components []*component
	scans      []scan

	isProgressive, isHuffman bool
	isJFIF, hasAdobe, hasEnd bool
	adobeTransform           byte

	// These apply to the next scan.
	huffman      [2][4]*huffman // DC and AC
	quantization [4]*[blockSize]int64
	restart      int
}

type component struct {
	id, table    byte
	sampling     image.Point
	size         image.Point // in samples
	quantization *[blockSize]int64

	blocks   [][blockSize]int16 // coefficients in zigzag order
	stride   int                // in blocks
	finished uint64             // a bit for each coefficient that has all its bits
}

func parse(data string, headerOnly bool) (*file, error) {
	f := &file{huffman: standardTables()}
	if !strings.HasPrefix(data, "\xff\xd8") {
		return f, errors.New("it has no start marker")
	}
	return f, f.readSegments(data[2:], headerOnly)
}

func (f *file) readSegments(data string, headerOnly bool) error {
	for {
		if data = data[nextMarker(data):]; len(data) < 2 || data[1] == endOfImage {
			if f.hasEnd = len(data) >= 2; len(f.scans) == 0 {
				return io.ErrUnexpectedEOF
			}
			return nil
		}
		marker := data[1]
		if data = data[2:]; marker == temporary || isRestart(marker) {
			continue
		} else if !hasSegment(marker) {
			return fmt.Errorf("it has the unexpected marker %#x", marker)
		}
		if len(data) < 2 || number(data) > len(data) {
			data = ""
			continue
		}
		length := max(number(data), 2)
		if err := f.readSegment(marker, data[2:length]); err != nil {
			return err
		}
		if data = data[length:]; marker == startOfScan {
			if headerOnly {
				return nil
			}
			s := &f.scans[len(f.scans)-1]
			end := s.end(data)
			s.compressed, s.isLast, data = data[:end], len(data)-end < 2, data[end:]
		}
	}
}

// nextMarker returns where the next marker starts, after any junk and padding, or else the length of data.
func nextMarker(data string) int {
	for at := 0; ; at++ {
		skipped := strings.IndexByte(data[at:], 0xff)
		if at += skipped; skipped < 0 || at+1 == len(data) {
			return len(data)
		} else if data[at+1] != 0 && data[at+1] != 0xff {
			return at
		}
	}
}

func isRestart(marker byte) bool { return marker >= firstRestart && marker <= lastRestart }

func hasSegment(marker byte) bool {
	return (marker >= baselineFrame && marker <= huffmanTables) || (marker >= startOfScan && marker <= restartInterval) ||
		(marker >= firstApplication && marker <= lastApplication) ||
		slices.Contains([]byte{arithmeticFrame, arithmeticProgressiveFrame, arithmeticTables, comment}, marker)
}

func number(data string) int { return int(data[0])<<8 | int(data[1]) }

func badSegment(name string) error { return fmt.Errorf("its %s is not valid", name) }

func (f *file) readSegment(marker byte, body string) error {
	switch marker {
	case baselineFrame, extendedFrame, progressiveFrame, losslessFrame, arithmeticFrame, arithmeticProgressiveFrame:
		f.isProgressive, f.isHuffman = marker&3 == 2, marker < losslessFrame
		return f.readFrame(body)
	case huffmanTables:
		return f.readHuffmanTables(body)
	case quantizationTables:
		return f.readQuantizationTables(body)
	case startOfScan:
		return f.readScanHeader(body)
	case restartInterval:
		if len(body) != 2 {
			return badSegment("restart interval")
		}
		f.restart = number(body)
	case firstApplication:
		f.isJFIF = f.isJFIF || strings.HasPrefix(body, "JFIF\x00")
	case adobe:
		if len(body) >= 12 && strings.HasPrefix(body, "Adobe") {
			f.hasAdobe, f.adobeTransform = true, body[11]
		}
	}
	return nil
}

// readFrame follows B.2.2.
func (f *file) readFrame(body string) error {
	bad := badSegment("frame header")
	if f.components != nil || len(body) < 6 || len(body) != 6+3*int(body[5]) {
		return bad
	} else if depth, n := body[0], body[5]; depth != 8 || (n != 1 && n != 3 && n != 4) {
		return fmt.Errorf("it has %d components of %d bits", n, depth)
	}
	f.size = image.Pt(number(body[3:]), number(body[1:]))
	for rest := body[6:]; rest != ""; rest = rest[3:] {
		c := &component{id: rest[0], sampling: image.Pt(int(rest[1]>>4), int(rest[1]&15)), table: rest[2]}
		if !c.sampling.In(image.Rect(1, 1, 5, 5)) {
			return bad
		}
		f.components, f.mcu = append(f.components, c), image.Pt(max(f.mcu.X, c.sampling.X), max(f.mcu.Y, c.sampling.Y))
	}
	for _, c := range f.components {
		if f.mcu.X%c.sampling.X != 0 || f.mcu.Y%c.sampling.Y != 0 || f.size.X == 0 || f.size.Y == 0 {
			return bad
		}
		c.size = image.Pt(divideUp(f.size.X*c.sampling.X, f.mcu.X), divideUp(f.size.Y*c.sampling.Y, f.mcu.Y))
	}
	return nil
}

func divideUp(a, b int) int { return (a + b - 1) / b }

// readQuantizationTables follows B.2.4.1.
func (f *file) readQuantizationTables(body string) error {
	for body != "" {
		width, slot := 1+int(min(body[0]>>4, 1)), body[0]&15
		if slot > 3 || len(body) <= width*blockSize {
			return badSegment("quantization table")
		}
		table := new([blockSize]int64)
		for i := range table {
			if table[i] = int64(body[1+i]); width == 2 {
				table[i] = int64(number(body[1+2*i:]))
			}
		}
		f.quantization[slot], body = table, body[1+width*blockSize:]
	}
	return nil
}

// readScanHeader follows B.2.3. It notes the tables, since later segments may replace them.
func (f *file) readScanHeader(body string) error {
	const maxBlocksInMCU = 10
	bad := badSegment("scan header")
	if len(body) < 6 || len(body) != 4+2*int(body[0]) || len(f.scans) == maxScans {
		return bad
	}
	s, band := scan{restart: f.restart, last: blockSize - 1}, body[len(body)-3:]
	if f.isProgressive {
		s.first, s.last, s.refines, s.shift = int(band[0]), int(band[1]), band[2]>>4 != 0, band[2]&15
		isAC := s.first > 0
		if s.first > s.last || s.last >= blockSize || (!isAC && s.last > 0) || (isAC && body[0] > 1) || s.shift > 13 || (s.refines && band[2]>>4 != s.shift+1) {
			return bad
		}
	}
	blocks, unused := 0, slices.Clone(f.components) // some writers give all components one id
	for rest := body[1 : len(body)-3]; rest != ""; rest = rest[2:] {
		i := slices.IndexFunc(unused, func(c *component) bool { return c.id == rest[0] })
		if i < 0 {
			return bad
		}
		p := scanPart{component: unused[i], dc: f.huffmanTable(0, rest[1]>>4), ac: f.huffmanTable(1, rest[1]&15)}
		if p.quantization == nil && p.table < 4 {
			p.quantization = f.quantization[p.table]
		}
		if f.isHuffman && (p.quantization == nil || (p.dc == nil && s.first == 0 && !s.refines) || (p.ac == nil && s.last > 0)) {
			return errors.New("a table that it needs is missing or not valid")
		}
		s.parts, unused, blocks = append(s.parts, p), slices.Delete(unused, i, i+1), blocks+p.sampling.X*p.sampling.Y
	}
	if len(s.parts) > 1 && blocks > maxBlocksInMCU {
		return bad
	}
	f.scans = append(f.scans, s)
	return nil
}
