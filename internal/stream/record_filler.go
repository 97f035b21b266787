package stream

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/stream/blockcache"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

const (
	maxRecordWriters = 4  // they get half of the cores, since streams go on meanwhile
	recordRunBlocks  = 16 // are written by one, so that few huge pages are split between two
)

// recordFiller writes a copy by rows. Any failure only gives the copy up. If a part is damaged, streams find that themselves.
type recordFiller struct {
	*recordCopy
	source *groupReader
	keep   int64 // the bytes of block copies that must fit the disk budget too
}

// claim reports whether the caller may call fill, which it then must.
func (r recordFiller) claim() bool {
	failed := r.failed.Load()
	return (failed == nil || time.Since(*failed) >= recordsYield) && !r.filling.Swap(true)
}

// fill copies the wanted blocks that the file lacks.
func (r recordFiller) fill(ctx context.Context) {
	defer r.filling.Store(false)
	l, writers := r.source.loader, min((runtime.GOMAXPROCS(0)+1)/2, maxRecordWriters)
	release, ok := l.buffers.reserveOptional(int64(writers) * hugePage)
	if !ok {
		return
	}
	defer release()
	if r.file.Load() == nil && !l.createRecords(r.recordCopy, r.source.groupRead, r.keep) {
		r.fail(nil)
	}
	f := r.acquire()
	if f == nil {
		return
	}
	defer f.release()
	if f.isOverwritten() {
		r.discard(f)
		return
	}
	f.written.Store(0)
	defer func() { f.written.Store(f.modTime()) }()
	runs := r.missingRuns(f)
	err := parallel.Limit(ctx, writers, len(runs), func(ctx context.Context, i int) error {
		return f.fill(ctx, runs[i][0], runs[i][1], func(w *recordWriter, block int) error { return r.writeBlock(ctx, w, block) })
	})
	if err != nil && ctx.Err() == nil {
		r.discard(f)
	}
}

// missingRuns returns the first block and the end of each run.
func (r recordFiller) missingRuns(f *recordFile) (runs [][2]int) {
	for block := range r.wanted {
		if !r.wanted[block].Load() || f.blocks[block].ready.Load() {
			continue
		} else if last := len(runs) - 1; last >= 0 && runs[last][1] == block && block%recordRunBlocks != 0 {
			runs[last][1]++
		} else {
			runs = append(runs, [2]int{block, block + 1})
		}
	}
	return runs
}

func (r recordFiller) writeBlock(ctx context.Context, w *recordWriter, block int) error {
	l, g := r.source.loader, r.source.ColumnGroup
	if r.file.Load() != w.recordFile {
		return errors.New("the copy has been given up")
	}
	found, err := l.findBlocks(ctx, g, block)
	if err != nil {
		return err
	}
	b := found[0]
	if b.copy != nil {
		holder := l.copies.NewReader()
		defer holder.Close()
		if err := holder.Hold(ctx, []*blockcache.Item{b.copy}); err != nil {
			return err
		}
	}
	return r.source.readBlock(b, func(chunks []part.Chunk) error { return r.layout.Write(w, chunks, int(b.Block().Rows)) })
}
