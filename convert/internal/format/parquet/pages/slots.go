package pages

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// slots collects one depth of a batch: lists, structs, or the leaf inside them.
type slots struct {
	dataType arrow.DataType
	isList   bool
	// The least definition levels at which there is a slot here, and at which it is not null.
	exists, defined int
	most            int // that a batch has room for

	count, nulls int
	valid        []byte  // a bitmap, kept only once there are nulls
	starts       []int32 // of lists, among the slots of the next depth
}

func (s *slots) reset() { s.count, s.nulls, s.valid, s.starts = 0, 0, s.valid[:0], s.starts[:0] }

// add appends n slots of one definition level.
func (s *slots) add(def, n int) {
	if def < s.defined || s.nulls > 0 {
		s.mark(def >= s.defined, n)
	}
	s.count += n
}

func (s *slots) mark(isValid bool, n int) {
	for len(s.valid) <= (s.count+n)/8 {
		s.valid = append(s.valid, 0xff)
	}
	if !isValid {
		s.nulls += n
		for i := range n {
			bitutil.ClearBit(s.valid, s.count+i)
		}
	}
}

func (s *slots) equal(other *slots) bool {
	return s.count == other.count && slices.Equal(s.valid, other.valid) && slices.Equal(s.starts, other.starts)
}

// data returns the slots as an array that shares their memory.
func (s *slots) data(children []arrow.ArrayData, contents ...[]byte) arrow.ArrayData {
	buffers := []*memory.Buffer{nil}
	if s.nulls > 0 {
		buffers[0] = memory.NewBufferBytes(s.valid)
	}
	for _, b := range contents {
		buffers = append(buffers, memory.NewBufferBytes(b))
	}
	return array.NewData(s.dataType, s.count, buffers, children, s.nulls, 0)
}
