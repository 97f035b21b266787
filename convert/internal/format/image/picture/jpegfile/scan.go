package jpegfile

import (
	"image"
	"io"
)

// scan holds some bits of some coefficients of some components. In a sequential file it has all bits and coefficients.
type scan struct {
	parts       []scanPart
	first, last int  // the coefficients
	shift       byte // the lowest bit
	refines     bool // earlier scans had the higher bits
	restart     int  // the MCUs between two restart markers, or 0
	compressed  string
	isLast      bool // the file ends within it
}

type scanPart struct {
	*component
	dc, ac *huffman
}

// end returns the length of the scan's data. Where there are restart markers, libjpeg passes over markers that mean nothing.
func (s *scan) end(data string) int {
	for at := 0; ; at += 2 {
		if at += nextMarker(data[at:]); at == len(data) || s.restart == 0 || (!isRestart(data[at+1]) && data[at+1] >= baselineFrame) {
			return at
		}
	}
}

func (f *file) readScans() error {
	if !f.isHuffman {
		return ErrCoding
	}
	mcus := image.Pt(divideUp(f.size.X, 8*f.mcu.X), divideUp(f.size.Y, 8*f.mcu.Y))
	for _, c := range f.components {
		c.stride = mcus.X * c.sampling.X
		c.blocks = make([][blockSize]int16, c.stride*mcus.Y*c.sampling.Y)
	}
	for i := range f.scans {
		if err := f.scans[i].read(mcus); err != nil {
			return err
		}
	}
	for _, c := range f.components {
		if c.quantization == nil { // it is in no scan
			return io.ErrUnexpectedEOF
		}
	}
	return nil
}

// read adds the scan's bits to the blocks. With one component, an MCU is one block, whatever the sampling (A.2).
func (s *scan) read(mcus image.Point) error {
	if c := s.parts[0]; len(s.parts) == 1 {
		mcus = image.Pt(divideUp(c.size.X, 8), divideUp(c.size.Y, 8))
	}
	var r interval
	rest := s.compressed
	for n := range mcus.X * mcus.Y {
		if n == 0 || (s.restart > 0 && n%s.restart == 0) {
			if n > 0 {
				if rest == "" || int(rest[1]) != firstRestart+(n/s.restart-1)%8 {
					return s.failure(rest)
				}
				rest = rest[2:]
			}
			end := nextMarker(rest)
			r, rest = interval{scan: s, bitReader: bitReader{data: rest[:end]}}, rest[end:]
		}
		if r.readMCU(n%mcus.X, n/mcus.X); r.count < 0 {
			return s.failure(rest)
		} else if r.corrupt {
			return errCorrupt
		}
	}
	for _, p := range s.parts {
		if s.shift == 0 {
			p.finished |= 2<<s.last - 1<<s.first
		}
	}
	return nil
}

// failure returns the error for data that ends too soon. rest is what follows it in the scan.
func (s *scan) failure(rest string) error {
	if s.isLast && rest == "" {
		return io.ErrUnexpectedEOF
	}
	return errCorrupt
}

// interval reads the MCUs between two restart markers.
type interval struct {
	*scan
	bitReader
	previous [4]int // the last DC of each part
	empty    int    // how many more blocks have no new coefficient
}

func (r *interval) readMCU(x, y int) {
	for i, p := range r.parts {
		size := p.sampling
		if len(r.parts) == 1 {
			size = image.Pt(1, 1)
		}
		for n := range size.X * size.Y {
			block := &p.blocks[(y*size.Y+n/size.X)*p.stride+x*size.X+n%size.X]
			switch {
			case r.refines && r.first == 0:
				block[0] |= int16(r.bits(1) << r.shift)
			case r.refines:
				r.refineAC(block, p.ac)
			default:
				if r.first == 0 {
					r.previous[i] += r.signed(r.symbol(p.dc))
					block[0] = int16(r.previous[i] << r.shift)
				}
				r.readAC(block, p.ac)
			}
		}
	}
}

const longestRun = 15 // with a size of 0, it stands for 16 zeros

// readAC follows F.2.2.2 and G.1.2.2.
func (r *interval) readAC(block *[blockSize]int16, h *huffman) {
	for k := max(r.first, 1); k <= r.last && r.empty == 0; k++ {
		symbol := r.symbol(h)
		zeros, size := symbol>>4, symbol&15
		switch k += zeros; {
		case size == 0 && zeros < longestRun:
			if r.empty = 1; r.first > 0 {
				r.empty = 1<<zeros + r.bits(zeros)
			}
		case size == 0:
		case k > r.last:
			r.corrupt = true
		default:
			block[k] = int16(r.signed(size) << r.shift)
		}
	}
	r.empty = max(r.empty-1, 0)
}

// refineAC follows G.1.2.3. Each coefficient that is not zero gets one more bit, and runs count only the others.
func (r *interval) refineAC(block *[blockSize]int16, h *huffman) {
	one := int16(1) << r.shift
	for k := r.first; k <= r.last; k++ {
		zeros, value := blockSize, int16(0) // as for a block that has no new coefficient
		if r.empty == 0 {
			switch symbol := r.symbol(h); {
			case symbol&15 != 0:
				zeros, value = symbol>>4, one*int16(2*r.bits(1)-1)
			case symbol>>4 == longestRun:
				zeros = longestRun
			default:
				r.empty = 1<<(symbol>>4) + r.bits(symbol>>4)
			}
		}
		for ; k <= r.last && (block[k] != 0 || zeros > 0); k++ {
			if block[k] == 0 {
				zeros--
			} else if r.bits(1) == 1 {
				block[k] += one * min(max(block[k], -1), 1)
			}
		}
		if k <= r.last {
			block[k] = value
		} else if value != 0 {
			r.corrupt = true
		}
	}
	r.empty = max(r.empty-1, 0)
}
