package stream

import (
	"context"
	"slices"
	"sync"

	"github.com/flightsrv/flightsrv/internal/part/gather"
)

// A copy is made if a quarter of its rows will be read, so that a small sample does not pay for the whole table. It is
// begun only after a small share and a few batches, since a reader may leave after a look.
const recordsPayAt, recordsBeginAt, recordsBeginAfter = 4, 64, 8

// recordReader is one stream's use of a copy by rows. It fills the copy in the background, with the blocks that streams
// have read. Until a batch's blocks are all there, the batch is gathered from columns.
type recordReader struct {
	recordFiller
	hasAll     bool  // the read has no other columns
	batchBytes int64 // the memory to gather a batch
	steps      int64
	shards     int64

	recheck     sync.Once
	stopFilling func() // may be nil
}

// newRecordReader returns nil if the read would not gain from a copy.
func (l *Loader) newRecordReader(p *Prepared, source *groupReader) *recordReader {
	read := source.groupRead
	s := p.Sources[read.source]
	if !*p.Request.Shuffle || s.RowGroups != nil || p.Request.Rows != nil {
		return nil
	}
	c := l.useRecords(s.Dataset, read)
	if c == nil {
		return nil
	}
	_, rows := p.Epoch.MaxBatchRows()
	r := &recordReader{
		recordFiller: recordFiller{c, source, l.copyBytes(p.reads)}, steps: p.Steps(), shards: p.Epoch.Shards,
		hasAll:     !slices.ContainsFunc(read.fields, func(i int) bool { return gather.RecordWidth(read.Fields[i]) == 0 }),
		batchBytes: int64(gather.NewRecords(c.layout, read.fields).Bytes(int(rows))),
	}
	if r.batchBytes*int64(len(p.reads)) > l.scratch.size/2 {
		l.leaveRecords(c)
		return nil
	}
	return r
}

// close lets the filling go on if the stream has finished, since another epoch is then likely.
func (r *recordReader) close(finished bool) {
	if !finished && r.stopFilling != nil {
		r.stopFilling()
	}
	r.source.loader.leaveRecords(r.recordCopy)
}

// gather calls use with the records, if the copy has the rows. It reports whether what use read is valid.
func (r *recordReader) gather(rows []int64, use func(records []byte)) bool {
	f := r.acquire()
	if f == nil {
		return false
	}
	defer f.release()
	r.recheck.Do(func() {
		if f.recheck() != nil {
			r.discard(f)
		}
	})
	if r.file.Load() != f || !f.has(rows) {
		return false
	}
	if f.read(func(records []byte) error { use(records); return nil }) != nil {
		r.discard(f)
		return false
	}
	return true
}

// readByColumns notes the rows and blocks of the stream's i-th batch, and starts to copy them if that will pay.
func (r *recordReader) readByColumns(i int64, rows int, blocks []int) {
	for _, block := range blocks {
		r.wanted[block].Store(true)
	}
	read, coming := r.rowsRead.Add(int64(rows)), float64(rows)*float64(r.steps-i-1)*float64(r.shards)
	pays := read >= r.rows/recordsBeginAt && float64(read)+coming >= float64(r.rows/recordsPayAt)
	isLook := i < recordsBeginAfter && read < r.rows
	if !pays || isLook || !r.claim() {
		return
	}
	all := r.source.loader.records
	ctx, stop := context.WithCancel(all.ctx)
	r.stopFilling = stop
	all.fillers.Go(func() {
		defer stop()
		r.fill(ctx)
	})
}
