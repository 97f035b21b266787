package part

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/flightsrv/flightsrv/internal/column/vector"
)

// pageBytes limits the average size of a chunk's pages. The first read of a row checksums its whole page.
const pageBytes = 384 << 10

// pendingPage is some rows of a leaf, on their way to a version 2 data page. It depends on no other page.
type pendingPage struct {
	leaf     *leaf
	path     []*vector.Vector
	from, to []cursor // for each vector on the path
	shift    int      // of its chunk
	weight   int      // about its size

	// These are set by a pageEncoder, and share its memory.
	header, head, values []byte
	directory            []byte
	entry                tableEntry
	levels               int
}

func (p *pendingPage) isFirst() bool { return p.from[0].slots == 0 }
func (p *pendingPage) isLast() bool  { return p.to[0].slots == p.path[0].Len }

// appendPages cuts a leaf's chunk. Every page but the last has 2^shift rows, so a shift finds a row's page.
func appendPages(pages []pendingPage, leaf *leaf, path []*vector.Vector) []pendingPage {
	rows, size := path[0].Len, 1+len(path[len(path)-1].Values)
	for _, v := range path {
		size += 4 * len(v.Lengths.Offsets)
	}
	shift := bits.Len(uint(rows - 1))
	if size > pageBytes {
		shift = bits.Len(uint(pageBytes * rows / size / 2))
	}
	at := make([]cursor, len(path))
	for row := 0; row < rows; row += 1 << shift {
		n := min(1<<shift, rows-row)
		page := pendingPage{leaf: leaf, path: path, from: at, to: advance(path, at, n), shift: shift, weight: size * n / rows}
		pages, at = append(pages, page), page.to
	}
	return pages
}

func (l *leaf) encoding() int32 {
	if l.physical == typeByteArray {
		return encodingDeltaLengths
	}
	return encodingPlain
}

// pageEncoder encodes a run of pages on one goroutine. They are valid until it encodes the next run.
type pageEncoder struct {
	levels levelWriter
	kept   []byte // the bytes of the run that are not in a vector
	raw    []byte // what is compressed
}

func (e *pageEncoder) encodeRun(pages []pendingPage, c Compression) error {
	e.kept = e.kept[:0]
	for i := range pages {
		if err := e.encode(&pages[i], c); err != nil {
			return err
		}
	}
	return nil
}

// spare returns an empty slice to append to. If the result is then passed to keep, it usually need not move.
func (e *pageEncoder) spare() []byte { return e.kept[len(e.kept):] }

func (e *pageEncoder) keep(data []byte) []byte {
	e.kept = append(e.kept, data...)
	return e.kept[len(e.kept)-len(data):]
}

func (e *pageEncoder) encode(p *pendingPage, c Compression) error {
	rows := p.to[0].slots - p.from[0].slots
	rep, def := e.levels.page(p.path, p.from, rows)
	directory := e.spare()
	for i, v := range p.path {
		directory = appendSection(directory, v, p.from[i], p.to[i])
	}
	p.directory, p.levels = e.keep(directory), e.levels.count

	last := len(p.path) - 1
	v, lo, hi := p.path[last], p.from[last].present, p.to[last].present
	head := append(append(e.spare(), rep...), def...)
	if v.Kind == vector.Bytes {
		p.head, p.values = e.keep(appendLengths(head, &v.Lengths, lo, hi)), v.Values[v.Lengths.Start(lo):v.Lengths.Start(hi)]
	} else if p.head, p.values = e.keep(head), v.Values[lo*v.Width:hi*v.Width]; !p.leaf.codec.Verbatim() {
		p.values = e.keep(p.leaf.codec.encode(e.spare(), p.values))
	}

	size := len(p.head) + len(p.values)
	if max(size, len(directory)) > math.MaxInt32-1<<20 {
		return fmt.Errorf("column %q has a row too large for a Parquet page of 2 GiB; split it", p.leaf.path[0])
	}
	p.entry = tableEntry{valuesSize: uint32(len(p.values)), directorySize: uint32(len(directory))}
	if levels := len(rep) + len(def); c == Zstd && size > levels { // levels are never compressed
		raw := p.values
		if len(p.head) > levels {
			e.raw = append(append(e.raw[:0], p.head[levels:]...), p.values...)
			raw = e.raw
		}
		p.head, p.values = p.head[:levels], e.keep(encoder().EncodeAll(raw, e.spare()))
		p.entry.zstdSize, p.entry.rawSize = uint32(len(p.values)), uint32(len(raw))
	}
	p.header = e.keep(appendThrift(e.spare(), pageHeader{
		size: len(p.head) + len(p.values), rawSize: size, compressed: p.entry.zstdSize > 0,
		rows: rows, levels: p.levels, values: hi - lo, repSize: len(rep), defSize: len(def), encoding: p.leaf.encoding(),
	}.thrift()))
	for _, data := range [][]byte{p.header, p.head, p.values} {
		p.entry.pageSize, p.entry.crc = p.entry.pageSize+uint32(len(data)), checksum(p.entry.crc, data)
	}
	p.entry.crc = checksum(p.entry.crc, p.directory)
	return nil
}
