package transform

import (
	"encoding/binary"
	"testing"
)

func TestPositionsGoOnPastTheirTable(t *testing.T) {
	size := len(firstPositions()) / 4
	for _, first := range []int{0, 7, size - 3, size, size + 5} {
		dst := make([]byte, 4*(size+9))
		loadPositions(dst, 4*(3<<segmentBits+first))
		for i := range len(dst) / 4 {
			if got := int(binary.LittleEndian.Uint32(dst[4*i:])); got != first+i {
				t.Fatalf("position %d after %d is %d", i, first, got)
			}
		}
	}
}
