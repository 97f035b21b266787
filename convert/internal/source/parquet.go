package source

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/arrow/util"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"golang.org/x/sync/errgroup"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ipcguard"
)

const (
	parquetMagic = "PAR1"
	// A segment is the fewest row groups that hold this many bytes before compression.
	parquetSegmentBytes = 64 << 20
	// What the library holds for a column: a page and a dictionary, each before and after decoding.
	parquetColumnMemory = 4 << 20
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

func planParquet(f File) (segments []Segment, err error) {
	err = withParquet(f.Path, func(p *parquetFile) error {
		var groups []int
		var firstRow, rows, bytes, peak int64
		total := p.raw.NumRows()
		cut := func() {
			own, ownRows := groups, rows
			segments = append(segments, Segment{
				Path: f.Path, Schema: p.schema, FirstRow: firstRow, Memory: peak,
				Size: int64(float64(f.Size) * float64(rows) / float64(max(total, 1))),
				Read: func(ctx context.Context, emit Emit) error {
					return withParquet(f.Path, func(p *parquetFile) error { return p.read(ctx, own, ownRows, emit) })
				},
			})
			groups, firstRow, rows, bytes, peak = nil, firstRow+rows, 0, 0, 0
		}
		for i := range p.raw.NumRowGroups() {
			group := p.raw.MetaData().RowGroup(i)
			if group.NumRows() == 0 {
				continue
			}
			if bytes >= parquetSegmentBytes {
				cut()
			}
			size, held, err := measureGroup(group)
			if err != nil {
				return err
			}
			groups, rows, bytes, peak = append(groups, i), rows+group.NumRows(), bytes+size, max(peak, held)
		}
		cut()
		return nil
	})
	return segments, err
}

// measureGroup estimates a row group's decoded size, and the memory that reading it holds.
func measureGroup(group *metadata.RowGroupMetaData) (size, held int64, err error) {
	for i := range group.NumColumns() {
		chunk, err := group.ColumnChunk(i)
		if err != nil {
			return 0, 0, err
		}
		size += max(chunk.TotalUncompressedSize(), 4*chunk.NumValues()) // dictionaries hide the size
		held += min(2*chunk.TotalUncompressedSize(), parquetColumnMemory)
	}
	return size, held, nil
}

func (p *parquetFile) read(ctx context.Context, groups []int, rows int64, emit Emit) error {
	if rows == 0 {
		return nil
	}
	leaves := make([]int, p.raw.MetaData().Schema.NumColumns())
	for i := range leaves {
		leaves[i] = i
	}
	readers, _, err := p.GetFieldReaders(ctx, leaves, groups)
	if err != nil {
		return err
	}
	defer func() {
		for _, r := range readers {
			r.Release()
		}
	}()

	// Metadata does not say how large decoded rows are, so each batch sizes the next.
	target := int64(max(batchBytes, len(readers)<<14))
	for done, size := int64(0), int64(1); done < rows; {
		size = min(size, rows-done)
		columns, err := nextBatch(readers, size)
		if err != nil {
			return fmt.Errorf("its Parquet data is damaged, or uses a feature that is not supported: %w", err)
		}
		done += size
		err = emit(columns, float64(done)/float64(rows))
		bytes := int64(1)
		for _, c := range columns {
			bytes += util.TotalArraySize(c)
			c.Release()
		}
		if err != nil {
			return err
		}
		size = max(1, min(4*size, size*target/bytes))
	}
	return nil
}

// nextBatch decodes columns in parallel, which is all that a file of one row group allows.
func nextBatch(readers []*pqarrow.ColumnReader, rows int64) ([]arrow.Array, error) {
	columns := make([]arrow.Array, len(readers))
	var group errgroup.Group
	workers := min(runtime.GOMAXPROCS(0), len(readers))
	for worker := range workers {
		group.Go(func() error {
			return fault.Invalid.Guard(func() (err error) {
				for i := worker; i < len(readers) && err == nil; i += workers {
					columns[i], err = nextArray(readers[i], rows)
				}
				return err
			})
		})
	}
	return columns, group.Wait()
}

func nextArray(r *pqarrow.ColumnReader, rows int64) (arrow.Array, error) {
	chunks, err := r.NextBatch(rows)
	if err != nil {
		return nil, fmt.Errorf("column %q: %w", r.Field().Name, err)
	}
	defer chunks.Release()
	if int64(chunks.Len()) != rows {
		return nil, fmt.Errorf("column %q has fewer rows than the footer says", r.Field().Name)
	}
	if len(chunks.Chunks()) > 1 {
		return array.Concatenate(chunks.Chunks(), memory.DefaultAllocator)
	}
	chunks.Chunk(0).Retain()
	return chunks.Chunk(0), nil
}
