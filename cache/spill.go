package cache

import (
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/flightsrv/flightsrv/cache/internal/page"
	"github.com/flightsrv/flightsrv/internal/part"
)

// spill keeps the records of reused blocks in a staged file until they are published. Those of 100 TB would take
// 500 MB of memory.
type spill struct {
	records atomic.Int64 // that it has been given
	size    atomic.Int64

	once sync.Once
	file *os.File
	err  error
}

// spillBlocks replaces the parts' Blocks with Spilled, once the draft has more than a manifest without pages can.
func (d *Draft) spillBlocks(parts []Part) error {
	s := &d.spill
	for i, p := range parts {
		if s.records.Add(int64(recordsOf(p))) <= int64(d.cache.paging.Above) || len(p.Blocks) == 0 {
			continue
		}
		if s.once.Do(func() { s.file, s.err = d.Stage() }); s.err != nil {
			return s.err
		}
		record := page.Records{}.Append(p)
		size, crc := len(record), crc32.ChecksumIEEE(record)
		offset := s.size.Add(int64(size)) - int64(size)
		if _, err := s.file.WriteAt(record, offset); err != nil {
			return err
		}
		parts[i].Blocks, parts[i].Spilled = nil, func() ([]part.Block, error) { return s.read(offset, size, crc) }
	}
	return nil
}

func (s *spill) read(offset int64, size int, crc uint32) ([]part.Block, error) {
	record := make(page.Records, size)
	if _, err := s.file.ReadAt(record, offset); err != nil {
		return nil, err
	}
	ref, err := record.Find(0)
	if err != nil || crc32.ChecksumIEEE(record) != crc {
		return nil, fmt.Errorf("%s has changed since it was written; check its disk, and convert again", s.file.Name())
	}
	return ref.Part.Blocks, nil
}

// wholeParts returns the parts with any blocks that were spilled.
func wholeParts(parts []Part) (_ []Part, err error) {
	parts = slices.Clone(parts)
	for i := 0; i < len(parts) && err == nil; i++ {
		parts[i], err = parts[i].Whole()
	}
	return parts, err
}
