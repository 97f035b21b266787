package gather

import (
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/schema"
)

const cacheLine = 64

// Haul gathers the narrow columns of many batches at once.
//
// One batch takes a few bytes from each of many cache lines, and waits for every one. Many batches
// together take enough of a page to repay reading it through. A Haul keeps what they take block by
// block, and within a block in the order of use, so that a batch then finds its rows side by side.
type Haul struct {
	columns []narrow

	values  [][]byte // of each column
	rows    []int32  // the row of its block that each value is of
	places  []int32  // of each pick's value
	byBlock byBlock
	share   Share
}

// NewHaul returns a Haul for the Tracer that has the same arguments.
func NewHaul(fields []schema.Field, chosen []int, layout *part.Layout) *Haul {
	h := &Haul{}
	for _, i := range chosen {
		if isNarrow(fields[i]) {
			h.columns = append(h.columns, narrowOf(fields[i], layout.FirstLeaf(i), layout))
		}
	}
	return h
}

// Columns returns the number of columns that it holds.
func (h *Haul) Columns() int { return len(h.columns) }

// RowBytes returns the memory that it takes for each pick.
func (h *Haul) RowBytes() int {
	bytes := 4 + 4 // in rows and in places
	for _, c := range h.columns {
		bytes += c.width
	}
	return bytes
}

// Order sets the rows to be held, in the order of their use, and the memory to hold them in.
// Each of so many blocks has then to be filled in.
func (h *Haul) Order(picks []Pick, blocks int, memory []byte) {
	next := func(width int) (taken []byte) {
		taken, memory = memory[:width*len(picks)], memory[width*len(picks):]
		return taken
	}
	h.rows, h.places, h.values = asWords[int32](next(4)), asWords[int32](next(4)), h.values[:0]
	for _, c := range h.columns {
		h.values = append(h.values, next(c.width))
	}
	h.byBlock.count(picks, blocks)
	for i, pick := range picks {
		place := h.byBlock.place(pick)
		h.rows[place], h.places[i] = pick.Row, int32(place)
	}
}

// Needs reports whether a block has any of the rows.
func (h *Haul) Needs(block int) bool {
	lo, hi := h.byBlock.of(block)
	return lo < hi
}

// Fill copies in the rows of one block. Different blocks may be filled at once.
func (h *Haul) Fill(block int, chunks []part.Chunk) error {
	lo, hi := h.byBlock.of(block)
	rows := h.rows[lo:hi]
	var pages [][]byte
	for i, c := range h.columns {
		chunk, dst := &chunks[c.leaf], h.values[i][lo*c.width:hi*c.width]
		pages = pages[:0]
		for j := range chunk.Pages() {
			page, err := chunk.Page(j)
			if err != nil {
				return err
			}
			pages = append(pages, page.Values)
			if lines := len(page.Values) / cacheLine * chunk.Pages(); len(rows) > lines/2 {
				readThrough(page.Values)
			}
		}
		switch {
		case c.width == 4 && c.codec.Verbatim():
			takePaged[uint32](dst, pages, chunk.Shift, rows)
		case c.width == 8 && c.codec.Verbatim():
			takePaged[uint64](dst, pages, chunk.Shift, rows)
		default:
			for j, row := range rows {
				c.decode(dst[j*c.width:], pages[row>>chunk.Shift], row&(1<<chunk.Shift-1))
			}
		}
	}
	return nil
}

// readThrough brings a page into the processor's cache, which is much faster in order than at random.
//
//go:noinline
func readThrough(page []byte) (sum byte) {
	for i := 0; i < len(page); i += cacheLine {
		sum += page[i]
	}
	return sum
}

func takePaged[W word](dst []byte, pages [][]byte, shift uint, rows []int32) {
	if len(pages) == 1 {
		take[W](dst, pages[0], rows)
		return
	}
	words, mask := asWords[W](dst)[:len(rows)], int32(1)<<shift-1
	for i, row := range rows {
		words[i] = asWords[W](pages[row>>(shift&31)])[row&mask]
	}
}

func take[W word](dst, src []byte, indexes []int32) {
	to, from := asWords[W](dst)[:len(indexes)], asWords[W](src)
	for i, index := range indexes {
		to[i] = from[index]
	}
}

// touch reads a byte for each of some places. A loop so short keeps many waits for memory going at once.
//
//go:noinline
func touch(values []byte, width int, places []int32) (sum byte) {
	for _, place := range places {
		sum += values[int(place)*width]
	}
	return sum
}

// Share is the rows of a Haul that make one batch.
type Share struct {
	haul      *Haul
	places    []int32
	stretches []stretch // that hold all those places, one in each block
	lines     []int32   // a place in each of their cache lines
}

type stretch struct{ lo, hi int32 }

// Share returns the share of some of the picks that Order had. It is valid until the next call.
func (h *Haul) Share(first int, rows Rows) *Share {
	share := &h.share
	share.haul, share.places = h, h.places[first:][:len(rows.Picks)]
	share.stretches = append(share.stretches[:0], make([]stretch, len(rows.Blocks))...)
	for i, place := range share.places {
		at := &share.stretches[rows.Picks[i].Block]
		if at.hi == 0 {
			at.lo = place
		}
		at.hi = place + 1
	}
	share.lines = share.lines[:0]
	for _, at := range share.stretches {
		for place := at.lo; place < at.hi; place += cacheLine / 8 {
			share.lines = append(share.lines, place)
		}
	}
	return share
}

func (s *Share) load(dst []byte, column int) {
	values, width := s.haul.values[column], s.haul.columns[column].width
	touch(values, width, s.lines)
	switch width {
	case 1:
		take[uint8](dst, values, s.places)
	case 2:
		take[uint16](dst, values, s.places)
	case 4:
		take[uint32](dst, values, s.places)
	default:
		take[uint64](dst, values, s.places)
	}
}
