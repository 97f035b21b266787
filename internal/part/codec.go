package part

import (
	"math"
	"slices"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/schema"
)

// Codec translates a leaf's values between their form in a vector and in a page.
type Codec struct {
	width      int // of a value in a vector; for strings a value is one byte
	conversion conversion
}

type conversion uint8

const (
	verbatim conversion = iota
	packBits
	signExtend // to Parquet's smallest integer, of four bytes
	zeroExtend
	reverseBytes    // Parquet's decimals are big-endian
	secondsToMillis // Parquet has no unit of seconds
)

// Width returns the bytes that Decode writes for each value.
func (c Codec) Width() int { return c.width }

// Verbatim reports whether values have the same bytes in a page as in a vector.
func (c Codec) Verbatim() bool { return c.conversion == verbatim }

// encode appends values to dst, as a page holds them. The codec must not be verbatim.
func (c Codec) encode(dst, values []byte) []byte {
	for i := range len(values) / c.width {
		value := values[i*c.width:][:c.width]
		switch c.conversion {
		case packBits:
			if i%8 == 0 {
				dst = append(dst, 0)
			}
			dst[len(dst)-1] |= value[0] << (i % 8)
		case signExtend:
			dst = le.AppendUint32(dst, uint32(signed(value)))
		case zeroExtend:
			dst = le.AppendUint32(dst, uint32(signed(value))&(1<<(8*c.width)-1))
		case reverseBytes:
			dst = append(dst, value...)
			slices.Reverse(dst[len(dst)-c.width:])
		case secondsToMillis:
			dst = le.AppendUint64(dst, uint64(signed(value)*1000))[:len(dst)+c.width]
		}
	}
	return dst
}

// Decode fills dst with a page's values, beginning with the value at index start.
func (c Codec) Decode(dst, page []byte, start int) {
	w := c.width
	if c.conversion == verbatim {
		copy(dst, page[start*w:][:len(dst)])
		return
	}
	for i := start; len(dst) > 0; i, dst = i+1, dst[w:] {
		switch c.conversion {
		case packBits:
			dst[0] = page[i/8] >> (i % 8) & 1
		case signExtend, zeroExtend:
			copy(dst[:w], page[4*i:])
		case reverseBytes:
			copy(dst[:w], page[i*w:])
			slices.Reverse(dst[:w])
		case secondsToMillis:
			var seconds [8]byte
			le.PutUint64(seconds[:], uint64(signed(page[i*w:][:w])/1000))
			copy(dst[:w], seconds[:])
		}
	}
}

// signed reads a little-endian integer of any width up to 8.
func signed(value []byte) int64 {
	n := int64(int8(value[len(value)-1]))
	for i := len(value) - 2; i >= 0; i-- {
		n = n<<8 | int64(value[i])
	}
	return n
}

// checkRange refuses a value that encode would overflow.
func checkRange(f *schema.Field, v *vector.Vector) error {
	if f.Fields != nil {
		return nil
	}
	c := leafTypeOf(f.DType).codec
	if c.conversion != secondsToMillis {
		return nil
	}
	limit, elements := int64(math.MaxInt64>>(64-8*c.width))/1000, v.Elements(len(f.Shape))
	for i := range elements.Present() {
		if seconds := signed(elements.Values[i*c.width:][:c.width]); seconds > limit || seconds < -limit {
			return v.Errorf(len(f.Shape), elements.Slot(i), "%d seconds overflow Parquet's milliseconds; cast the column to integers", seconds)
		}
	}
	return nil
}
