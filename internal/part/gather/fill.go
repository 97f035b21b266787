package gather

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/wire/flightdata"
)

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
	cores := min(runtime.GOMAXPROCS(0), maxCores, max(m.size/bytesPerCore, m.rows*len(m.nodes)/readsPerCore))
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
