package stream

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/part/gather"
	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/internal/stream/blockcache"
)

// A stat costs more than copying a row. So with more than 8 files in a batch, stat each at most every 20 ms.
const manyFiles, statInterval = 8, 20 * time.Millisecond

// groupRead is what a request reads from one column group of one source.
type groupRead struct {
	*plan.ColumnGroup
	source  int
	group   int   // among the source's
	fields  []int // among the group's
	columns []int // the same, among the source's
}

// readsOf lists the groups in the order of their sources. A source from which no column is read gets its first.
func readsOf(p *Prepared) (reads []groupRead) {
	for source, s := range p.Sources {
		groups := make([]groupRead, len(s.ColumnGroups))
		for _, column := range p.pipeline.Reads[source] {
			at := s.Places[column]
			groups[at.Group].fields, groups[at.Group].columns = append(groups[at.Group].fields, at.Field), append(groups[at.Group].columns, column)
		}
		for i, read := range groups {
			if read.ColumnGroup, read.source, read.group = s.ColumnGroups[i], source, i; read.fields != nil || (i == 0 && p.pipeline.Reads[source] == nil) {
				reads = append(reads, read)
			}
		}
	}
	return reads
}

// groupReader opens the blocks of one group for a stream. A file here is a part, or a block's copy.
type groupReader struct {
	groupRead
	loader    *Loader
	copies    []*blockcache.Item // by block, made on first use; nil if the parts are mapped directly
	records   *recordReader      // may be nil
	checked   []bool             // the files that this stream has opened before
	hugePages bool               // all columns are read, and they fit in the page cache

	// For the current batch.
	needed  []int   // its blocks
	slots   []int32 // by block: 1 + its index in needed, or 0
	held    map[int]*mappedPart
	changed []int // the files that changed while they were held
}

func (l *Loader) newGroupReader(d *plan.Dataset, read groupRead) *groupReader {
	r := &groupReader{
		groupRead: read,
		loader:    l,
		checked:   make([]bool, max(len(read.Parts), len(read.Blocks))),
		hugePages: l.fitsRAM(d) && len(read.fields) == len(read.Fields),
		slots:     make([]int32, len(read.Blocks)),
		held:      make(map[int]*mappedPart),
	}
	if l.usesCopies(read.ColumnGroup) {
		r.copies = make([]*blockcache.Item, len(read.Blocks))
	}
	return r
}

func (l *Loader) fitsRAM(d *plan.Dataset) bool { return d.FileBytes <= l.ram/2 }

func (r *groupReader) copy(block int) *blockcache.Item {
	if r.copies[block] == nil {
		r.copies[block] = r.loader.newCopy(r.ColumnGroup, block)
	}
	return r.copies[block]
}

// locate finds the blocks that the batch needs. Unless into is nil, it also records each row's place among them.
func (r *groupReader) locate(rows []int64, into *gather.Rows) {
	for _, block := range r.needed {
		r.slots[block] = 0
	}
	if r.needed = r.needed[:0]; into != nil {
		into.Picks = slices.Grow(into.Picks[:0], len(rows))[:len(rows)]
	}
	for i, row := range rows {
		pick := r.Locate(row)
		if r.slots[pick.Block] == 0 {
			r.needed = append(r.needed, int(pick.Block))
			r.slots[pick.Block] = int32(len(r.needed))
		}
		if into != nil {
			into.Picks[i] = gather.Pick{Block: r.slots[pick.Block] - 1, Row: pick.Row}
		}
	}
}

func (r *groupReader) hasDamagedPart(err error) bool {
	damage, ok := errors.AsType[*part.DamageError](err)
	return ok && slices.ContainsFunc(r.Parts, func(p part.Info) bool { return p.SHA256 == damage.SHA256 })
}

// fileOf returns the file that holds a block, the block's index in it, and the function that opens it.
func (r *groupReader) fileOf(block int) (file, index int, open func(*plan.ColumnGroup, int, bool) (*mappedPart, error)) {
	if r.copies != nil {
		return block, 0, r.loader.openCopy
	}
	return r.Blocks[block].Part, r.Blocks[block].InPart, r.loader.openPart
}

// open adds the needed blocks to rows, and holds their files until release.
func (r *groupReader) open(rows *gather.Rows) (err error) {
	for _, block := range r.needed {
		file, index, open := r.fileOf(block)
		p := r.held[file]
		if p == nil {
			if p, err = open(r.ColumnGroup, file, !r.checked[file]); err != nil {
				return err
			}
			r.held[file], r.checked[file] = p, true
			p.useHugePages(r.hugePages)
		}
		chunks, err := p.Chunks(index)
		if err != nil {
			return err
		}
		rows.Blocks = append(rows.Blocks, chunks)
	}
	return nil
}

// readBlock calls read with a block that no batch holds. It may be called concurrently. The caller holds the block's copy, if any.
func (r *groupReader) readBlock(block int, read func([]part.Chunk) error) error {
	file, index, open := r.fileOf(block)
	p, err := open(r.ColumnGroup, file, true)
	if err != nil {
		return err
	}
	defer p.release()
	p.useHugePages(r.hugePages)
	err = fault.Recover(func() error {
		chunks, err := p.Chunks(index)
		if err != nil {
			return err
		}
		return read(chunks)
	})
	if err = cmp.Or(err, p.CheckEnd()); p.changed(time.Now(), 0) {
		return errors.New("a part has changed")
	}
	return err
}

// release also records which files have changed. A page's checksum is checked only once, so a change
// makes the batch invalid. So does a deletion, since the file may have been written first.
func (r *groupReader) release(rows *gather.Rows) (err error) {
	now, maxAge := time.Now(), time.Duration(0)
	if len(r.held) > manyFiles {
		maxAge = statInterval
	}
	for file, p := range r.held {
		if err = cmp.Or(p.CheckEnd(), err); p.changed(now, maxAge) {
			r.changed = append(r.changed, file)
		}
		p.release()
	}
	clear(r.held)
	clear(rows.Blocks)
	rows.Blocks, rows.Bulk = rows.Blocks[:0], nil
	return err
}
