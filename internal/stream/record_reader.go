package stream

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/part/gather"
	"github.com/flightsrv/flightsrv/internal/stream/blockcache"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

const (
	// Copying a row costs about a quarter of gathering it from columns. So a copy pays if that share of the rows is
	// read. It is begun only after a few batches and a small share, since a reader may leave after a look.
	recordsPayAt, recordsBeginAt, recordsBeginAfter = 4, 64, 8

	recordWorkers   = 4
	recordRunBlocks = 16 // are written by one worker, so that few huge pages are split between two
)

// recordReader is one stream's use of a copy by rows. It fills the copy in the background, with the blocks that streams
// have read. Until a batch's blocks are all there, the batch is gathered from columns.
type recordReader struct {
	*recordCopy
	source     *groupReader
	hasAll     bool  // the read has no other columns
	batchBytes int64 // the memory to gather a batch
	steps      int64
	shards     int64
	keep       int64 // the bytes of block copies that the stream needs

	recheck     sync.Once
	stopFilling func() // may be nil
}

// newRecordReader returns nil if the read would not gain from a copy.
func (l *Loader) newRecordReader(p *Prepared, source *groupReader) *recordReader {
	read := source.groupRead
	c := l.useRecords(p, read)
	if c == nil {
		return nil
	}
	_, rows := p.Epoch.MaxBatchRows()
	r := &recordReader{
		recordCopy: c, source: source, steps: p.Steps(), shards: p.Epoch.Shards,
		hasAll:     !slices.ContainsFunc(read.fields, func(i int) bool { return gather.RecordWidth(read.Fields[i]) == 0 }),
		batchBytes: int64(gather.NewRecords(c.layout, read.fields).Bytes(int(rows))),
	}
	if r.batchBytes*int64(len(p.reads)) > l.scratch.size/2 {
		l.leaveRecords(c)
		return nil
	}
	for _, g := range p.reads {
		if l.usesCopies(g.ColumnGroup) {
			r.keep += g.CopyBytes
		}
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
	if failed := r.failed.Load(); !pays || isLook || (failed != nil && time.Since(*failed) < recordsYield) || r.filling.Swap(true) {
		return
	}
	l := r.source.loader
	ctx, stop := context.WithCancel(l.records.ctx)
	r.stopFilling = stop
	l.records.fillers.Go(func() {
		defer stop()
		defer r.filling.Store(false)
		workers := min((runtime.GOMAXPROCS(0)+1)/2, recordWorkers)
		release, ok := l.buffers.reserveOptional(int64(workers) * hugePage)
		if !ok {
			return
		}
		defer release()
		if r.file.Load() == nil && !l.createRecords(r.recordCopy, r.source.groupRead, r.keep) {
			r.fail(nil)
		} else if f := r.acquire(); f != nil {
			defer f.release()
			if err := r.fill(ctx, f, workers); err != nil && ctx.Err() == nil { // if a part is damaged, the stream finds that itself
				r.discard(f)
			}
		}
	})
}

// fill copies the wanted blocks that the file lacks.
func (r *recordReader) fill(ctx context.Context, f *recordFile, workers int) error {
	var runs [][2]int
	for block := range r.wanted {
		if !r.wanted[block].Load() || f.blocks[block].ready.Load() {
			continue
		} else if last := len(runs) - 1; last >= 0 && runs[last][1] == block && block%recordRunBlocks != 0 {
			runs[last][1]++
		} else {
			runs = append(runs, [2]int{block, block + 1})
		}
	}
	return parallel.Limit(ctx, workers, len(runs), func(ctx context.Context, i int) error {
		return f.fill(ctx, runs[i][0], runs[i][1], func(w *recordWriter, block int) error {
			if r.file.Load() != f {
				return errors.New("the copy has been given up")
			}
			return r.writeBlock(ctx, w, block)
		})
	})
}

func (r *recordReader) writeBlock(ctx context.Context, w *recordWriter, block int) error {
	l, g := r.source.loader, r.source.ColumnGroup
	if l.usesCopies(g) {
		holder := l.copies.NewReader()
		defer holder.Close()
		if err := holder.Hold(ctx, []*blockcache.Item{l.newCopy(g, block)}); err != nil {
			return err
		}
	}
	return r.source.readBlock(block, func(chunks []part.Chunk) error { return r.layout.Write(w, chunks, int(g.Blocks[block].Rows)) })
}
