package stream

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/part/gather"
	"github.com/flightsrv/flightsrv/internal/plan"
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
	copies    bool          // the blocks are read from their copies
	records   *recordReader // may be nil
	hugePages bool          // all columns are read, and they fit in the page cache
	known     knownBlocks

	// For the current batch.
	needed  blockSet
	found   []*knownBlock    // the same blocks, after find
	held    map[int]heldFile // by its first block
	changed []*part.Info     // the parts whose files changed while they were held
}

type heldFile struct {
	*mappedPart
	part *part.Info
}

func (l *Loader) newGroupReader(d *plan.Dataset, read groupRead) *groupReader {
	return &groupReader{
		groupRead: read,
		loader:    l,
		copies:    l.usesCopies(read.ColumnGroup),
		hugePages: l.fitsRAM(d) && len(read.fields) == len(read.Fields),
		needed:    newBlockSet(read.Blocks.Len()),
		held:      make(map[int]heldFile),
	}
}

func (l *Loader) fitsRAM(d *plan.Dataset) bool { return d.FileBytes <= l.ram/2 }

// locate numbers the blocks that the batch needs. Unless into is nil, it also records each row's place among them.
func (r *groupReader) locate(rows []int64, into *gather.Rows) {
	r.needed.clear()
	if r.found = r.found[:0]; into != nil {
		into.Picks = slices.Grow(into.Picks[:0], len(rows))[:len(rows)]
	}
	for i, row := range rows {
		pick := r.Locate(row)
		if pick.Block = r.needed.add(int(pick.Block)); into != nil {
			into.Picks[i] = pick
		}
	}
}

// find looks up the needed blocks, unless it has done so since locate.
func (r *groupReader) find(ctx context.Context) (err error) {
	if len(r.found) == 0 {
		r.found, err = r.appendKnown(ctx, r.found, r.needed.list)
	}
	return err
}

// hasDamagedPart reports whether err names one of the batch's parts.
func (r *groupReader) hasDamagedPart(err error) bool {
	damage, ok := errors.AsType[*part.DamageError](err)
	return ok && slices.ContainsFunc(r.found, func(b *knownBlock) bool { return b.Part.SHA256 == damage.SHA256 })
}

// indexInFile returns a block's index in the file that it is read from.
func (r *groupReader) indexInFile(b *knownBlock) int {
	if r.copies {
		return 0
	}
	return b.Index
}

func (r *groupReader) openFile(b *knownBlock, recheck bool) (p *mappedPart, err error) {
	if r.copies {
		p, err = r.loader.openCopy(r.ColumnGroup, b.BlockRef, recheck)
	} else {
		p, err = r.loader.openPart(r.ColumnGroup, b.Part, recheck)
	}
	if err == nil {
		p.useHugePages(r.hugePages)
	}
	return p, err
}

// open adds the needed blocks to rows, and holds their files until release.
func (r *groupReader) open(ctx context.Context, rows *gather.Rows) error {
	if err := r.find(ctx); err != nil {
		return err
	}
	r.warm(ctx, rows)
	for i, b := range r.found {
		index := r.indexInFile(b)
		first := r.needed.list[i] - index
		file, ok := r.held[first]
		if !ok {
			p, err := r.openFile(b, !b.opened)
			if err != nil {
				return err
			}
			file = heldFile{p, b.Part}
			r.held[first] = file
		}
		b.opened = true
		chunks, err := file.Chunks(index)
		if err != nil {
			return err
		}
		rows.Blocks = append(rows.Blocks, chunks)
	}
	return nil
}

// readBlock calls read with a block that no batch holds. It may be called concurrently. The caller holds the block's copy, if any.
func (r *groupReader) readBlock(b *knownBlock, read func([]part.Chunk) error) error {
	p, err := r.openFile(b, true)
	if err != nil {
		return err
	}
	defer p.release()
	err = fault.Recover(func() error {
		chunks, err := p.Chunks(r.indexInFile(b))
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
	for _, p := range r.held {
		if err = cmp.Or(p.CheckEnd(), err); p.changed(now, maxAge) {
			r.changed = append(r.changed, p.part)
		}
		p.release()
	}
	clear(r.held)
	clear(rows.Blocks)
	rows.Blocks, rows.Bulk = rows.Blocks[:0], nil
	return err
}
