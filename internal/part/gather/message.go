package gather

import (
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/wire/flightdata"
	"github.com/flightsrv/flightsrv/schema"
)

// Message builds an IPC record batch. The library's writer would need finished arrays, and would copy them.
type Message struct {
	rows, size, limit int
	nodes             [][2]int // each array's length and nulls
	buffers           []buffer
	columnOffsets     []int
	pieces            []piece
	builder           flatbuffers.Builder
}

type buffer struct {
	offset, size int
	write        func(dst []byte) // sets every byte
	values       *vector.Vector   // replaces write, if the buffer is exactly these values
}

// Prepare starts a batch, and returns the size of its body. If the size is over limit, it may return any size over limit.
func (m *Message) Prepare(fields []schema.Field, columns []*vector.Vector, limit int) (size int) {
	m.rows, m.size, m.limit, m.nodes, m.buffers = columns[0].Len, 0, limit, m.nodes[:0], m.buffers[:0]
	m.columnOffsets = m.columnOffsets[:0]
	for i, v := range columns {
		first, nodes := m.size, len(m.nodes)
		m.addField(&fields[i], v, 0, slots{n: v.Len})
		if m.size == first || m.size > limit || slices.ContainsFunc(m.nodes[nodes:], func(node [2]int) bool { return node[1] > 0 }) {
			m.columnOffsets = append(m.columnOffsets, -1, -1)
		} else {
			m.columnOffsets = append(m.columnOffsets, first, m.buffers[len(m.buffers)-1].offset)
		}
	}
	return m.size
}

// ColumnOffsets returns two offsets into the body for each column: of its first buffer and of its last. For lists of numbers
// those are the offsets and the values, so a reader need not parse the header. Both are -1 if the column has a null, or
// no bytes.
func (m *Message) ColumnOffsets() []int { return m.columnOffsets }

func (m *Message) addBuffer(size int, write func(dst []byte)) {
	m.buffers = append(m.buffers, buffer{offset: m.size, size: size, write: write})
	m.size += flightdata.Aligned(size)
}

func (m *Message) addLoaded(size int, values *vector.Vector) {
	m.addBuffer(size, nil)
	m.buffers[len(m.buffers)-1].values = values
}

// Header returns the batch's Message of Arrow's Message.fbs, which is valid until the next call. The library does not
// export its generated code for that.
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
