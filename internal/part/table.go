package part

import "fmt"

// tableEntry describes one page in the page table. The CRC covers the page and then its row directory.
type tableEntry struct {
	pageSize, valuesSize, directorySize, crc uint32
	// Only in a compressed part: the page's last zstdSize bytes decompress to rawSize bytes.
	zstdSize, rawSize uint32
}

const tableEntrySize = 16 // without compression

// words returns the entry's fields in stored order.
func (e *tableEntry) words(c Compression) []*uint32 {
	all := []*uint32{&e.pageSize, &e.valuesSize, &e.directorySize, &e.crc, &e.zstdSize, &e.rawSize}
	if c == None {
		return all[:4]
	}
	return all
}

func (e *tableEntry) appendTo(table []byte, c Compression) []byte {
	for _, n := range e.words(c) {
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
		c.pages = make([]storedPage, (b.Rows-1)>>c.Shift+1)
		for j := range c.pages {
			p := &c.pages[j]
			for _, n := range p.words(info.Compression) {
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
			p.directoryOffset, offset = offset, offset+int64(p.directorySize)
		}
	}
	return chunks, nil
}

func (i Info) badPage(p *storedPage) error {
	return i.Damaged(fmt.Errorf("the page at byte %d fails the checksum", p.offset))
}
