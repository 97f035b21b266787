package pages

import (
	"github.com/apache/arrow-go/v18/parquet/compress"

	"github.com/flightsrv/flightsrv/internal/fault"
)

// Pages over this size are not read ahead, since they would take memory that other segments can use better.
const maxAheadBytes = 16 << 20

// readAhead decompresses a chunk's next pages on other goroutines, so that one heavy column can use many cores.
// It reports no errors: a page that it has not delivered is decompressed again, in its turn.
type readAhead struct {
	depth int
	rest  Chunk // after the last page that it has looked at
	queue []*aheadPage
	spare []buffer
}

type aheadPage struct {
	end    int // in the file
	buffer buffer
	data   []byte // nil after a failure
	done   chan struct{}
}

// begin moves to another chunk.
func (a *readAhead) begin(c Chunk) {
	for len(a.queue) > 0 {
		a.spare = append(a.spare, a.pop().buffer)
	}
	a.rest = c
}

func (a *readAhead) pop() *aheadPage {
	p := a.queue[0]
	a.queue = a.queue[1:]
	<-p.done
	return p
}

// fill starts on the pages after the one that c has just given.
func (a *readAhead) fill(c Chunk, resources Resources) {
	if a.rest.at < c.at {
		a.rest = c
	}
	for len(a.queue) < a.depth && a.rest.levels > 0 && c.codec != compress.Codecs.Uncompressed {
		rest := a.rest
		h, body, err := rest.next()
		levels := h.repBytes + h.defBytes
		if err != nil || h.isRaw || h.rawBytes > maxAheadBytes || min(h.repBytes, h.defBytes) < 0 || levels >= min(len(body), h.rawBytes) ||
			(h.kind != dataPageV2 && levels != 0) {
			return
		}
		size := h.rawBytes - levels
		p := &aheadPage{end: rest.at, buffer: a.bufferFor(size, resources), done: make(chan struct{})}
		if p.buffer.data == nil {
			return
		}
		a.rest, a.queue = rest, append(a.queue, p)
		go func() {
			defer close(p.done)
			_ = fault.Invalid.Guard(func() error {
				if data, err := decompress(c.codec, p.buffer.data[:size:size], body[levels:]); err == nil {
					p.data = data
				}
				return nil
			})
		}()
	}
}

// bufferFor returns no data if the budget has no room.
func (a *readAhead) bufferFor(size int, resources Resources) (b buffer) {
	if last := len(a.spare) - 1; last >= 0 {
		b, a.spare[last], a.spare = a.spare[last], buffer{}, a.spare[:last]
	}
	if len(b.data) < size {
		b.release()
		b, _ = resources.borrowed(withSlack(size))
	}
	return b
}

// take returns the decompressed page that ends at a byte, or nil. It exchanges the page's buffer for current.
func (a *readAhead) take(end int, current *buffer) []byte {
	for len(a.queue) > 0 && a.queue[0].end <= end {
		p := a.pop()
		if p.end == end && p.data != nil {
			a.spare, *current = append(a.spare, *current), p.buffer
			return p.data
		}
		a.spare = append(a.spare, p.buffer)
	}
	return nil
}

// close waits for the goroutines, which read the mapped file.
func (a *readAhead) close() {
	a.begin(Chunk{})
	for i := range a.spare {
		a.spare[i].release()
	}
}
