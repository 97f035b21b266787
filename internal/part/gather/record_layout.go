package gather

import (
	"cmp"
	"io"
	"slices"
	"unsafe"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/schema"
)

const cacheLine = 64

// RecordLayout keeps narrow columns by rows. A shuffled row is then a few adjacent cache lines, not one for each column.
//
// A record has the values, widest first, and then a validity bit for each column that has nulls. A null is zeros.
type RecordLayout struct {
	Size    int // of a record
	columns []recordColumn
}

type recordColumn struct {
	schema.Field
	index, leaf   int // among the group's fields and leaves
	codec         part.Codec
	offset, width int
	validBit      int // from the start of the record, if the column has nulls
}

// RecordWidth returns the bytes that a column takes in a record, or 0 if it cannot be in one.
func RecordWidth(f schema.Field) int {
	if isNarrow(f) || (len(f.Shape) == 0 && vector.IsWord(f.DType.Width())) {
		return rowBytes(f)
	}
	return 0
}

// NewRecordLayout returns the layout of the fields whose indexes are in chosen. Each must have a RecordWidth.
func NewRecordLayout(fields []schema.Field, chosen []int, layout *part.Layout) *RecordLayout {
	l := &RecordLayout{}
	for _, i := range chosen {
		leaf := layout.FirstLeaf(i)
		l.columns = append(l.columns, recordColumn{Field: fields[i], index: i, leaf: leaf, codec: layout.Codec(leaf), width: RecordWidth(fields[i])})
	}
	slices.SortStableFunc(l.columns, func(a, b recordColumn) int { return cmp.Compare(b.width, a.width) })
	for i := range l.columns {
		l.columns[i].offset, l.Size = l.Size, l.Size+l.columns[i].width
	}
	bits := 8 * l.Size
	for i := range l.columns {
		if c := &l.columns[i]; c.Nulls > 0 {
			c.validBit, bits = bits, bits+1
		}
	}
	l.Size = paddedRecord((bits + 7) / 8)
	return l
}

// Equal reports whether the records of two layouts can be read alike.
func (l *RecordLayout) Equal(other *RecordLayout) bool {
	return slices.EqualFunc(l.columns, other.columns, func(a, b recordColumn) bool {
		return a.index == b.index && a.Name == b.Name && a.DType == b.DType && slices.Equal(a.Shape, b.Shape) &&
			a.Storage == b.Storage && (a.Nulls > 0) == (b.Nulls > 0)
	})
}

// paddedRecord aligns records with cache lines, if that adds at most an eighth.
func paddedRecord(size int) int {
	switch aligned := roundUp(size, cacheLine); {
	case aligned > size+size/8:
		return size
	case aligned%(8*cacheLine) == 0: // all records would compete for a few sets of the CPU's cache
		return aligned + cacheLine
	default:
		return aligned
	}
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }

// recordTileBytes is how much Write makes at once. It stays in the CPU's cache while each column is added.
const recordTileBytes = 128 << 10

// Write writes the records of a block.
func (l *RecordLayout) Write(dst io.Writer, chunks []part.Chunk, rows int) error {
	tileRows := min(rows, max(recordTileBytes/l.Size, 1))
	tile, values, valid := make([]byte, tileRows*l.Size), make([]byte, tileRows*8), make([]byte, tileRows)
	for first := 0; first < rows; first += tileRows {
		n := min(tileRows, rows-first)
		clear(tile)
		for i := range l.columns {
			c := &l.columns[i]
			if err := chunks[c.leaf].ReadRows(values[:n*c.width], valid[:n], c.codec, first); err != nil {
				return err
			}
			c.store(tile[:n*l.Size], values, valid[:n])
		}
		if _, err := dst.Write(tile[:n*l.Size]); err != nil {
			return err
		}
	}
	return nil
}

func (c *recordColumn) store(records, values, valid []byte) {
	size := len(records) / len(valid)
	switch to, values := records[c.offset:], values[:len(valid)*c.width]; c.width {
	case 1:
		storeStrided[uint8](to, values, size)
	case 2:
		storeStrided[uint16](to, values, size)
	case 4:
		storeStrided[uint32](to, values, size)
	default:
		storeStrided[uint64](to, values, size)
	}
	if c.Nulls > 0 {
		to, shift := records[c.validBit/8:], uint(c.validBit)%8
		for i, bit := range valid {
			to[i*size] |= bit << shift
		}
	}
}

func storeStrided[W vector.Word](dst, values []byte, stride int) {
	for i, value := range vector.Words[W](values) {
		*(*W)(unsafe.Pointer(&dst[i*stride])) = value
	}
}
