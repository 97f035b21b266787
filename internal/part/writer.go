package part

import (
	"fmt"
	"io"
	"math"
	"math/bits"
	"slices"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/schema"
)

// pageBytes limits the average size of a chunk's pages. The first read of a row checksums its whole page.
const pageBytes = 384 << 10

// Writer writes one part.
type Writer struct {
	layout *Layout
	out    *output
	info   Info

	groups []groupRecord

	// Reused from block to block.
	levels                            levelWriter
	directories, table, head, scratch []byte
	raw, compressed                   []byte
}

// groupRecord is a row group's entry in the footer.
type groupRecord struct {
	offset, size, rawSize int64
	chunks                []chunkRecord
}

type chunkRecord struct {
	metadata, index encoded // its ColumnMetaData and its OffsetIndex
	rawSize         int64
}

// NewWriter starts a part.
func NewWriter(out io.Writer, layout *Layout, c Compression) *Writer {
	w := &Writer{layout: layout, out: newOutput(out), info: Info{Blocks: []Block{}, Compression: c}}
	w.write([]byte(magic))
	return w
}

// Size returns the bytes written so far.
func (w *Writer) Size() int64 { return w.info.Size }

func (w *Writer) write(data []byte) {
	w.out.write(data) // WriteBlock and Close return its error
	w.info.Size += int64(len(data))
}

// WriteBlock writes columns, which hold at least one row, as a row group.
func (w *Writer) WriteBlock(columns []*vector.Vector) error {
	columns, err := vector.Rewrite(w.layout.fields, columns, func(_ schema.Path, f *schema.Field, v *vector.Vector) (*vector.Vector, error) {
		return vector.ToStored(f, v), checkRange(f, v)
	})
	if err != nil {
		return err
	}
	start, block := w.info.Size, Block{Rows: int64(columns[0].Len)}
	w.directories, w.table = w.directories[:0], w.table[:0]
	var chunks []chunkRecord
	var rawSize int64
	for _, column := range columns {
		for _, path := range column.Paths() {
			chunk, err := w.writeChunk(&w.layout.leaves[len(chunks)], path, &block)
			if err != nil {
				return err
			}
			chunks, rawSize = append(chunks, chunk), rawSize+chunk.rawSize
		}
	}
	w.groups = append(w.groups, groupRecord{start, w.info.Size - start, rawSize, chunks})

	w.write(w.directories)
	w.write(w.table)
	block.Size, block.TableSize, block.TableCRC = w.info.Size-start, int64(len(w.table)), checksum(0, w.table)
	block.DirectoriesCRC = checksum(0, w.directories)
	w.info.Rows += block.Rows
	w.info.Blocks = append(w.info.Blocks, block)
	return w.out.err
}

// writeChunk writes a leaf's pages. Every page but the last has 2^shift rows, so a shift finds a row's page.
func (w *Writer) writeChunk(leaf *leaf, path []*vector.Vector, block *Block) (chunkRecord, error) {
	rows, size := path[0].Len, 1+len(path[len(path)-1].Values)
	for _, v := range path {
		size += 4 * len(v.Lengths.Offsets)
	}
	shift := bits.Len(uint(rows - 1))
	if size > pageBytes {
		shift = bits.Len(uint(pageBytes * rows / size / 2))
	}
	w.table = le.AppendUint32(w.table, uint32(shift))

	start, levels, rawSize := w.info.Size, 0, int64(0)
	var pages list
	w.levels.begin(path)
	for row := 0; row < rows; row += 1 << shift {
		offset := w.info.Size
		entry, err := w.writePage(leaf, min(1<<shift, rows-row))
		if err != nil {
			return chunkRecord{}, err
		}
		w.table = entry.appendTo(w.table, w.info.Compression)
		rawSize += int64(entry.pageSize-entry.zstdSize) + int64(entry.rawSize)
		block.Bytes += int64(entry.valuesSize) + int64(entry.directorySize)
		levels += w.levels.count
		pages = append(pages, pageLocation(offset, entry.pageSize, row))
	}
	metadata := columnMetadata(leaf, w.info.Compression, start, w.info.Size-start, rawSize, levels)
	return chunkRecord{appendThrift(nil, metadata), appendThrift(nil, object{1: pages}), rawSize}, nil
}

func (l *leaf) encoding() int32 {
	if l.physical == typeByteArray {
		return encodingDeltaLengths
	}
	return encodingPlain
}

// writePage writes the leaf's next rows as a version 2 data page, and appends their row directory.
func (w *Writer) writePage(leaf *leaf, rows int) (tableEntry, error) {
	s := &w.levels
	from := slices.Clone(s.at)
	rep, def := s.page(rows)
	directoryStart := len(w.directories)
	for i, v := range s.path {
		w.directories = appendSection(w.directories, v, from[i], s.at[i])
	}
	directory := w.directories[directoryStart:]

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
	if max(size, len(directory)) > math.MaxInt32-1<<20 {
		return tableEntry{}, fmt.Errorf("column %q has a row too large for a Parquet page of 2 GiB; split it", leaf.path[0])
	}
	entry := tableEntry{valuesSize: uint32(len(values)), directorySize: uint32(len(directory))}
	if levels := len(rep) + len(def); w.info.Compression == Zstd && size > levels { // levels are never compressed
		w.raw = append(append(w.raw[:0], w.head[levels:]...), values...)
		w.compressed = encoder().EncodeAll(w.raw, w.compressed[:0])
		w.head, values = w.head[:levels], w.compressed
		entry.zstdSize, entry.rawSize = uint32(len(w.compressed)), uint32(len(w.raw))
	}
	header := appendThrift(nil, pageHeader{
		size: len(w.head) + len(values), rawSize: size, compressed: entry.zstdSize > 0,
		rows: rows, levels: s.count, values: hi - lo, repSize: len(rep), defSize: len(def), encoding: leaf.encoding(),
	}.thrift())
	for _, data := range [][]byte{header, w.head, values} {
		w.write(data)
		entry.pageSize, entry.crc = entry.pageSize+uint32(len(data)), checksum(entry.crc, data)
	}
	entry.crc = checksum(entry.crc, directory)
	return entry, nil
}

// Close writes the page index and the footer. It does not close the destination.
func (w *Writer) Close() (Info, error) {
	var tail []byte
	var rowGroups list
	for i, g := range w.groups {
		var chunks list
		for _, c := range g.chunks {
			chunks = append(chunks, columnChunk(c.metadata, w.info.Size+int64(len(tail)), len(c.index)))
			tail = append(tail, c.index...)
		}
		rowGroups = append(rowGroups, encoded(appendThrift(nil, rowGroup(chunks, w.info.Blocks[i].Rows, g.offset, g.size, g.rawSize))))
	}
	footerStart := len(tail)
	tail = appendThrift(tail, fileMetadata(w.layout, w.info.Rows, rowGroups))
	tail = append(le.AppendUint32(tail, uint32(len(tail)-footerStart)), magic...)
	w.write(tail)
	digest, err := w.out.finish()
	w.info.TailCRC, w.info.SHA256 = checksum(0, tail), digest
	return w.info, err
}
