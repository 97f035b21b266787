package order

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"unsafe"
)

const (
	runLen   = 256     // blocks that are packed together
	maxIndex = 1 << 20 // entries in the index from rows to blocks
)

// Blocks is a table of the rows and bytes of consecutive blocks. It takes about 6 bytes a block, since 100 TB
// has 12 million of them. It never changes, so all streams share it.
type Blocks struct {
	len         int
	rows, bytes int64
	largest     int64
	hasEmpty    bool
	runs        []blockRun

	index      []int32 // the block of every 2^indexShift-th row, and then the last block
	indexShift uint
}

// blockRun packs two numbers for each of its blocks, in as few bits as the largest needs: the run's rows before
// the block, and its bytes above the least. One more pair ends the last block.
type blockRun struct {
	packed               []byte
	firstRow, leastBytes int64
	rowBits, byteBits    uint8
}

// NewBlocks returns the table of some blocks.
func NewBlocks(blocks iter.Seq[Block]) *Blocks {
	var builder BlocksBuilder
	for b := range blocks {
		builder.Add(b)
	}
	return builder.Finish()
}

// BlocksBuilder makes a table block by block. The rows, and the bytes, must add up to less than 2^56.
type BlocksBuilder struct {
	table Blocks
	run   []Block
}

// Add appends a block.
func (b *BlocksBuilder) Add(block Block) {
	if b.run = append(b.run, block); len(b.run) == runLen {
		b.table.addRun(b.run)
		b.run = b.run[:0]
	}
}

// Finish returns the table. Call it once.
func (b *BlocksBuilder) Finish() *Blocks {
	t := &b.table
	t.addRun(b.run) // even if it is empty, for FirstRow(Len())
	t.indexShift = uint(bits.Len64(uint64(t.rows) / uint64(min(8*t.len+1, maxIndex))))
	t.index = make([]int32, 0, t.rows>>t.indexShift+2)
	for i := range t.len {
		for end := t.FirstRow(i + 1); int64(len(t.index))<<t.indexShift < end; {
			t.index = append(t.index, int32(i))
		}
	}
	t.index = append(t.index, int32(t.len-1))
	return t
}

func (t *Blocks) addRun(blocks []Block) {
	r := blockRun{firstRow: t.rows}
	var mostBytes int64
	for i, b := range blocks {
		if i == 0 || b.Bytes < r.leastBytes {
			r.leastBytes = b.Bytes
		}
		t.hasEmpty = t.hasEmpty || b.Rows == 0
		t.rows, t.bytes, mostBytes = t.rows+b.Rows, t.bytes+b.Bytes, max(mostBytes, b.Bytes)
	}
	t.largest = max(t.largest, mostBytes)
	r.rowBits, r.byteBits = uint8(bits.Len64(uint64(t.rows-r.firstRow))), uint8(bits.Len64(uint64(mostBytes-r.leastBytes)))
	r.packed = make([]byte, r.offset(uint(len(blocks)+1))/8+8)

	// A word is filled in a register, because writes that overlap in memory wait for each other.
	var word uint64
	var filled uint8
	rest := r.packed
	put := func(value int64, width uint8) {
		word |= uint64(value) << filled
		binary.LittleEndian.PutUint64(rest, word)
		filled += width
		word, rest, filled = word>>(filled&^7), rest[filled/8:], filled%8
	}
	var rows int64
	for _, b := range blocks {
		put(rows, r.rowBits)
		put(b.Bytes-r.leastBytes, r.byteBits)
		rows += b.Rows
	}
	put(rows, r.rowBits)
	t.runs, t.len = append(t.runs, r), t.len+len(blocks)
}

// offset returns the bit at which the i-th pair begins.
func (r *blockRun) offset(i uint) uint { return i * uint(r.rowBits+r.byteBits) }

func (r *blockRun) read(offset uint, width uint8) int64 {
	return int64(binary.LittleEndian.Uint64(r.packed[offset/8:]) >> (offset % 8) & (1<<(width&63) - 1))
}

// Len returns the number of blocks.
func (t *Blocks) Len() int { return t.len }

// Rows returns the rows of all blocks.
func (t *Blocks) Rows() int64 { return t.rows }

// Bytes returns the bytes of all blocks.
func (t *Blocks) Bytes() int64 { return t.bytes }

// Largest returns the bytes of the largest block.
func (t *Blocks) Largest() int64 { return t.largest }

// At returns the i-th block.
func (t *Blocks) At(i int) Block {
	r := &t.runs[uint(i)/runLen]
	at := r.offset(uint(i) % runLen)
	return Block{
		Rows:  r.read(at+r.offset(1), r.rowBits) - r.read(at, r.rowBits),
		Bytes: r.leastBytes + r.read(at+uint(r.rowBits), r.byteBits),
	}
}

// atEach is At for a chunk of scattered blocks. Each needs its run, and then its bits. The loops that first touch those
// are short enough for the processor to overlap their cache misses.
func (t *Blocks) atEach(indexes []int64, into *[chunk]Block) {
	for j, i := range indexes {
		into[j].Rows = int64(t.runs[uint(i)/runLen].rowBits)
	}
	for j, i := range indexes {
		r := &t.runs[uint(i)/runLen]
		at := r.offset(uint(i)%runLen) / 8
		into[j].Bytes = int64(r.packed[at] + r.packed[min(at+12, uint(len(r.packed)-1))])
	}
	for j, i := range indexes {
		into[j] = t.At(int(i))
	}
}

// FirstRow returns the rows before the i-th block. i may be Len().
func (t *Blocks) FirstRow(i int) int64 {
	r := &t.runs[uint(i)/runLen]
	return r.firstRow + r.read(r.offset(uint(i)%runLen), r.rowBits)
}

// Find returns the block that holds a row, and that block's first row. In a table of ordinary size the index
// mostly gives the block at once. That matters, as shuffled rows defeat branch prediction in a search.
func (t *Blocks) Find(row int64) (block int, firstRow int64) {
	at := row >> t.indexShift
	block, last := int(t.index[at]), int(t.index[at+1])
	for block < last {
		if middle := (block + last + 1) / 2; t.FirstRow(middle) <= row {
			block = middle
		} else {
			last = middle - 1
		}
	}
	return block, t.FirstRow(block)
}

// All yields the blocks in order, with their indexes.
func (t *Blocks) All() iter.Seq2[int, Block] {
	return func(yield func(int, Block) bool) {
		for i := 0; i < t.len && yield(i, t.At(i)); {
			i++
		}
	}
}

// Footprint returns the memory that the table takes, in bytes.
func (t *Blocks) Footprint() int64 {
	bytes := 4*cap(t.index) + cap(t.runs)*int(unsafe.Sizeof(blockRun{}))
	for _, r := range t.runs {
		bytes += len(r.packed)
	}
	return int64(bytes)
}
