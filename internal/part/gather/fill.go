package gather

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/flightsrv/flightsrv/internal/fault"
)

const (
	pieceBytes = 64 << 10
	// What repays waking another core: so many bytes, or so many rows times arrays.
	bytesForACore, readsForACore = 1 << 20, 16 << 10
	maxCores                     = 8 // more would only wait for memory
)

// piece is a range of a buffer.
type piece struct {
	*buffer
	from, to int
}

func (p piece) fill(body []byte) {
	dst := body[p.offset+p.from : p.offset+p.to : p.offset+p.to]
	switch {
	case p.values == nil:
		p.write(dst)
	case len(dst) == p.size:
		p.values.Load(dst)
	default:
		p.values.LoadAt(dst, p.from)
	}
	if p.to == p.size {
		clear(body[p.offset+p.size : p.offset+Aligned(p.size)]) // bodies are reused
	}
}

// Fill writes every byte of the planned body.
// It shares a large batch among cores, since each can wait on only so many cache misses.
func (m *Message) Fill(body []byte) error {
	cores := min(runtime.GOMAXPROCS(0), maxCores, max(m.size/bytesForACore, m.rows*len(m.nodes)/readsForACore))
	m.cut(cores > 1)
	f := &filling{pieces: m.pieces, body: body}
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

// cut lists the pieces. It leaves narrow columns whole, since they are gathered all at once.
func (m *Message) cut(small bool) {
	m.pieces = m.pieces[:0]
	for i := range m.buffers {
		b := &m.buffers[i]
		step := b.size
		if small && b.values != nil && b.size > 8*m.rows {
			width := max(b.values.Width, 1)
			step = (pieceBytes/width + 1) * width
		}
		for from := 0; from < b.size; from += step {
			m.pieces = append(m.pieces, piece{b, from, min(from+step, b.size)})
		}
	}
}

// filling is waited for by its pieces and not by its workers, so one that wakes late holds nothing up.
type filling struct {
	pieces []piece
	body   []byte
	next   atomic.Int64
	left   sync.WaitGroup
	err    atomic.Pointer[error]
}

func (f *filling) work() {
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
