package part

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
)

// Reader gives concurrent access to the pages of a part, and verifies each checksum on first use. If its bytes are a
// mapped file, call it inside fault.Recover.
type Reader struct {
	layout *Layout
	info   Info
	data   []byte
	starts []int64 // of each block
	blocks []atomic.Pointer[[]Chunk]
}

// Chunk holds the pages of one leaf in one block. Row r is in page r >> Shift.
type Chunk struct {
	Shift uint
	pages []storedPage
	kinds []vector.Kind
	part  *Reader
}

type storedPage struct {
	checked atomic.Pointer[Page]
	tableEntry
	offset, directoryOffset int64
	rows                    int
}

// Page is a page that matched its checksum.
type Page struct {
	Values   []byte
	sections []section
}

var errBadEnds = errors.New("its header or footer fails the checksum")

// NewReader returns a Reader of an uncompressed part, after checking its size, header and footer.
func NewReader(layout *Layout, info Info, data []byte) (*Reader, error) {
	r := &Reader{layout: layout, info: info, data: data, starts: info.starts(), blocks: make([]atomic.Pointer[[]Chunk], len(info.Blocks))}
	if int64(len(data)) != info.Size {
		return nil, info.Damaged(fmt.Errorf("it holds %d bytes in place of %d", len(data), info.Size))
	}
	if string(data[:len(magic)]) != magic || checksum(0, data[r.starts[len(info.Blocks)]:]) != info.TailCRC {
		return nil, info.Damaged(errBadEnds)
	}
	return r, nil
}

// Footprint estimates the memory that a Reader holds once it has seen every page.
func (r *Reader) Footprint() int64 {
	const bytesPerReader, bytesPerPage = 1024, 300
	bytes := int64(bytesPerReader)
	for _, b := range r.info.Blocks {
		bytes += b.TableSize / tableEntrySize * bytesPerPage
	}
	return bytes
}

// CheckEnd fails if a mapped file has been truncated. Call it after copying rows: in the memory page where the file now
// ends, reads past the end return zeros instead of faulting.
func (r *Reader) CheckEnd() error {
	err := fault.Recover(func() error {
		if string(r.data[len(r.data)-len(magic):]) != magic {
			return fault.Damaged
		}
		return nil
	})
	if err != nil {
		return r.info.Damaged(errors.New("it was cut short while in use"))
	}
	return nil
}

// Chunks returns a block's chunks, one for each leaf.
func (r *Reader) Chunks(block int) ([]Chunk, error) {
	if chunks := r.blocks[block].Load(); chunks != nil {
		return *chunks, nil
	}
	end := r.starts[block+1]
	chunks, err := parseTable(r.layout, r.info, block, r.starts[block], r.data[end-r.info.Blocks[block].TableSize:end])
	if err != nil {
		return nil, err
	}
	for i := range chunks {
		chunks[i].part = r
	}
	r.blocks[block].CompareAndSwap(nil, &chunks)
	return *r.blocks[block].Load(), nil
}

// CheckBlock verifies all the pages of a block that have not been verified yet.
func (r *Reader) CheckBlock(block int) error {
	chunks, err := r.Chunks(block)
	for i := range chunks {
		for j := 0; j < chunks[i].Pages() && err == nil; j++ {
			_, err = chunks[i].Page(j)
		}
	}
	return err
}

// Pages returns the number of pages in the chunk.
func (c *Chunk) Pages() int { return len(c.pages) }

// Page returns the chunk's i-th page.
func (c *Chunk) Page(i int) (*Page, error) {
	p := &c.pages[i]
	if page := p.checked.Load(); page != nil {
		return page, nil
	}
	end := p.offset + int64(p.pageSize)
	return c.open(c.part.info, p, c.part.data[p.offset:end:end], c.part.data[p.directoryOffset:][:p.directorySize])
}

// Find returns the page that holds a row of the block, and the row's index in that page.
func (c *Chunk) Find(row int) (*Page, int, error) {
	page, err := c.Page(row >> c.Shift)
	return page, row & (1<<c.Shift - 1), err
}

// ReadRows decodes a leaf of fixed-width rows, from row first on. Each of valid becomes 1, or 0 for a null, whose bytes
// in dst are then zeros. Only scalars may be null.
func (c *Chunk) ReadRows(dst, valid []byte, codec Codec, first int) error {
	for width := len(dst) / len(valid); len(valid) > 0; {
		page, row, err := c.Find(first)
		if err != nil {
			return err
		}
		n := min(len(valid), 1<<c.Shift-row)
		page.readRows(dst[:n*width], valid[:n], codec, row)
		dst, valid, first = dst[n*width:], valid[n:], first+n
	}
	return nil
}

// ReadLengths fills in the length of each row of a column of lists or strings, from row first on. A null has 0.
func (c *Chunk) ReadLengths(into []uint32, first int) error {
	for len(into) > 0 {
		page, row, err := c.Find(first)
		if err != nil {
			return err
		}
		n := min(len(into), 1<<c.Shift-row)
		page.lengths(into[:n], row)
		into, first = into[n:], first+n
	}
	return nil
}

func (p *Page) readRows(dst, valid []byte, codec Codec, first int) {
	s, width := &p.sections[0], len(dst)/len(valid)
	if s.validity == nil {
		codec.Decode(dst, p.Values, first*width/codec.Width())
		for n := copy(valid, []byte{1}); n < len(valid); n *= 2 {
			copy(valid[n:], valid[:n])
		}
		return
	}
	for i := range valid {
		slot := uint(first + i)
		valid[i] = s.validity[slot/64*wordSize+slot%64/8] >> (slot % 8) & 1
	}
	before := s.validBefore(first)
	present := s.validBefore(first+len(valid)) - before
	codec.Decode(dst[:present*width], p.Values, before)
	switch width {
	case 1:
		spread(dst, valid, present)
	case 2:
		spread(vector.Words[uint16](dst), valid, present)
	case 4:
		spread(vector.Words[uint32](dst), valid, present)
	default:
		spread(vector.Words[uint64](dst), valid, present)
	}
}

// spread moves the first values out to the valid slots, and clears the others. It does not branch on a null.
func spread[W vector.Word](values []W, valid []byte, present int) {
	for i := len(valid) - 1; i >= 0; i-- {
		present -= int(valid[i])
		values[i] = values[present] & -W(valid[i])
	}
}

// open verifies a page and its row directory, and caches the result for Page.
func (c *Chunk) open(info Info, p *storedPage, data, directory []byte) (*Page, error) {
	if checksum(checksum(0, data), directory) != p.crc {
		return nil, info.badPage(p)
	}
	values, err := p.values(data, new([]byte))
	if err != nil {
		return nil, info.Damaged(err)
	}
	return c.keep(p, values, directory), nil
}

func (c *Chunk) keep(p *storedPage, values, directory []byte) *Page {
	page := &Page{Values: values, sections: parseDirectory(directory, c.kinds, p.rows)}
	p.checked.Store(page)
	return page
}
