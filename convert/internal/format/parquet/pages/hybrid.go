package pages

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
)

var le = binary.LittleEndian

var errShortPage = errors.New("a page holds fewer values than it says")

// hybrid reads levels or dictionary indexes, in Parquet's mix of run-length encoding and bit packing.
type hybrid struct {
	data  []byte // from the current run to the end
	width uint   // bits in a value, at most 32
	end   int    // of the current run, in data

	left      int // values in that run
	isPacked  bool
	truncated bool   // the run lacks more than its padding
	value     uint32 // if it is not packed
	bit       uint   // of the next value, if it is
}

// nextRun moves on to a run that has values left.
func (h *hybrid) nextRun() error {
	for h.left == 0 {
		head, n := binary.Uvarint(h.data[h.end:])
		if n <= 0 || head > math.MaxUint32 {
			return errShortPage
		}
		h.data = h.data[h.end+n:]
		count, width := int(head>>1), int(h.width)
		if h.isPacked = head&1 == 1; h.isPacked {
			h.left, h.end, h.bit = 8*count, count*width, 0
			if h.end > len(h.data) { // some writers leave out the padding of the last eight
				h.left, h.end, h.truncated = 8*len(h.data)/width, len(h.data), h.end-len(h.data) >= width
			}
		} else if h.end = (width + 7) / 8; h.end <= len(h.data) {
			h.left, h.value = count, uint32(wordAt(h.data[:h.end], 0))
		} else {
			h.end = 0
			return errShortPage
		}
	}
	return nil
}

// hasExcess reports whether a page has more levels than it needs, given the unused ones of the last run.
// Writers pad only packed runs, DuckDB to 256 values.
func (h *hybrid) hasExcess(unused int) bool {
	return h.width > 0 && ((unused > 0 && !h.isPacked) || h.truncated || len(bytes.TrimLeft(h.data[h.end:], "\x00")) > 0)
}

// wordAt returns at least 57 bits from the given bit on, padded with zeros.
func wordAt(data []byte, bit uint) uint64 {
	if data = data[bit/8:]; len(data) >= 8 {
		return le.Uint64(data) >> (bit % 8)
	}
	var padded [8]byte
	copy(padded[:], data)
	return le.Uint64(padded[:]) >> (bit % 8)
}

// run consumes the next value, and some or all of the equal ones that follow it.
func (h *hybrid) run() (value, n int, _ error) {
	if h.left == 0 {
		if err := h.nextRun(); err != nil {
			return 0, 0, err
		}
	}
	if !h.isPacked {
		n, h.left = h.left, 0
		return int(h.value), n, nil
	}
	word, mask := wordAt(h.data, h.bit), uint64(1)<<h.width-1
	first, used := word&mask, h.width
	for n = 1; n < h.left && used+h.width <= 57 && word>>used&mask == first; n++ {
		used += h.width
	}
	h.left, h.bit = h.left-n, h.bit+used
	return int(first), n, nil
}

// read fills dst with the next values.
func (h *hybrid) read(dst []uint32) error {
	for len(dst) > 0 {
		if err := h.nextRun(); err != nil {
			return err
		}
		n := min(h.left, len(dst))
		if h.isPacked {
			unpack(dst[:n], h.data, h.bit, h.width)
			h.bit += uint(n) * h.width
		} else {
			for i := range dst[:n] {
				dst[i] = h.value
			}
		}
		h.left, dst = h.left-n, dst[n:]
	}
	return nil
}

// unpack reads three values at a time if they fit in a word, as the indexes of a 1 MiB dictionary do.
func unpack(dst []uint32, data []byte, bit, width uint) {
	mask := uint32(1)<<width - 1
	if width <= 19 {
		for ; len(dst) >= 3 && bit/8+8 <= uint(len(data)); dst, bit = dst[3:], bit+3*width {
			word := le.Uint64(data[bit/8:bit/8+8]) >> (bit % 8)
			dst[0], dst[1], dst[2] = uint32(word)&mask, uint32(word>>width)&mask, uint32(word>>(2*width))&mask
		}
	}
	for i := range dst {
		dst[i] = uint32(wordAt(data, bit+uint(i)*width)) & mask
	}
}
