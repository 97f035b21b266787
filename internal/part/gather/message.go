package gather

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/wire/flightdata"
	"github.com/flightsrv/flightsrv/schema"
)

// Message builds an IPC record batch. The library's writer would need finished arrays, and would copy them.
type Message struct {
	Gathered int // the arrays whose values are in the CPU's cache already, so that more cores would not help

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

const (
	pieceBytes = 64 << 10
	// The least work that is worth another core: in bytes, or in rows times arrays.
	bytesPerCore, readsPerCore = 1 << 20, 16 << 10
	maxCores                   = 8 // more would only wait for memory
)

// piece is the range of a buffer that one worker fills.
type piece struct {
	*buffer
	from, to int
}

func (p piece) fill(body []byte) {
	dst := body[p.offset+p.from : p.offset+p.to : p.offset+p.to]
	if p.values == nil {
		p.write(dst)
	} else {
		p.values.LoadAt(dst, p.from)
	}
	if p.to == p.size {
		clear(body[p.offset+p.size : p.offset+flightdata.Aligned(p.size)]) // bodies are reused
	}
}

// Fill writes every byte of the prepared body. A large batch uses several cores, because each core can wait for only a
// few cache misses at once.
func (m *Message) Fill(body []byte) error {
	cores := min(runtime.GOMAXPROCS(0), maxCores, max(m.size/bytesPerCore, m.rows*(len(m.nodes)-m.Gathered)/readsPerCore))
	m.split(cores > 1)
	f := &fillJob{pieces: m.pieces, body: body}
	f.left.Add(len(f.pieces))
	for range min(cores, len(f.pieces)) - 1 {
		go f.work()
	}
	f.work()
	f.left.Wait()
	if err := f.err.Load(); err != nil {
		return *err
	}
	return nil
}

// split lists the pieces. Narrow columns stay whole, because they are gathered all at once.
func (m *Message) split(parallel bool) {
	m.pieces = m.pieces[:0]
	for i := range m.buffers {
		b := &m.buffers[i]
		step := b.size
		if parallel && b.values != nil && b.size > 8*m.rows {
			width := max(b.values.Width, 1)
			step = (pieceBytes/width + 1) * width
		}
		for from := 0; from < b.size; from += step {
			m.pieces = append(m.pieces, piece{b, from, min(from+step, b.size)})
		}
	}
}

// fillJob counts unfinished pieces, not workers, so Fill does not wait for a worker that starts late.
type fillJob struct {
	pieces []piece
	body   []byte
	next   atomic.Int64
	left   sync.WaitGroup
	err    atomic.Pointer[error]
}

func (f *fillJob) work() {
	for i := f.next.Add(1); int(i) <= len(f.pieces); i = f.next.Add(1) {
		err := fault.Recover(func() error {
			f.pieces[i-1].fill(f.body)
			return nil
		})
		if err != nil {
			f.err.CompareAndSwap(nil, new(err))
		}
		f.left.Done()
	}
}
