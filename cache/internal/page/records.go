package page

import (
	"encoding/binary"

	"github.com/flightsrv/flightsrv/internal/part"
)

// Records is a record page.
type Records []byte

// Append adds a part's record. It begins with its blocks and its length, so that a search can skip it.
func (r Records) Append(p part.Info) Records {
	body := appendNumbers(appendHash(make([]byte, 0, 64+24*len(p.Blocks)), p.SHA256), p.Size, p.Rows, int64(len(p.Compression)))
	body = binary.LittleEndian.AppendUint32(append(body, p.Compression...), p.TailCRC)
	for _, b := range p.Blocks {
		body = appendNumbers(body, b.Rows, b.Bytes, b.Size, b.TableSize)
		body = binary.LittleEndian.AppendUint32(body, b.TableCRC)
		body = binary.LittleEndian.AppendUint32(body, b.DirectoriesCRC)
	}
	return append(appendNumbers(r, int64(len(p.Blocks)), int64(len(body))), body...)
}

// Parts returns all the records.
func (r Records) Parts() (parts []part.Info, _ error) {
	for d := (decoder{rest: r}); len(d.rest) > 0; {
		p, err := decodePart(d.count(), d.bytes(d.count()))
		if err != nil {
			return nil, err
		}
		parts = append(parts, p)
	}
	return parts, nil
}

// Find returns one of the page's blocks. It decodes only that block's part.
func (r Records) Find(block int) (part.BlockRef, error) {
	for d := (decoder{rest: r}); len(d.rest) > 0; {
		blocks, body := d.count(), d.bytes(d.count())
		if block < blocks {
			p, err := decodePart(blocks, body)
			return part.BlockRef{Part: &p, Index: block}, err
		}
		block -= blocks
	}
	return part.BlockRef{}, ErrMalformed
}

func decodePart(blocks int, body []byte) (part.Info, error) {
	d := decoder{rest: body}
	p := part.Info{SHA256: d.hash(), Size: d.number(), Rows: d.number(), Compression: part.Compression(d.bytes(d.count())), TailCRC: d.checksum()}
	p.Blocks = make([]part.Block, blocks)
	for i := range p.Blocks {
		p.Blocks[i] = part.Block{Rows: d.number(), Bytes: d.number(), Size: d.number(), TableSize: d.number(), TableCRC: d.checksum(), DirectoriesCRC: d.checksum()}
	}
	if len(d.rest) > 0 {
		d.fail()
	}
	return p, d.err
}
