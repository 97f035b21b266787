package part

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
)

// A copy is a local, uncompressed form of one block of a remote or compressed part:
//
//	PAR1  the values of each page  the row directories  a page table  the table's checksum  PAR1
//
// It has checksums of its own, so a corrupt copy is not mistaken for a damaged part. Copies outlive
// releases, so the table's checksum is masked with copyVersion and the original block's checksum.

const (
	copyVersion = 1
	copyTail    = 4 + len(magic)
)

func (b Block) copyMask() uint32 { return b.TableCRC + copyVersion }

// CopySize returns an upper bound on the size of a block's copy.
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

// WriteCopy writes the copy of a block. It makes two reads, verifies them, and holds one page at a time. With the first
// block it also verifies the part's header, and with the last its footer.
func WriteCopy(dst io.Writer, layout *Layout, info Info, block int, source RangeReader) error {
	b, start := info.Blocks[block], info.starts()[block]
	chunks, err := fetchTable(layout, info, block, start, source)
	if err != nil {
		return err
	}
	magicSize := int64(0)
	if block == 0 {
		magicSize = start
	}
	body, err := source(start-magicSize, magicSize+b.Size-b.TableSize)
	if err != nil {
		return err
	}
	defer body.Close()
	c := &copier{info: info, in: bufio.NewReaderSize(body, 64<<10), out: bufio.NewWriterSize(dst, 64<<10)}
	if head, err := c.next(uint32(magicSize)); err != nil {
		return err
	} else if magicSize > 0 && string(head) != magic {
		return info.Damaged(errBadEnds)
	}
	return c.copy(chunks, b.copyMask())
}

func fetchTable(layout *Layout, info Info, block int, start int64, source RangeReader) ([]Chunk, error) {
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
		return nil, info.Damaged(errBadEnds)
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
	type pageCRCs struct{ stored, copied uint32 }
	var crcs []pageCRCs
	_, _ = c.out.WriteString(magic)
	for _, chunk := range chunks {
		for j := range chunk.pages {
			p := &chunk.pages[j]
			data, err := c.next(p.pageSize)
			if err != nil {
				return err
			}
			values, err := p.values(data, &c.decoded)
			if err != nil {
				return c.info.Damaged(err)
			}
			_, _ = c.out.Write(values)
			crcs = append(crcs, pageCRCs{checksum(0, data), checksum(0, values)})
		}
	}

	var table []byte
	for _, chunk := range chunks {
		table = le.AppendUint32(table, uint32(chunk.Shift))
		for j := range chunk.pages {
			p, page := &chunk.pages[j], crcs[0]
			directory, err := c.next(p.directorySize)
			if err != nil {
				return err
			}
			if checksum(page.stored, directory) != p.crc {
				return c.info.badPage(p)
			}
			_, _ = c.out.Write(directory)
			entry := tableEntry{pageSize: p.valuesSize, valuesSize: p.valuesSize, directorySize: p.directorySize, crc: checksum(page.copied, directory)}
			table, crcs = entry.appendTo(table, None), crcs[1:]
		}
	}
	_, _ = c.out.Write(append(le.AppendUint32(table, checksum(0, table)^mask), magic...))
	return c.out.Flush()
}

// values returns a page's values. The page may be unverified, so decompression is limited to the size in the table.
func (p *storedPage) values(data []byte, decoded *[]byte) (_ []byte, err error) {
	if p.zstdSize > 0 {
		*decoded = slices.Grow((*decoded)[:0], int(p.rawSize))
		if data, err = decoder().DecodeAll(data[p.pageSize-p.zstdSize:], *decoded); err != nil || len(data) != int(p.rawSize) {
			return nil, fmt.Errorf("the page at byte %d cannot be decompressed", p.offset)
		}
	}
	return data[len(data)-int(p.valuesSize):], nil
}
