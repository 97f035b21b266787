package gather

import (
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/schema"
)

// Message is the plan of an IPC record batch. The library's writer would need finished arrays,
// and would copy them.
type Message struct {
	rows, size, limit int
	nodes             [][2]int // each array's length and nulls
	buffers           []buffer
	places            []int
	pieces            []piece
	builder           flatbuffers.Builder
}

type buffer struct {
	offset, size int
	write        func(dst []byte) // sets every byte
	values       *vector.Vector   // in place of write, if the buffer is just these
}

// Plan prepares a batch, and returns the size of its body. If that would pass limit, it may stop
// early with any size that does.
func (m *Message) Plan(fields []schema.Field, columns []*vector.Vector, limit int) (size int) {
	m.rows, m.size, m.limit, m.nodes, m.buffers = columns[0].Len, 0, limit, m.nodes[:0], m.buffers[:0]
	m.places = m.places[:0]
	for i, v := range columns {
		first, nodes := m.size, len(m.nodes)
		m.addField(&fields[i], v, 0, slots{n: v.Len})
		if m.size == first || m.size > limit || slices.ContainsFunc(m.nodes[nodes:], func(node [2]int) bool { return node[1] > 0 }) {
			m.places = append(m.places, -1, -1)
		} else {
			m.places = append(m.places, first, m.buffers[len(m.buffers)-1].offset)
		}
	}
	return m.size
}

// Places returns two offsets into the body for each column: where it begins, and where its last
// buffer does. For lists of numbers, those are the offsets and the values, which a reader can
// then use without parsing the header. Both are -1 if the column has a null, or no bytes.
func (m *Message) Places() []int { return m.places }

func (m *Message) addBuffer(size int, write func(dst []byte)) {
	m.buffers = append(m.buffers, buffer{offset: m.size, size: size, write: write})
	m.size += Aligned(size)
}

func (m *Message) addLoaded(size int, values *vector.Vector) {
	m.addBuffer(size, nil)
	m.buffers[len(m.buffers)-1].values = values
}

// Aligned rounds an offset up to where Arrow would have a buffer begin.
func Aligned(offset int) int {
	const alignment = 64
	return (offset + alignment - 1) &^ (alignment - 1)
}

// Header builds the Message of Arrow's Message.fbs, whose generated code the library keeps to itself.
// It is valid until the next call.
func (m *Message) Header() []byte {
	const versionV5, recordBatchHeader = 4, 3
	b := &m.builder
	b.Reset()
	pairs := func(n int, at func(int) [2]int) flatbuffers.UOffsetT {
		b.StartVector(16, n, 8)
		for i := n - 1; i >= 0; i-- { // a flatbuffer is built backwards
			b.PrependInt64(int64(at(i)[1]))
			b.PrependInt64(int64(at(i)[0]))
		}
		return b.EndVector(n)
	}
	nodes := pairs(len(m.nodes), func(i int) [2]int { return m.nodes[i] })
	buffers := pairs(len(m.buffers), func(i int) [2]int { return [2]int{m.buffers[i].offset, m.buffers[i].size} })

	b.StartObject(3)
	b.PrependInt64Slot(0, int64(m.rows), 0)
	b.PrependUOffsetTSlot(1, nodes, 0)
	b.PrependUOffsetTSlot(2, buffers, 0)
	batch := b.EndObject()

	b.StartObject(4)
	b.PrependInt64Slot(3, int64(m.size), 0)
	b.PrependUOffsetTSlot(2, batch, 0)
	b.PrependInt16Slot(0, versionV5, 0)
	b.PrependByteSlot(1, recordBatchHeader, 0)
	b.Finish(b.EndObject())
	return b.FinishedBytes()
}
