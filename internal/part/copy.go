package part

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
)

// A copy is one block, made fit for a Reader when its part is compressed or far away:
//
//	PAR1  the values of each page  the guides  a page table  the table's checksum  PAR1
//
// It has checksums of its own, so one that has rotted is told from a damaged part. Copies outlive
// releases, so the last is masked with the form's version and with the block's own checksum.

const (
	copyVersion = 1
	copyTail    = 4 + len(magic)
)

func (b Block) copyMask() uint32 { return b.TableCRC + copyVersion }

// CopySize returns the most that the copy of a block takes.
func (b Block) CopySize() int64 { return int64(len(magic)+copyTail) + b.Bytes + b.TableSize }

// OpenCopy returns a Reader whose block 0 is the copy of a part's block.
func OpenCopy(layout *Layout, info Info, block int, data []byte) (*Reader, error) {
	b, end := info.Blocks[block], len(data)-copyTail
	b.Size = int64(end - len(magic))
	if b.TableSize = b.Size - b.Bytes; b.TableSize <= 0 {
		return nil, info.Damaged(errors.New("a copy of it is cut short"))
	}
	b.TableCRC = le.Uint32(data[end:]) ^ b.copyMask()
	tail := checksum(checksum(0, data[end:end+4]), []byte(magic))
	return NewReader(layout, Info{SHA256: info.SHA256, Size: int64(len(data)), TailCRC: tail, Blocks: []Block{b}}, data)
}

// WriteCopy makes the copy of a block from two reads, and holds one page at a time. It checks all
// that it reads, and it reads the part's ends with the blocks beside them.
func WriteCopy(dst io.Writer, layout *Layout, info Info, block int, source Source) error {
	b, start := info.Blocks[block], info.starts()[block]
	chunks, err := fetchTable(layout, info, block, start, source)
	if err != nil {
		return err
	}
	lead := int64(0)
	if block == 0 {
		lead = start
	}
	body, err := source(start-lead, lead+b.Size-b.TableSize)
	if err != nil {
		return err
	}
	defer body.Close()
	c := &copier{info: info, in: bufio.NewReaderSize(body, 64<<10), out: bufio.NewWriterSize(dst, 64<<10)}
	if head, err := c.next(uint32(lead)); err != nil {
		return err
	} else if lead > 0 && string(head) != magic {
		return info.Damaged(errEnds)
	}
	return c.copy(chunks, b.copyMask())
}

func fetchTable(layout *Layout, info Info, block int, start int64, source Source) ([]Chunk, error) {
	b := info.Blocks[block]
	tableStart, length := start+b.Size-b.TableSize, b.TableSize
	if block == len(info.Blocks)-1 {
		length = info.Size - tableStart
	}
	data, err := source.read(tableStart, length)
	if err != nil {
		return nil, err
	}
	if tail := data[b.TableSize:]; len(tail) > 0 && checksum(0, tail) != info.TailCRC {
		return nil, info.Damaged(errEnds)
	}
	return parseTable(layout, info, block, start, data[:b.TableSize])
}

type copier struct {
	info          Info
	in            io.Reader
	out           *bufio.Writer // remembers the first error
	read, decoded []byte
}

// next returns bytes that are valid until the next call.
func (c *copier) next(n uint32) ([]byte, error) {
	c.read = slices.Grow(c.read[:0], int(n))[:n]
	_, err := io.ReadFull(c.in, c.read)
	return c.read, err
}

func (c *copier) copy(chunks []Chunk, mask uint32) error {
	type sums struct{ stored, copied uint32 }
	var pages []sums
	_, _ = c.out.WriteString(magic)
	for _, chunk := range chunks {
		for j := range chunk.pages {
			slot := &chunk.pages[j]
			page, err := c.next(slot.pageSize)
			if err != nil {
				return err
			}
			values, err := slot.values(page, &c.decoded)
			if err != nil {
				return c.info.Damaged(err)
			}
			_, _ = c.out.Write(values)
			pages = append(pages, sums{checksum(0, page), checksum(0, values)})
		}
	}

	var table []byte
	for _, chunk := range chunks {
		table = le.AppendUint32(table, uint32(chunk.Shift))
		for j := range chunk.pages {
			slot, page := &chunk.pages[j], pages[0]
			guide, err := c.next(slot.guideSize)
			if err != nil {
				return err
			}
			if checksum(page.stored, guide) != slot.crc {
				return c.info.badPage(slot)
			}
			_, _ = c.out.Write(guide)
			entry := tableEntry{pageSize: slot.valuesSize, valuesSize: slot.valuesSize, guideSize: slot.guideSize, crc: checksum(page.copied, guide)}
			table, pages = entry.appendTo(table, None), pages[1:]
		}
	}
	_, _ = c.out.Write(append(le.AppendUint32(table, checksum(0, table)^mask), magic...))
	return c.out.Flush()
}

// values may see a page before its checksum does, so it lets nothing grow past what the table says.
func (slot *pageSlot) values(page []byte, decoded *[]byte) (_ []byte, err error) {
	if slot.packedSize > 0 {
		*decoded = slices.Grow((*decoded)[:0], int(slot.plainSize))
		if page, err = decoder().DecodeAll(page[slot.pageSize-slot.packedSize:], *decoded); err != nil || len(page) != int(slot.plainSize) {
			return nil, fmt.Errorf("the page at byte %d cannot be decompressed", slot.offset)
		}
	}
	return page[len(page)-int(slot.valuesSize):], nil
}
