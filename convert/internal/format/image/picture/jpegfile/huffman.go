package jpegfile

import (
	"image"
	"image/jpeg"
	"slices"
	"strings"
	"sync"
)

const maxCodeBits = 16

// huffman is a table of codes, as in annex C.
type huffman struct {
	symbols string
	limit   [maxCodeBits]uint32 // for each length, one more than its last code
	offset  [maxCodeBits]int    // for each length, what turns a code into an index of symbols
}

// standardTables returns the tables of annex K, which frames of Motion JPEG leave out. The library's encoder writes them.
var standardTables = sync.OnceValue(func() [2][4]*huffman {
	var sample strings.Builder
	var f file
	_ = jpeg.Encode(&sample, image.NewRGBA(image.Rect(0, 0, 1, 1)), nil) // neither call can fail
	_ = f.readSegments(sample.String()[2:], true)
	return f.huffman
})

func (f *file) huffmanTable(class int, slot byte) *huffman {
	if slot > 3 {
		return nil
	}
	return f.huffman[class][slot]
}

// readHuffmanTables follows B.2.4.2.
func (f *file) readHuffmanTables(body string) error {
	for len(body) > maxCodeBits {
		class, slot, counts := body[0]>>4, body[0]&15, body[1:1+maxCodeBits]
		h, code, total, isValid := &huffman{}, 0, 0, true
		for i, n := range []byte(counts) {
			h.offset[i], h.limit[i] = total-code, uint32(code+int(n))
			isValid = isValid && h.limit[i] < 2<<i
			code, total = 2*(code+int(n)), total+int(n)
		}
		if body = body[1+maxCodeBits:]; class > 1 || slot > 3 || total > min(len(body), 256) {
			return badSegment("Huffman table")
		}
		h.symbols, body = body[:total], body[total:]
		if !isValid || (class == 0 && slices.ContainsFunc([]byte(h.symbols), func(size byte) bool { return size > 15 })) {
			h = nil // an error only if a scan uses it
		}
		f.huffman[class][slot] = h
	}
	if body != "" {
		return badSegment("Huffman table")
	}
	return nil
}

// bitReader reads the data between two markers. Past the end it gives zeros.
type bitReader struct {
	data    string
	buffer  uint64 // the next bit is the highest
	count   int    // of the bits in buffer; negative once the end was passed
	corrupt bool
}

// peek returns the next 16 bits.
func (r *bitReader) peek() uint32 {
	for r.count < maxCodeBits && r.data != "" {
		b := r.data[0]
		if r.data = r.data[1:]; b == 0xff { // a zero follows, perhaps after padding
			_, r.data, _ = strings.Cut(r.data, "\x00")
		}
		r.buffer, r.count = r.buffer|uint64(b)<<(56-r.count), r.count+8
	}
	return uint32(r.buffer >> (64 - maxCodeBits))
}

func (r *bitReader) skip(n int) { r.buffer, r.count = r.buffer<<n, r.count-n }

func (r *bitReader) bits(n int) int {
	value := r.peek() >> (maxCodeBits - n)
	r.skip(n)
	return int(value)
}

// signed reads a coefficient of n bits, as in F.2.2.1.
func (r *bitReader) signed(n int) int {
	value := r.bits(n)
	if 2*value < 1<<n {
		value -= 1<<n - 1
	}
	return value
}

func (r *bitReader) symbol(h *huffman) int {
	next := r.peek()
	for i, limit := range &h.limit {
		if code := next >> (maxCodeBits - 1 - i); code < limit {
			r.skip(i + 1)
			return int(h.symbols[h.offset[i]+int(code)])
		}
	}
	r.skip(maxCodeBits)
	r.corrupt = true
	return 0
}
