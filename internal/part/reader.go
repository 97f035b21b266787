package part

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/vector"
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

// NewReader checks the ends of a part, and returns a Reader of the rest.
func NewReader(layout *Layout, info Info, data []byte) (*Reader, error) {
	r := &Reader{layout: layout, info: info, data: data, blocks: make([]atomic.Pointer[[]Chunk], len(info.Blocks))}
	if int64(len(data)) != info.Size {
		return nil, info.Damaged(fmt.Errorf("it holds %d bytes in place of %d", len(data), info.Size))
	}
	end := int64(len(magic))
	for _, b := range info.Blocks {
		r.starts = append(r.starts, end)
		end += b.Size
	}
	if string(data[:len(magic)]) != magic || checksum(0, data[end:]) != info.TailCRC {
		return nil, info.Damaged(errors.New("its header or footer fails the checksum"))
	}
	return r, nil
}

// Damaged returns the error for a part that cannot be trusted.
func (i Info) Damaged(cause error) error {
	return fault.Damaged.Errorf("part %s is damaged: %w; delete it from the cache's parts folder, and warm its source again", i.FileName(), cause)
}

// Footprint estimates the memory that a Reader holds once it has seen every page.
func (i Info) Footprint() (bytes int64) {
	const bytesPerPage = 300
	for _, b := range i.Blocks {
		bytes += b.TableSize / tableEntrySize * bytesPerPage
	}
	return bytes
}

// CheckEnd fails if a mapped file has been cut short. Reading past the cut faults, except in the
// memory page that holds it, where zeros come back; so call this after copying rows.
func (r *Reader) CheckEnd() error {
	err := fault.Contain(func() error {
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
	b, offset := r.info.Blocks[block], r.starts[block]
	table := r.data[offset+b.Size-b.TableSize : offset+b.Size]
	if checksum(0, table) != b.TableCRC {
		return nil, r.info.Damaged(fmt.Errorf("the page table of block %d fails the checksum", block))
	}
	next := func() uint32 {
		n := le.Uint32(table)
		table = table[4:]
		return n
	}

	chunks := make([]Chunk, len(r.layout.leaves))
	for i := range chunks {
		c := Chunk{Shift: uint(next()), kinds: r.layout.leaves[i].kinds, part: r}
		c.pages = make([]pageSlot, (b.Rows-1)>>c.Shift+1)
		for j := range c.pages {
			p := &c.pages[j]
			p.tableEntry = tableEntry{next(), next(), next(), next()}
			p.rows = min(1<<c.Shift, int(b.Rows)-j<<c.Shift)
			p.offset, offset = offset, offset+int64(p.pageSize)
		}
		chunks[i] = c
	}
	for _, c := range chunks {
		for j := range c.pages {
			p := &c.pages[j]
			p.guideOffset, offset = offset, offset+int64(p.guideSize)
		}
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

func (c *Chunk) check(slot *pageSlot) (*Page, error) {
	end := slot.offset + int64(slot.pageSize)
	data, guide := c.part.data[slot.offset:end:end], c.part.data[slot.guideOffset:][:slot.guideSize]
	if checksum(checksum(0, data), guide) != slot.crc {
		return nil, c.part.info.Damaged(fmt.Errorf("the page at byte %d fails the checksum", slot.offset))
	}
	page := &Page{Values: data[slot.pageSize-slot.valuesSize:], sections: parseGuide(guide, c.kinds, slot.rows)}
	slot.checked.Store(page)
	return page, nil
}
