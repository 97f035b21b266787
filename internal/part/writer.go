package part

import (
	"io"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
	"github.com/flightsrv/flightsrv/schema"
)

// runBytes is about how much a worker encodes at a time.
const runBytes = 256 << 10

// Writer writes one part.
type Writer struct {
	// Workers is how many goroutines may encode and compress a block's pages. It does not affect the bytes.
	Workers int

	layout *Layout
	out    *output
	info   Info

	groups []groupRecord

	// Of the block and the chunk that are being written.
	block              Block
	group              groupRecord
	chunk              openChunk
	directories, table []byte

	// Reused from block to block.
	pages    []pendingPage
	encoders []pageEncoder
}

type openChunk struct {
	start, rawSize int64
	levels         int
	locations      list
}

// groupRecord is a row group's entry in the footer.
type groupRecord struct {
	offset, size, rawSize int64
	chunks                []chunkRecord
}

type chunkRecord struct {
	metadata, index encoded // its ColumnMetaData and its OffsetIndex
}

// NewWriter starts a part. It writes to out from other goroutines, one at a time, until Close returns.
func NewWriter(out io.Writer, layout *Layout, c Compression) *Writer {
	w := &Writer{Workers: 1, layout: layout, out: newOutput(out), info: Info{Blocks: []Block{}, Compression: c}}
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
	w.block, w.group = Block{Rows: int64(columns[0].Len)}, groupRecord{offset: w.info.Size}
	w.directories, w.table, w.pages = w.directories[:0], w.table[:0], w.pages[:0]
	leaves := w.layout.leaves
	for _, column := range columns {
		for _, path := range column.Paths() {
			w.pages, leaves = appendPages(w.pages, &leaves[0], path), leaves[1:]
		}
	}
	for rest := w.pages; len(rest) > 0; {
		n, err := w.encodeSome(rest)
		if err != nil {
			return err
		}
		for i := range n {
			w.writePage(&rest[i])
		}
		clear(rest[:n]) // so that their memory can be freed
		rest = rest[n:]
	}
	w.group.size = w.info.Size - w.group.offset
	w.groups = append(w.groups, w.group)

	w.write(w.directories)
	w.write(w.table)
	b := w.block
	b.Size, b.TableSize, b.TableCRC = w.info.Size-w.group.offset, int64(len(w.table)), checksum(0, w.table)
	b.DirectoriesCRC = checksum(0, w.directories)
	w.info.Rows += b.Rows
	w.info.Blocks = append(w.info.Blocks, b)
	return w.out.err
}

// encodeSome encodes the first pages side by side, two runs for each worker, and returns how many.
func (w *Writer) encodeSome(pages []pendingPage) (n int, _ error) {
	var runs [][]pendingPage
	for n < len(pages) && len(runs) < 2*w.Workers {
		start := n
		for weight := 0; n < len(pages) && weight < runBytes; n++ {
			weight += pages[n].weight
		}
		if runs = append(runs, pages[start:n]); len(runs) > len(w.encoders) {
			w.encoders = append(w.encoders, pageEncoder{})
		}
	}
	return n, parallel.Ordered(w.Workers, len(runs), func(i int) error {
		return fault.Recover(func() error { return w.encoders[i].encodeRun(runs[i], w.info.Compression) })
	})
}

// writePage writes an encoded page, and adds it to the records of its block and its chunk.
func (w *Writer) writePage(p *pendingPage) {
	c, entry := &w.chunk, p.entry
	if p.isFirst() {
		*c = openChunk{start: w.info.Size}
		w.table = le.AppendUint32(w.table, uint32(p.shift))
	}
	c.locations = append(c.locations, pageLocation(w.info.Size, entry.pageSize, p.from[0].slots))
	c.rawSize += int64(entry.pageSize-entry.zstdSize) + int64(entry.rawSize)
	c.levels += p.levels
	w.write(p.header)
	w.write(p.head)
	w.write(p.values)
	w.directories, w.table = append(w.directories, p.directory...), entry.appendTo(w.table, w.info.Compression)
	w.block.Bytes += int64(entry.valuesSize) + int64(entry.directorySize)
	if p.isLast() {
		metadata := columnMetadata(p.leaf, w.info.Compression, c.start, w.info.Size-c.start, c.rawSize, c.levels)
		w.group.chunks = append(w.group.chunks, chunkRecord{appendThrift(nil, metadata), appendThrift(nil, object{1: c.locations})})
		w.group.rawSize += c.rawSize
	}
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
