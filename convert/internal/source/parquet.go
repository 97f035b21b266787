package source

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	pqfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/flightsrv/flightsrv/convert/internal/petastorm"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/ipcguard"
)

const (
	// A segment is the fewest row groups that hold this many bytes before compression.
	parquetSegmentBytes = 64 << 20
	// What the library holds for a column: a page and a dictionary, each before and after decoding.
	parquetPagesMemory  = 4 << 20
	parquetReaderMemory = 32 << 10 // and its buffers
)

// parquetFile reads through the library, but has a footer and types of its own making.
type parquetFile struct {
	*pqarrow.FileReader
	*footer
	file   *os.File
	schema *arrow.Schema // of the columns that are read
	leaves []int         // under those
	index  *rangeIndex   // nil unless it is read too
}

// openParquetFile leaves it to the caller to close the file.
func openParquetFile(file *os.File, footer *footer, r *reading.Rules) (*parquetFile, error) {
	allocator := &ipcguard.Allocator{}
	properties := parquet.NewReaderProperties(allocator)
	properties.BufferedStreamEnabled = true // or it reads whole column chunks
	properties.MaxCompressedPageSize, properties.MaxUncompressedPageSize = 1<<31, 1<<31
	raw, err := pqfile.NewParquetReader(file, pqfile.WithReadProps(properties), pqfile.WithMetadata(footer.FileMetaData))
	if err != nil {
		return nil, err
	}
	p := &parquetFile{footer: footer, file: file}
	if p.FileReader, err = pqarrow.NewFileReader(raw, pqarrow.ArrowReadProperties{}, allocator); err != nil {
		return nil, fmt.Errorf("its Parquet schema is not supported: %w", err)
	}
	plain, err := p.Schema()
	if err != nil {
		return nil, err
	}
	p.schema = arrow.NewSchema(slices.DeleteFunc(footer.restore(plain.Fields()), func(f arrow.Field) bool { return !r.Keeps(f.Name) }), nil)
	for leaf := range footer.NumColumns() {
		if r.Keeps(footer.FileMetaData.Schema.ColumnRoot(leaf).Name()) {
			p.leaves = append(p.leaves, leaf)
		}
	}
	if x := findRangeIndex(p.notes(pandasKey), p.NumRows); x != nil && r.Keeps(x.Name) && !plain.HasField(x.Name) && p.leaves != nil {
		p.index = x
	}
	return p, nil
}

// notes returns the footer's value for a key, or "".
func (p *parquetFile) notes(key string) string {
	return *cmp.Or(p.KeyValueMetadata().FindValue(key), new(""))
}

// rowGroups are the row groups of one segment.
type rowGroups struct {
	indexes     []int
	rows, bytes int64
	// For each leaf, at most: the memory that reading it holds, and the mean size of its rows.
	held, rowBytes []int64
}

func (s *rowGroups) add(index int, group *metadata.RowGroupMetaData, leaves []int) error {
	if s.held == nil {
		s.held, s.rowBytes = make([]int64, group.NumColumns()), make([]int64, group.NumColumns())
	}
	for _, leaf := range leaves {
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

// cut divides the row groups that have rows into segments: at least one.
func (p *parquetFile) cut() ([]rowGroups, error) {
	all := []rowGroups{{}}
	for i := range p.NumRowGroups() {
		group := p.FileMetaData.RowGroup(i)
		if group.NumRows() == 0 {
			continue
		}
		if all[len(all)-1].bytes >= parquetSegmentBytes {
			all = append(all, rowGroups{})
		}
		if err := all[len(all)-1].add(i, group, p.leaves); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func withParquet(f File, known *footer, r *reading.Rules, fn func(*parquetFile) error) error {
	file, err := os.Open(f.Local)
	if err != nil {
		return err
	}
	defer file.Close()
	if known == nil {
		if known, err = readFooter(file, r); err != nil {
			return err
		}
	}
	p, err := openParquetFile(file, known, r)
	if err != nil {
		return err
	}
	return fn(p)
}

func surveyParquet(f File, r *reading.Rules) (*Survey, error) {
	s := &Survey{}
	return s, withParquet(f, nil, r, func(p *parquetFile) error {
		all, err := p.cut()
		if err != nil {
			return err
		}
		s.Segments, s.Empty = len(all), all[0].rows == 0
		err = s.setFields(p.index.extend(p.schema), r)
		nameClasses(s.Fields, p.notes(huggingFaceKey))
		return err
	})
}

func openParquet(f File, r *reading.Rules) (segments []Segment, err error) {
	err = withParquet(f, nil, r, func(p *parquetFile) error {
		all, err := p.cut()
		var rows int64
		for _, s := range all {
			firstRow := rows
			segments = append(segments, Segment{
				Path: f.Path, Schema: p.index.extend(p.schema), FirstRow: firstRow, Memory: sum(s.held),
				Size: int64(float64(f.Size) * float64(s.rows) / float64(max(p.NumRows, s.rows, 1))),
				Read: func(ctx context.Context, room Room, emit Emit) error {
					return withParquet(f, p.footer, r, func(p *parquetFile) error { return p.read(ctx, s, room, p.index.adding(firstRow, emit)) })
				},
			})
			rows += s.rows
		}
		return err
	})
	return segments, err
}

// surveyPetastorm finds nothing in the _common_metadata that other writers leave.
func surveyPetastorm(f File, r *reading.Rules) (*Survey, error) {
	s := &Survey{}
	return s, withParquet(f, nil, r, func(p *parquetFile) (err error) {
		if pickle := p.notes(petastorm.Key); pickle != "" {
			s.Cells, err = petastorm.Encodings(pickle)
		}
		return err
	})
}

func sum(sizes []int64) (total int64) {
	for _, size := range sizes {
		total += size
	}
	return total
}
