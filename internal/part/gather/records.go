package gather

import (
	"slices"
	"unsafe"

	"github.com/flightsrv/flightsrv/internal/column/vector"
)

const (
	tileRows     = 8             // are transposed together
	recordsAhead = 24            // are prefetched
	bandBytes    = 4 * cacheLine // of a record are read in one pass, so that the columns being written stay in the CPU's cache
)

// Records gathers records, and transposes some of their columns. It is not safe for concurrent use.
type Records struct {
	size    int
	columns map[int]*transposed // by the index of the field
	lanes   []lane              // by offset
	nulls   int                 // the columns that have any
	moves   []laneMove          // for each lane, in the current batch
}

// lane is a word of the record that becomes an array: the values of a column, or eight validity bits.
type lane struct{ offset, width int }

// laneMove is a lane's offset in a record, and the offset of its array in the batch's memory.
type laneMove struct{ from, to uintptr }

type transposed struct {
	*recordColumn
	lane, validLane int
	stored, values  *vector.Vector // values is the leaf of stored
	fill            func(rows int)
}

// NewRecords returns a Records for those of the layout's fields whose indexes are in chosen.
func NewRecords(layout *RecordLayout, chosen []int) *Records {
	r := &Records{size: layout.Size, columns: make(map[int]*transposed)}
	isChosen := make(map[int]bool)
	for _, index := range chosen {
		isChosen[index] = true
	}
	var nullable []*transposed
	for i := range layout.columns {
		c := &transposed{recordColumn: &layout.columns[i], lane: len(r.lanes)}
		if !isChosen[c.index] {
			continue
		}
		c.stored, c.values, c.fill = uniformVector(c.Field)
		if r.columns[c.index], r.lanes = c, append(r.lanes, lane{c.offset, c.width}); c.Nulls > 0 {
			nullable = append(nullable, c)
		}
	}
	for _, c := range nullable {
		if next := (lane{c.validBit / 8, 1}); r.lanes[len(r.lanes)-1] != next {
			r.lanes = append(r.lanes, next)
		}
		c.validLane = len(r.lanes) - 1
	}
	r.nulls, r.moves = len(nullable), make([]laneMove, len(r.lanes))
	return r
}

// Columns returns the number of columns that it gathers.
func (r *Records) Columns() int { return len(r.columns) }

// arrayBytes is an odd number of cache lines, so that the arrays do not compete for the same sets of the CPU's cache.
func arrayBytes(rows, width int) int {
	return roundUp(roundUp(rows, tileRows)*width, cacheLine) | cacheLine
}

// Bytes returns the memory that Gather needs.
func (r *Records) Bytes(rows int) int {
	bytes := r.nulls * arrayBytes(rows, 1)
	for _, l := range r.lanes {
		bytes += arrayBytes(rows, l.width)
	}
	return bytes
}

// RecordRows are some rows of one or more tables of records.
type RecordRows struct {
	Records [][]byte // of each table
	Sources []int32  // the table of each row; nil if there is one
	Rows    []int64
}

func (r *RecordRows) record(i, size int) []byte {
	records := r.Records[0]
	if r.Sources != nil {
		records = r.Records[r.Sources[i]]
	}
	return records[int(r.Rows[i])*size:][:size:size]
}

// Gather copies at least one row into memory, where a Locator then finds them.
func (r *Records) Gather(from RecordRows, memory []byte) {
	rows := from.Rows
	memory, used := memory[:r.Bytes(len(rows))], 0
	for i, l := range r.lanes {
		r.moves[i], used = laneMove{uintptr(l.offset), uintptr(used)}, used+arrayBytes(len(rows), l.width)
	}
	for lo, hi := 0, 0; lo < len(r.lanes); lo = hi {
		for hi < len(r.lanes) && r.lanes[hi].offset < r.lanes[lo].offset+bandBytes {
			hi++
		}
		r.gatherBand(&from, memory, lo, hi)
	}
	for _, c := range r.columns {
		c.stored.Reset()
		c.fill(len(rows))
		if c.Nulls > 0 {
			valid := unsafe.Slice((*bool)(unsafe.Pointer(&memory[used])), arrayBytes(len(rows), 1))
			c.findNulls(valid, memory[r.moves[c.validLane].to:], len(rows))
			used += len(valid)
		}
		values := memory[r.moves[c.lane].to:][:len(rows)*c.width]
		c.values.SetSlots(func(dst []byte, from int) { copy(dst, values[from:]) })
	}
}

// gatherBand transposes lanes lo to hi.
func (r *Records) gatherBand(picked *RecordRows, memory []byte, lo, hi int) {
	rows, from, to := len(picked.Rows), r.lanes[lo].offset, r.lanes[hi-1].offset+r.lanes[hi-1].width
	var byWidth [9][]laneMove // the lanes of one width are adjacent
	for end := lo; lo < hi; lo = end {
		for end < hi && r.lanes[end].width == r.lanes[lo].width {
			end++
		}
		byWidth[r.lanes[lo].width] = r.moves[lo:end]
	}
	for i := range min(recordsAhead, rows) {
		prefetch(picked.record(i, r.size)[from:to])
	}
	var tile [tileRows]unsafe.Pointer
	for at, base := 0, unsafe.Pointer(&memory[0]); at < rows; at += tileRows {
		for i := range tile {
			if ahead := at + i + recordsAhead; ahead < rows {
				prefetch(picked.record(ahead, r.size)[from:to])
			}
			tile[i] = unsafe.Pointer(&picked.record(min(at+i, rows-1), r.size)[0])
		}
		transpose[uint64](base, 8*at, &tile, byWidth[8])
		transpose[uint32](base, 4*at, &tile, byWidth[4])
		transpose[uint16](base, 2*at, &tile, byWidth[2])
		transpose[uint8](base, at, &tile, byWidth[1])
	}
}

// transpose keeps the records' addresses in registers, so that each value is one load and one store. It adds
// offset itself, because for a width with no lanes that would point beyond dst.
//
//go:noinline
func transpose[W vector.Word](dst unsafe.Pointer, offset int, tile *[tileRows]unsafe.Pointer, moves []laneMove) {
	a, b, c, d, e, f, g, h := tile[0], tile[1], tile[2], tile[3], tile[4], tile[5], tile[6], tile[7]
	for _, m := range moves {
		to := (*[tileRows]W)(unsafe.Add(dst, m.to+uintptr(offset)))
		to[0] = *(*W)(unsafe.Add(a, m.from))
		to[1] = *(*W)(unsafe.Add(b, m.from))
		to[2] = *(*W)(unsafe.Add(c, m.from))
		to[3] = *(*W)(unsafe.Add(d, m.from))
		to[4] = *(*W)(unsafe.Add(e, m.from))
		to[5] = *(*W)(unsafe.Add(f, m.from))
		to[6] = *(*W)(unsafe.Add(g, m.from))
		to[7] = *(*W)(unsafe.Add(h, m.from))
	}
}

// findNulls takes the column's bit from each byte of flags, eight rows at a time.
func (c *transposed) findNulls(valid []bool, flags []byte, rows int) {
	const lowBits = 0x0101010101010101
	words, shift, present := vector.Words[uint64](vector.BoolBytes(valid))[:(rows+7)/8], uint(c.validBit)%8, 0
	clear(flags[rows : 8*len(words)])
	for some := range slices.Chunk(words, 31) { // so few that their bytes add up to less than 256
		var sums uint64
		for i, word := range vector.Words[uint64](flags)[:len(some)] {
			some[i] = word >> shift & lowBits
			sums += some[i]
		}
		flags, present = flags[8*len(some):], present+int(sums*lowBits>>56)
	}
	if c.values.Nulls = rows - present; present < rows {
		c.values.Valid = valid[:rows]
	}
}
