package part

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
)

// Reader gives concurrent access to the pages of a part. It checks each piece against its
// checksum before the first use. Its bytes may be a mapping, so callers guard against faults.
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
	pages []pageSlot
	kinds []vector.Kind
	part  *Reader
}

type pageSlot struct {
	checked atomic.Pointer[Page]
	tableEntry
	offset, guideOffset int64
	rows                int
}

// Page is a page that matched its checksum.
type Page struct {
	Values   []byte
	sections []section
}

var errEnds = errors.New("its header or footer fails the checksum")

// NewReader checks the ends of a part that is not compressed, and returns a Reader of the rest.
func NewReader(layout *Layout, info Info, data []byte) (*Reader, error) {
	r := &Reader{layout: layout, info: info, data: data, starts: info.starts(), blocks: make([]atomic.Pointer[[]Chunk], len(info.Blocks))}
	if int64(len(data)) != info.Size {
		return nil, info.Damaged(fmt.Errorf("it holds %d bytes in place of %d", len(data), info.Size))
	}
	if string(data[:len(magic)]) != magic || checksum(0, data[r.starts[len(info.Blocks)]:]) != info.TailCRC {
		return nil, info.Damaged(errEnds)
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

// CheckEnd fails if a mapped file has been cut short. Reading past the cut faults, except in the
// memory page that holds it, where zeros come back; so call this after copying rows.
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

// CheckBlock reads and checks all the pages of a block, unless that has been done.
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
	if page := c.pages[i].checked.Load(); page != nil {
		return page, nil
	}
	return c.check(&c.pages[i])
}

// Find returns the page that has a row of the block, and the row's number in it.
func (c *Chunk) Find(row int) (*Page, int, error) {
	page, err := c.Page(row >> c.Shift)
	return page, row & (1<<c.Shift - 1), err
}

func (c *Chunk) check(slot *pageSlot) (*Page, error) {
	end := slot.offset + int64(slot.pageSize)
	data, guide := c.part.data[slot.offset:end:end], c.part.data[slot.guideOffset:][:slot.guideSize]
	return c.open(c.part.info, slot, data, guide)
}

// open checks a page with its guide, and keeps it for Page.
func (c *Chunk) open(info Info, slot *pageSlot, data, guide []byte) (*Page, error) {
	if checksum(checksum(0, data), guide) != slot.crc {
		return nil, info.badPage(slot)
	}
	values, err := slot.values(data, new([]byte))
	if err != nil {
		return nil, info.Damaged(err)
	}
	return c.keep(slot, values, guide), nil
}

func (c *Chunk) keep(slot *pageSlot, values, guide []byte) *Page {
	page := &Page{Values: values, sections: parseGuide(guide, c.kinds, slot.rows)}
	slot.checked.Store(page)
	return page
}
