package part

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"math"
	"math/bits"
	"slices"

	"github.com/flightsrv/flightsrv/internal/vector"
	"github.com/flightsrv/flightsrv/schema"
)

// pageBytes is the most that a page holds, on average over its chunk. A page is what gets
// checksummed when one of its rows is first read.
const pageBytes = 384 << 10

// Parquet's encodings.
const (
	encodingPlain        int32 = 0
	encodingRLE          int32 = 3
	encodingDeltaLengths int32 = 6
)

// Writer writes one part.
type Writer struct {
	layout *Layout
	out    *bufio.Writer // remembers the first error
	digest hash.Hash
	info   Info

	rowGroups   list
	pageIndexes []pageIndex

	// Reused from block to block.
	shredder                     shredder
	guides, table, head, scratch []byte
}

// pageIndex is a chunk's OffsetIndex, and the ColumnChunk that will point at it.
type pageIndex struct {
	chunk object
	pages list
}

// NewWriter starts a part.
func NewWriter(out io.Writer, layout *Layout) *Writer {
	w := &Writer{layout: layout, digest: sha256.New(), info: Info{Blocks: []Block{}}}
	// Whole, aligned 2 MiB writes let Linux cache the file in huge pages.
	w.out = bufio.NewWriterSize(io.MultiWriter(out, w.digest), 2<<20)
	w.write([]byte(magic))
	return w
}

// Size returns the bytes written so far.
func (w *Writer) Size() int64 { return w.info.Size }

func (w *Writer) write(data []byte) {
	_, _ = w.out.Write(data) // the error stays, for WriteBlock and Close
	w.info.Size += int64(len(data))
}

// WriteBlock writes columns, which hold at least one row, as a row group.
func (w *Writer) WriteBlock(columns []*vector.Vector) error {
	columns, err := vector.Rewrite(w.layout.fields, columns, func(_ schema.Path, f *schema.Field, v *vector.Vector) (*vector.Vector, error) {
		return vector.Pack(f, v), checkRange(f, v)
	})
	if err != nil {
		return err
	}
	start, block := w.info.Size, Block{Rows: int64(columns[0].Len)}
	w.guides, w.table = w.guides[:0], w.table[:0]
	var chunks list
	for _, column := range columns {
		for _, path := range column.Paths() {
			chunk, err := w.writeChunk(&w.layout.leaves[len(chunks)], path, &block)
			if err != nil {
				return err
			}
			chunks = append(chunks, chunk)
		}
	}
	pagesSize := w.info.Size - start
	w.rowGroups = append(w.rowGroups, object{1: chunks, 2: pagesSize, 3: block.Rows, 5: start, 6: pagesSize})

	w.write(w.guides)
	w.write(w.table)
	block.Size, block.TableSize, block.TableCRC = w.info.Size-start, int64(len(w.table)), checksum(0, w.table)
	w.info.Rows += block.Rows
	w.info.Blocks = append(w.info.Blocks, block)
	_, err = w.out.Write(nil) // reports an earlier failure
	return err
}

// writeChunk writes a leaf's pages and returns their ColumnChunk. Every page but the last holds
// the same power of two of rows, so that a shift finds a row's page.
func (w *Writer) writeChunk(leaf *leaf, path []*vector.Vector, block *Block) (object, error) {
	rows, size := path[0].Len, 1+len(path[len(path)-1].Values)
	for _, v := range path {
		size += 4 * len(v.Lengths.Offsets)
	}
	shift := bits.Len(uint(rows - 1))
	if size > pageBytes {
		shift = bits.Len(uint(pageBytes * rows / size / 2))
	}
	w.table = le.AppendUint32(w.table, uint32(shift))

	start, levels := w.info.Size, 0
	var pages list
	w.shredder.begin(path)
	for row := 0; row < rows; row += 1 << shift {
		offset := w.info.Size
		entry, err := w.writePage(leaf, min(1<<shift, rows-row))
		if err != nil {
			return nil, err
		}
		for _, n := range []uint32{entry.pageSize, entry.valuesSize, entry.guideSize, entry.crc} {
			w.table = le.AppendUint32(w.table, n)
		}
		block.Bytes += int64(entry.valuesSize) + int64(entry.guideSize)
		levels += w.shredder.levels
		pages = append(pages, object{1: offset, 2: int32(entry.pageSize), 3: int64(row)})
	}

	metadata := object{
		1: leaf.physical, 2: list{leaf.encoding(), encodingRLE}, 3: leaf.path, 4: int32(0),
		5: int64(levels), 6: w.info.Size - start, 7: w.info.Size - start, 9: start,
	}
	chunk := object{2: int64(0), 3: metadata, 5: nil} // Close sets fields 4 and 5
	w.pageIndexes = append(w.pageIndexes, pageIndex{chunk, pages})
	return chunk, nil
}

func (l *leaf) encoding() int32 {
	if l.physical == typeByteArray {
		return encodingDeltaLengths
	}
	return encodingPlain
}

// writePage writes the shredder's next rows as a version 2 data page, and keeps their guide.
func (w *Writer) writePage(leaf *leaf, rows int) (tableEntry, error) {
	s := &w.shredder
	from := slices.Clone(s.at)
	rep, def := s.page(rows)
	guideStart := len(w.guides)
	for i, v := range s.path {
		w.guides = appendSection(w.guides, v, from[i], s.at[i])
	}
	guide := w.guides[guideStart:]

	last := len(s.path) - 1
	v, lo, hi := s.path[last], from[last].present, s.at[last].present
	var values []byte
	w.head = append(append(w.head[:0], rep...), def...)
	if v.Kind == vector.Bytes {
		w.head = appendLengths(w.head, &v.Lengths, lo, hi)
		values = v.Values[v.Lengths.Start(lo):v.Lengths.Start(hi)]
	} else {
		values = leaf.codec.encode(&w.scratch, v.Values[lo*v.Width:hi*v.Width])
	}

	size := len(w.head) + len(values)
	if max(size, len(guide)) > math.MaxInt32-1024 {
		return tableEntry{}, fmt.Errorf("column %q has a row too large for a Parquet page of 2 GiB; split it", leaf.path[0])
	}
	header := appendThrift(nil, object{1: int32(3), 2: int32(size), 3: int32(size), 8: object{
		1: int32(s.levels), 2: int32(s.levels - (hi - lo)), 3: int32(rows), 4: leaf.encoding(),
		5: int32(len(def)), 6: int32(len(rep)), 7: false,
	}})
	var crc uint32
	for _, data := range [][]byte{header, w.head, values} {
		w.write(data)
		crc = checksum(crc, data)
	}
	return tableEntry{uint32(len(header) + size), uint32(len(values)), uint32(len(guide)), checksum(crc, guide)}, nil
}

// Close writes the page index and the footer. It does not close the destination.
func (w *Writer) Close() (Info, error) {
	var tail []byte
	for _, index := range w.pageIndexes {
		start := len(tail)
		tail = appendThrift(tail, object{1: index.pages})
		index.chunk[4], index.chunk[5] = w.info.Size+int64(start), int32(len(tail)-start)
	}
	footerStart := len(tail)
	tail = appendThrift(tail, object{
		1: int32(2), 2: w.layout.elements, 3: w.info.Rows, 4: w.rowGroups,
		5: list{object{1: "ARROW:schema", 2: w.layout.arrowSchema()}},
		6: "flightsrv version 1.0.0", // of the format; readers expect this form
	})
	tail = append(le.AppendUint32(tail, uint32(len(tail)-footerStart)), magic...)
	w.write(tail)
	err := w.out.Flush()
	w.info.TailCRC, w.info.SHA256 = checksum(0, tail), hex.EncodeToString(w.digest.Sum(nil))
	return w.info, err
}
