package page

import (
	"encoding/binary"

	"github.com/flightsrv/flightsrv/internal/part"
)

// Index is an index page.
type Index []byte

// Entry is what an index page says of a record page.
type Entry struct {
	SHA256 string
	Blocks int
	sizes  []byte
}

// Append adds the record page that has a hash, and that holds the parts.
func (x Index) Append(hash string, parts []part.Info) Index {
	var blocks int64
	var sizes []byte
	for _, p := range parts {
		for _, b := range p.Blocks {
			blocks, sizes = blocks+1, appendNumbers(sizes, b.Rows, b.Bytes)
		}
	}
	return append(appendNumbers(appendHash(x, hash), blocks, int64(len(sizes))), sizes...)
}

// Entries returns all the entries.
func (x Index) Entries() (entries []Entry, _ error) {
	d := decoder{rest: x}
	for len(d.rest) > 0 {
		entries = append(entries, Entry{d.hash(), d.count(), d.bytes(d.count())})
	}
	return entries, d.err
}

// Sizes calls visit for each block of the record page. This loop is most of the time that opening a dataset takes.
func (e Entry) Sizes(visit func(rows, bytes int64)) error {
	rest := e.sizes
	for range e.Blocks {
		rows, n := binary.Uvarint(rest)
		bytes, m := binary.Uvarint(rest[max(n, 0):])
		if n <= 0 || m <= 0 || rows|bytes > maxNumber {
			return ErrMalformed
		}
		rest = rest[n+m:]
		visit(int64(rows), int64(bytes))
	}
	return nil
}
