package stream

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part/gather"
	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/internal/sys/machine"
)

const (
	minRecordColumns = 4
	minRecordBytes   = 4 << 20 // the columns of a smaller table stay in the CPU's cache

	recordsExpire = 10 * time.Minute // an unused copy is then deleted
	recordsYield  = time.Minute      // an unused copy then gives its room to another, and a failed one is tried again
)

// recordCopies has a Loader's copies by rows. They only add speed: without one, a stream reads the columns.
type recordCopies struct {
	minBytes int64
	isDisk   func(dir string) bool
	freeDisk func(dir string) int64

	ctx     context.Context // of the fillers, which may outlive their streams
	stop    func()
	fillers sync.WaitGroup

	mu  sync.Mutex
	all map[string]*recordCopy
}

func newRecordCopies() *recordCopies {
	ctx, stop := context.WithCancel(context.Background())
	return &recordCopies{ctx: ctx, stop: stop, minBytes: minRecordBytes, isDisk: machine.IsLocalDisk, freeDisk: machine.FreeDisk, all: make(map[string]*recordCopy)}
}

// recordCopy is some narrow columns of one group, kept by rows. It gets a file once they have been read enough.
type recordCopy struct {
	dataset    cache.ID
	layout     *gather.RecordLayout
	rows, size int64

	file     atomic.Pointer[recordFile]
	wanted   []atomic.Bool // the blocks that streams have read by columns
	rowsRead atomic.Int64  // by columns
	filling  atomic.Bool
	failed   atomic.Pointer[time.Time]

	// Under recordCopies.mu.
	users    int
	lastUsed time.Time
}

// DisableCopiesByRows suits a process that ends before it could gain from one. Call it before any stream or preload.
func (l *Loader) DisableCopiesByRows() { l.records.minBytes = math.MaxInt64 }

// recordFields returns the fields of the copy that suits a read, or nil. Reads of most of the narrow columns share a
// copy of all. A read of a few gets its own, which is quicker to make.
func recordFields(read groupRead) []int {
	var all, chosen []int
	var allBytes, chosenBytes int
	for i, f := range read.Fields {
		if width := gather.RecordWidth(f); width > 0 {
			all, allBytes = append(all, i), allBytes+width
		}
	}
	for _, i := range read.fields {
		if width := gather.RecordWidth(read.Fields[i]); width > 0 {
			chosen, chosenBytes = append(chosen, i), chosenBytes+width
		}
	}
	if len(chosen) < minRecordColumns {
		return nil
	} else if 2*chosenBytes < allBytes {
		return chosen
	}
	return all
}

// useRecords returns the copy for a read, or nil if none would be faster. The caller must call leaveRecords.
func (l *Loader) useRecords(d *plan.Dataset, read groupRead) *recordCopy {
	fields := recordFields(read)
	if fields == nil {
		return nil
	}
	key := fmt.Sprint(d.ID, read.group, fields)
	l.records.mu.Lock()
	defer l.records.mu.Unlock()
	c := l.records.all[key]
	if c == nil {
		layout := gather.NewRecordLayout(read.Fields, fields, read.Layout)
		c = &recordCopy{dataset: d.ID, layout: layout, rows: d.Rows, size: d.Rows * int64(layout.Size)}
		// Nulls and bools take more room in records, which must not push a large dataset out of the page cache.
		if c.size < l.records.minBytes || c.size > min(l.recordsLimit(), max(2*read.RowBytes, l.ram/16)) {
			return nil
		}
		c.wanted = make([]atomic.Bool, read.Blocks.Len())
		l.records.all[key] = c
	}
	c.users++
	return c
}

// recordsLimit is for all copies together. While one is made, the columns must fit in the page cache beside it.
func (l *Loader) recordsLimit() int64 { return l.ram / 3 }

func (l *Loader) leaveRecords(c *recordCopy) {
	l.records.mu.Lock()
	defer l.records.mu.Unlock()
	c.users, c.lastUsed = c.users-1, time.Now()
}

// deleteRecords deletes the copies that have not been used for some time, those of deleted datasets, and those that
// fill the disk.
func (l *Loader) deleteRecords(unusedFor time.Duration) {
	l.records.mu.Lock()
	defer l.records.mu.Unlock()
	isDeleted := func(c *recordCopy) bool {
		return !l.cache.IsRemote() && errors.Is(l.cache.CheckCached(context.Background(), c.dataset), fault.NotFound)
	}
	for key, c := range l.records.all {
		if c.users == 0 && !c.filling.Load() && (time.Since(c.lastUsed) >= unusedFor || isDeleted(c)) {
			delete(l.records.all, key)
			c.discard(c.file.Load())
		} else if f := c.file.Load(); f != nil && l.records.freeDisk(l.copies.Dir()) < c.size { // conversions and checkpoints need it more
			c.discard(f)
		}
	}
}

// createRecords gives a copy its file, if there is room beside keep bytes of block copies. It reports whether it did.
func (l *Loader) createRecords(c *recordCopy, read groupRead, keep int64) bool {
	if dir, _ := l.cache.CopyDir(); !l.records.isDisk(dir) {
		return false
	} else if _, err := l.copies.Limit(); err != nil {
		return false
	}
	if l.tryCreateRecords(c, read, keep) {
		return true
	}
	l.deleteRecords(recordsYield)
	return l.tryCreateRecords(c, read, keep)
}

func (l *Loader) tryCreateRecords(c *recordCopy, read groupRead, keep int64) bool {
	l.records.mu.Lock()
	defer l.records.mu.Unlock()
	total := c.size
	for _, other := range l.records.all {
		if other.file.Load() != nil {
			total += other.size
		}
	}
	if total > l.recordsLimit() || total > l.records.freeDisk(l.copies.Dir())/3 {
		return false
	}
	f, err := createRecordFile(l.copies.Dir(), read.ColumnGroup, c.layout.Size, c.size)
	if err != nil {
		return false
	}
	f.loan = l.copies.NewLoan(func() { c.fail(f) })
	c.file.Store(f)
	if !f.loan.Take(c.size, keep) {
		c.fail(f)
		return false
	}
	return true
}

// acquire returns the file, which the caller must release, or nil.
func (c *recordCopy) acquire() *recordFile {
	if f := c.file.Load(); f != nil && f.references.retain() {
		return f
	}
	return nil
}

// fail gives up a file, which may be nil, and delays the next try.
func (c *recordCopy) fail(f *recordFile) {
	c.failed.Store(new(time.Now()))
	c.rowsRead.Store(0)
	if f != nil && c.file.CompareAndSwap(f, nil) {
		f.release()
	}
}

// discard is fail, and also returns the file's share of the disk budget.
func (c *recordCopy) discard(f *recordFile) {
	if c.fail(f); f != nil {
		f.loan.Return()
	}
}
