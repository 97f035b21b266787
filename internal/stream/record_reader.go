package stream

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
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
	loader     *Loader
	read       groupRead
	hasAll     bool  // the read has no other columns
	batchBytes int64 // the memory to gather a batch
	steps      int64
	shards     int64
	keep       int64 // the bytes of block copies that the stream needs

	recheck sync.Once
	ctx     context.Context
	stop    func()
	filler  sync.WaitGroup
}

// newRecordReader returns nil if the read would not gain from a copy.
func (l *Loader) newRecordReader(ctx context.Context, p *Prepared, read groupRead) *recordReader {
	c := l.useRecords(p, read)
	if c == nil {
		return nil
	}
	_, rows := p.Epoch.MaxBatchRows()
	r := &recordReader{
		recordCopy: c, loader: l, read: read, steps: p.Steps(), shards: p.Epoch.Shards,
		hasAll:     !slices.ContainsFunc(read.fields, func(i int) bool { return gather.RecordWidth(read.Fields[i]) == 0 }),
		batchBytes: int64(gather.NewRecords(c.layout, read.fields).Bytes(int(rows))),
	}
	if r.batchBytes*int64(len(p.reads)) > l.scratch.size {
		l.leaveRecords(c)
		return nil
	}
	for _, g := range p.reads {
		if l.usesCopies(g.ColumnGroup) {
			r.keep += g.CopyBytes
		}
	}
	r.ctx, r.stop = context.WithCancel(ctx)
	return r
}

func (r *recordReader) close() {
	r.stop()
	r.filler.Wait()
	r.loader.leaveRecords(r.recordCopy)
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
	r.filler.Go(func() {
		defer r.filling.Store(false)
		workers := min((runtime.GOMAXPROCS(0)+1)/2, recordWorkers)
		release, ok := r.loader.buffers.reserveOptional(int64(workers) * hugePage)
		if !ok {
			return
		}
		defer release()
		if r.file.Load() == nil && !r.loader.createRecords(r.recordCopy, r.read, r.keep) {
			r.fail(nil)
		} else if f := r.acquire(); f != nil {
			defer f.release()
			if err := r.fill(f, workers); err != nil && r.ctx.Err() == nil { // if a part is damaged, the stream finds that itself
				r.discard(f)
			}
		}
	})
}

// fill copies the wanted blocks that the file lacks.
func (r *recordReader) fill(f *recordFile, workers int) error {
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
	return parallel.Limit(r.ctx, workers, len(runs), func(ctx context.Context, i int) error {
		return f.fill(ctx, runs[i][0], runs[i][1], func(w *recordWriter, block int) error {
			if r.file.Load() != f {
				return errors.New("the copy has been given up")
			}
			return r.writeBlock(ctx, w, block)
		})
	})
}

func (r *recordReader) writeBlock(ctx context.Context, w *recordWriter, block int) error {
	l, g := r.loader, r.read.ColumnGroup
	file, index, open := g.Blocks[block].Part, g.Blocks[block].InPart, l.openPart
	if l.usesCopies(g) {
		holder := l.copies.NewReader()
		defer holder.Close()
		if err := holder.Hold(ctx, []*blockcache.Item{l.newCopy(g, block)}); err != nil {
			return err
		}
		file, index, open = block, 0, l.openCopy
	}
	p, err := open(g, file, true)
	if err != nil {
		return err
	}
	defer p.release()
	err = fault.Recover(func() error {
		chunks, err := p.Chunks(index)
		if err != nil {
			return err
		}
		return r.layout.Write(w, chunks, int(g.Blocks[block].Rows))
	})
	if err = cmp.Or(err, p.CheckEnd()); p.changed(time.Now(), 0) {
		return errors.New("a part has changed")
	}
	return err
}
