package vector

import (
	"encoding/binary"
	"sync"
	"unsafe"
)

// Word is the type of a value that is moved with one instruction.
type Word interface {
	uint8 | uint16 | uint32 | uint64 | int32
}

// Words views bytes as words, which need no alignment on amd64 and arm64.
func Words[W Word](b []byte) []W {
	return unsafe.Slice((*W)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/int(unsafe.Sizeof(W(0))))
}

// IsWord reports whether a Word has this many bytes.
func IsWord(width int) bool { return width == 1 || width == 2 || width == 4 || width == 8 }

// BoolBytes views bools as bytes, so that eight can be handled at once. Store only 0 and 1.
func BoolBytes(b []bool) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(b))), len(b))
}

// PackBits fills dst with one bit for each of the bytes, which are 0 or 1, lowest bit first.
func PackBits(dst, bytes []byte) {
	const toTopByte = 0x0102040810204080 // multiplying moves bit 8i to bit 56+i
	for ; len(bytes) >= 8; dst, bytes = dst[1:], bytes[8:] {
		dst[0] = byte(binary.LittleEndian.Uint64(bytes) * toTopByte >> 56)
	}
	clear(dst)
	for i, bit := range bytes {
		dst[0] |= bit << i
	}
}

// SetSlots gives a Fixed vector, whose Len, Nulls and Valid are set, a function that loads all its slots.
func (v *Vector) SetSlots(load func(dst []byte, from int)) {
	if v.LoadAt, v.LoadSlots = load, nil; v.Nulls == 0 {
		return
	}
	width, valid := v.Width, v.Valid
	present := sync.OnceValue(func() []byte {
		values, end := make([]byte, len(valid)*width), 0
		load(values, 0)
		for slot, isValid := range valid {
			if isValid {
				end += copy(values[end:end+width], values[slot*width:])
			}
		}
		return values
	})
	v.LoadAt, v.LoadSlots = func(dst []byte, from int) { copy(dst, present()[from:]) }, load
}

// Slots returns a function that loads all the slots of a Fixed vector, or nil if it has nulls and no LoadSlots.
func (v *Vector) Slots() func(dst []byte, from int) {
	if v.Nulls == 0 {
		return v.LoadAt
	}
	return v.LoadSlots
}
