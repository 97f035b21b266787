// Package page encodes the pages of a large manifest. A record page has the records of consecutive parts. An index
// page lists consecutive record pages, with the rows and bytes of their blocks. docs/cache-format.md has the layouts.
//
// A page's bytes depend only on its records, since they decide a dataset's id.
package page

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
)

// ErrMalformed is the error for bytes that no writer gives.
var ErrMalformed = errors.New("it is not a page of a manifest")

// maxNumber is far above any real count or size, and keeps their sums from overflowing.
const maxNumber = 1 << 48

// Cutter ends pages at places that their entries decide. So an entry that is added or removed changes only the pages
// around it.
type Cutter struct {
	Mean   int // the weight of a page, on average
	weight int
}

// Ends adds an entry, and reports whether it is the last of its page. hash is in hex.
func (c *Cutter) Ends(hash string, weight int) bool {
	least := c.Mean / 2
	draw := binary.BigEndian.Uint64(appendHash(nil, hash)) % uint64(c.Mean-least)
	if c.weight += weight; c.weight >= 4*c.Mean || (c.weight > least && draw < uint64(weight)) {
		c.weight = 0
	}
	return c.weight == 0
}

func appendHash(data []byte, hash string) []byte {
	var sum [sha256.Size]byte
	_, _ = hex.Decode(sum[:], []byte(hash)) // the cache names every file by a valid one
	return append(data, sum[:]...)
}

func appendNumbers(data []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		data = binary.AppendUvarint(data, uint64(n))
	}
	return data
}

// decoder reads a page from its start. After a failure, it gives zeros.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) fail() { d.rest, d.err = nil, ErrMalformed }

func (d *decoder) number() int64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 || n > maxNumber {
		d.fail()
		return 0
	}
	d.rest = d.rest[size:]
	return int64(n)
}

// count reads the number of some things that follow, each of at least a byte.
func (d *decoder) count() int {
	n := d.number()
	if n > int64(len(d.rest)) {
		d.fail()
		return 0
	}
	return int(n)
}

func (d *decoder) bytes(n int) (data []byte) {
	if n > len(d.rest) {
		d.fail()
		return make([]byte, n)
	}
	data, d.rest = d.rest[:n], d.rest[n:]
	return data
}

func (d *decoder) hash() string { return hex.EncodeToString(d.bytes(sha256.Size)) }

func (d *decoder) checksum() uint32 { return binary.LittleEndian.Uint32(d.bytes(4)) }
