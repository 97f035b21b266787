package part

import "fmt"

// tableEntry describes one page in the page table. The CRC covers the page and then its guide.
type tableEntry struct {
	pageSize, valuesSize, guideSize, crc uint32
	// Only in a compressed part: the page's last packedSize bytes stand for plainSize.
	packedSize, plainSize uint32
}

const tableEntrySize = 16 // without compression

// numbers returns the entry's numbers, in the table's order.
func (e *tableEntry) numbers(c Compression) []*uint32 {
	all := []*uint32{&e.pageSize, &e.valuesSize, &e.guideSize, &e.crc, &e.packedSize, &e.plainSize}
	if c == None {
		return all[:4]
	}
	return all
}

func (e *tableEntry) appendTo(table []byte, c Compression) []byte {
	for _, n := range e.numbers(c) {
		table = le.AppendUint32(table, *n)
	}
	return table
}

// parseTable checks the page table of the block that begins at offset, and returns its chunks.
func parseTable(layout *Layout, info Info, block int, offset int64, table []byte) ([]Chunk, error) {
	b := info.Blocks[block]
	if checksum(0, table) != b.TableCRC {
		return nil, info.Damaged(fmt.Errorf("the page table of block %d fails the checksum", block))
	}
	next := func() uint32 {
		n := le.Uint32(table)
		table = table[4:]
		return n
	}

	chunks := make([]Chunk, len(layout.leaves))
	for i := range chunks {
		c := Chunk{Shift: uint(next()), kinds: layout.leaves[i].kinds}
		c.pages = make([]pageSlot, (b.Rows-1)>>c.Shift+1)
		for j := range c.pages {
			p := &c.pages[j]
			for _, n := range p.numbers(info.Compression) {
				*n = next()
			}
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
	return chunks, nil
}

func (i Info) badPage(slot *pageSlot) error {
	return i.Damaged(fmt.Errorf("the page at byte %d fails the checksum", slot.offset))
}
