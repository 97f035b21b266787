package stream

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"os"
	"sync/atomic"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/internal/stream/blockcache"
	"github.com/flightsrv/flightsrv/internal/sys/mmap"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

const (
	hugePage = 2 << 20 // aligned writes of this size let Linux cache a file in huge pages
	endMark  = 0xff    // the file's last byte
)

var (
	castagnoli    = crc32.MakeTable(crc32.Castagnoli)
	errBadRecords = errors.New("a copy by rows has gone bad")
)

// recordFile holds a record for each row of a group, and is filled block by block. It has no name, so the system
// deletes it however this process ends.
type recordFile struct {
	file       *os.File
	mapping    *mmap.File
	loan       *blockcache.Loan
	group      *plan.ColumnGroup
	recordSize int64
	blocks     []recordBlock
	missing    atomic.Int64 // the blocks that are not ready
	checked    atomic.Pointer[time.Time]
	written    atomic.Int64 // the file's modTime after the last filling; 0 during one
	references references
}

type recordBlock struct {
	ready atomic.Bool
	crc   uint32
}

func createRecordFile(dir string, g *plan.ColumnGroup, recordSize int, size int64) (*recordFile, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil { // a cleanup tool may have deleted it
		return nil, err
	}
	file, err := os.CreateTemp(dir, "*"+blockcache.PartialSuffix)
	if err != nil {
		return nil, err
	}
	f := &recordFile{file: file, group: g, recordSize: int64(recordSize), blocks: make([]recordBlock, g.Blocks.Len())}
	if _, err = file.WriteAt([]byte{endMark}, size); err == nil {
		f.mapping, err = mmap.Open(file.Name())
	}
	if err = cmp.Or(err, os.Remove(file.Name())); err != nil {
		f.close()
		return nil, err
	}
	f.mapping.UseHugePages()
	f.missing.Store(int64(len(f.blocks)))
	f.checked.Store(new(time.Now()))
	f.references.Store(1)
	return f, nil
}

func (f *recordFile) release() {
	if f.references.Add(-1) == 0 {
		f.close()
	}
}

func (f *recordFile) close() {
	if f.mapping != nil {
		f.mapping.Close()
	}
	_ = f.file.Close()
}

func (f *recordFile) modTime() int64 {
	info, err := f.file.Stat()
	if err != nil {
		return -1
	}
	return info.ModTime().UnixNano()
}

// isOverwritten reports whether another process has written to the file, as it can through /proc. During a filling,
// that cannot be seen.
func (f *recordFile) isOverwritten() bool {
	written := f.written.Load()
	return written != 0 && f.modTime() != written && f.written.Load() == written
}

// has reports whether all the rows are ready.
func (f *recordFile) has(rows []int64) bool {
	if f.missing.Load() == 0 {
		return true
	}
	for _, row := range rows {
		if !f.blocks[f.group.Locate(row).Block].ready.Load() {
			return false
		}
	}
	return true
}

// read calls use with the file's bytes. It fails if the disk cannot read them, or the file has been changed.
func (f *recordFile) read(use func(records []byte) error) error {
	return fault.Recover(func() error {
		data := f.mapping.Data
		if err := use(data); err != nil || (data[len(data)-1] == endMark && !f.isOverwritten()) {
			return err
		}
		return errBadRecords
	})
}

func (f *recordFile) checkBlock(block int) error {
	start, end := f.group.Blocks.FirstRow(block)*f.recordSize, f.group.Blocks.FirstRow(block+1)*f.recordSize
	return f.read(func(records []byte) error {
		if crc32.Checksum(records[start:end], castagnoli) != f.blocks[block].crc {
			return errBadRecords
		}
		return nil
	})
}

// recheck verifies the ready blocks again, if that was last done long ago.
func (f *recordFile) recheck() error {
	if time.Since(*f.checked.Load()) < recheckAfter {
		return nil
	}
	err := parallel.Each(context.Background(), len(f.blocks), func(_ context.Context, block int) error {
		if !f.blocks[block].ready.Load() {
			return nil
		}
		return f.checkBlock(block)
	})
	if err == nil {
		f.checked.Store(new(time.Now()))
	}
	return err
}

// recordWriter writes consecutive blocks of a recordFile, in pieces that end where huge pages do.
type recordWriter struct {
	*recordFile
	buffer []byte
	offset int64 // of the buffer in the file
	crc    uint32
}

func (w *recordWriter) Write(data []byte) (int, error) {
	w.crc = crc32.Update(w.crc, castagnoli, data)
	for rest := data; len(rest) > 0; {
		room := hugePage - int(w.offset%hugePage) - len(w.buffer)
		n := min(room, len(rest))
		if w.buffer, rest = append(w.buffer, rest[:n]...), rest[n:]; n == room {
			if err := w.flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(data), nil
}

func (w *recordWriter) flush() error {
	_, err := w.file.WriteAt(w.buffer, w.offset)
	w.buffer, w.offset = w.buffer[:0], w.offset+int64(len(w.buffer))
	return err
}

// fill calls write for consecutive blocks until ctx ends. Those that were written are verified, and become ready.
func (f *recordFile) fill(ctx context.Context, first, end int, write func(w *recordWriter, block int) error) error {
	buffer, free, err := mmap.Anonymous(hugePage)
	if err != nil {
		return err
	}
	defer free()
	w, done := &recordWriter{recordFile: f, buffer: buffer[:0], offset: f.group.Blocks.FirstRow(first) * f.recordSize}, first
	for ; done < end && ctx.Err() == nil; done++ {
		if err := write(w, done); err != nil {
			return err
		}
		f.blocks[done].crc, w.crc = w.crc, 0
	}
	if err := w.flush(); err != nil {
		return err
	}
	for block := first; block < done; block++ {
		if err := f.checkBlock(block); err != nil {
			return err
		}
		f.blocks[block].ready.Store(true)
		f.missing.Add(-1)
	}
	return nil
}
