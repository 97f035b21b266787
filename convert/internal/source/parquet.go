package source

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/flightsrv/flightsrv/internal/ipcguard"
)

const (
	parquetMagic = "PAR1"
	// A segment is the fewest row groups that hold this many bytes before compression.
	parquetSegmentBytes = 64 << 20
	// What the library holds for a column: a page and a dictionary, each before and after decoding.
	parquetPagesMemory  = 4 << 20
	parquetReaderMemory = 32 << 10 // and its buffers
)

// parquetFile reads through the library, but takes its types from parquetSchema.
type parquetFile struct {
	*pqarrow.FileReader
	raw    *file.Reader
	schema *arrow.Schema
}

func withParquet(path string, fn func(*parquetFile) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := checkParquetEnds(f); err != nil {
		return err
	}
	allocator := &ipcguard.Allocator{}
	properties := parquet.NewReaderProperties(allocator)
	properties.BufferedStreamEnabled = true // or it reads whole column chunks
	properties.MaxCompressedPageSize, properties.MaxUncompressedPageSize = 1<<31, 1<<31
	p := &parquetFile{}
	if p.raw, err = file.NewParquetReader(f, file.WithReadProps(properties)); err != nil {
		return fmt.Errorf("its Parquet footer is damaged: %w", err)
	}
	origin := takeOriginSchema(p.raw.MetaData())
	if p.FileReader, err = pqarrow.NewFileReader(p.raw, pqarrow.ArrowReadProperties{}, allocator); err != nil {
		return err
	}
	plain, err := p.Schema()
	if err != nil {
		return err
	}
	p.schema = restoreSchema(plain, origin)
	return fn(p)
}

func checkParquetEnds(f *os.File) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	var head [4]byte
	var tail [8]byte
	_, _ = f.ReadAt(head[:], 0) // a file too short for these fails below
	_, _ = f.ReadAt(tail[:], info.Size()-8)
	switch {
	case string(tail[4:]) == "PARE":
		return errors.New("it is encrypted Parquet; decrypt it first")
	case string(head[:]) != parquetMagic:
		return errors.New("it is not a Parquet file: it does not start with PAR1")
	case string(tail[4:]) != parquetMagic, int64(binary.LittleEndian.Uint32(tail[:])) > info.Size()-12:
		return errors.New("it is truncated: its Parquet footer is missing; copy or write it again")
	}
	return nil
}

// rowGroups are the row groups of one segment.
type rowGroups struct {
	indexes     []int
	rows, bytes int64
	// For each leaf, at most: the memory that reading it holds, and the mean size of its rows.
	held, rowBytes []int64
}

func (s *rowGroups) add(index int, group *metadata.RowGroupMetaData) error {
	if s.held == nil {
		s.held, s.rowBytes = make([]int64, group.NumColumns()), make([]int64, group.NumColumns())
	}
	for leaf := range s.held {
		chunk, err := group.ColumnChunk(leaf)
		if err != nil {
			return err
		}
		size := max(chunk.TotalUncompressedSize(), 4*chunk.NumValues()) // dictionaries hide the size
		s.bytes += size
		s.held[leaf] = max(s.held[leaf], parquetReaderMemory+min(2*chunk.TotalUncompressedSize(), parquetPagesMemory))
		s.rowBytes[leaf] = max(s.rowBytes[leaf], 1, size/group.NumRows())
	}
	s.indexes, s.rows = append(s.indexes, index), s.rows+group.NumRows()
	return nil
}

func planParquet(f File) (segments []Segment, err error) {
	err = withParquet(f.Local, func(p *parquetFile) error {
		all := []rowGroups{{}}
		for i := range p.raw.NumRowGroups() {
			group := p.raw.MetaData().RowGroup(i)
			if group.NumRows() == 0 {
				continue
			}
			if all[len(all)-1].bytes >= parquetSegmentBytes {
				all = append(all, rowGroups{})
			}
			if err := all[len(all)-1].add(i, group); err != nil {
				return err
			}
		}
		var firstRow int64
		for _, s := range all {
			segments = append(segments, Segment{
				Path: f.Path, Schema: p.schema, FirstRow: firstRow, Memory: sum(s.held),
				Size: int64(float64(f.Size) * float64(s.rows) / float64(max(p.raw.NumRows(), 1))),
				Read: func(ctx context.Context, room Room, emit Emit) error {
					return withParquet(f.Local, func(p *parquetFile) error { return p.read(ctx, s, room, emit) })
				},
			})
			firstRow += s.rows
		}
		return nil
	})
	return segments, err
}

func sum(sizes []int64) (total int64) {
	for _, size := range sizes {
		total += size
	}
	return total
}
