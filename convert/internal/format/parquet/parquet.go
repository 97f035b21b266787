// Package parquet reads Parquet files, and the schemas that Petastorm puts beside them.
package parquet

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/format/parquet/petastorm"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/source"
)

const (
	// A segment is the fewest row groups that hold this many bytes before compression.
	segmentBytes = 64 << 20
	// For each leaf, a reader holds a page and a dictionary, each before and after decoding, and some buffers.
	pagesMemory  = 4 << 20
	bufferMemory = 32 << 10

	schemaFile = "_common_metadata"
)

// Reader returns the reader of Parquet.
func Reader() format.Reader {
	return format.Reader{Survey: survey, Unit: unit, Format: source.Format{
		Name: "parquet", Kind: source.Table, Version: 4, SchemaFile: schemaFile, InLakeTables: true,
		Extensions: []string{".parquet", ".pq", ".parq"},
		Magics:     [][]byte{[]byte(magic + "\x15")}, // a text file may start with PAR1
		WeakMagics: [][]byte{[]byte(magic), []byte(encryptedMagic)},
	}}
}

// PetastormReader returns the reader of the file in which Petastorm says what its cells hold.
func PetastormReader() format.Reader {
	return format.Reader{Survey: surveyPetastorm, Format: source.Format{Name: "petastorm", Kind: source.Schema, Version: 1, Extensions: []string{schemaFile}}}
}

// parquetFile holds a file's footer, and the columns that are read. Its segments share it.
type parquetFile struct {
	*metadata.FileMetaData
	local    string
	manifest *pqarrow.SchemaManifest
	decoded  []arrow.Field // all columns, in the types that their pages decode to
	schema   *arrow.Schema // of the columns that are read
	leaves   []int         // under those
	index    *rangeIndex   // nil unless it is read as a column
	segments []rowGroups
}

func openFile(local string, r *reading.Rules) (*parquetFile, error) {
	footer, err := readFooter(local)
	if err != nil {
		return nil, err
	}
	p := &parquetFile{FileMetaData: footer, local: local}
	// If given the writer's Arrow schema, the library would fail on durations and on null fixed-size lists.
	if p.manifest, err = pqarrow.NewSchemaManifest(footer.Schema, nil, nil); err != nil {
		return nil, fmt.Errorf("its Parquet schema is not supported: %w", err)
	}
	leaf := 0
	for _, f := range p.manifest.Fields {
		p.decoded = append(p.decoded, p.withTimes(*f.Field, f.Field.Name, &leaf, r))
	}
	fields := restoreFields(slices.Clone(p.decoded), originFields(notes(footer, arrowSchemaKey)))
	p.schema = arrow.NewSchema(slices.DeleteFunc(fields, func(f arrow.Field) bool { return !r.Keeps(f.Name) }), nil)
	for leaf := range footer.NumColumns() {
		if r.Keeps(footer.Schema.ColumnRoot(leaf).Name()) {
			p.leaves = append(p.leaves, leaf)
		}
	}
	if x := findRangeIndex(notes(footer, "pandas"), p.NumRows); x != nil && r.Keeps(x.Name) && !p.schema.HasField(x.Name) && p.leaves != nil {
		p.index = x
	}
	p.segments, err = p.cut()
	return p, err
}

// rowGroups are the row groups of one segment.
type rowGroups struct {
	indexes     []int
	rows, bytes int64
	// For each leaf, the largest over the row groups: the memory to read it, and the mean size of its rows.
	memoryOf, rowBytes []int64
}

func (s *rowGroups) add(index int, group *metadata.RowGroupMetaData, leaves []int) error {
	if s.memoryOf == nil {
		s.memoryOf, s.rowBytes = make([]int64, group.NumColumns()), make([]int64, group.NumColumns())
	}
	for _, leaf := range leaves {
		chunk, err := group.ColumnChunk(leaf)
		if err != nil {
			return err
		}
		size := max(chunk.TotalUncompressedSize(), 4*chunk.NumValues()) // a dictionary's indexes are smaller than their values
		s.bytes += size
		s.memoryOf[leaf] = max(s.memoryOf[leaf], bufferMemory+min(2*chunk.TotalUncompressedSize(), pagesMemory))
		s.rowBytes[leaf] = max(s.rowBytes[leaf], 1, size/group.NumRows())
	}
	s.indexes, s.rows = append(s.indexes, index), s.rows+group.NumRows()
	return nil
}

// cut divides the row groups that have rows into segments: at least one.
func (p *parquetFile) cut() ([]rowGroups, error) {
	all := []rowGroups{{}}
	for i := range p.NumRowGroups() {
		group := p.RowGroup(i)
		if group.NumRows() <= 0 {
			if err := p.checkEmpty(group); err != nil {
				return nil, err
			}
			continue
		}
		if all[len(all)-1].bytes >= segmentBytes {
			all = append(all, rowGroups{})
		}
		if err := all[len(all)-1].add(i, group, p.leaves); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// checkEmpty fails if a row group that states no rows has values, which would be lost.
func (p *parquetFile) checkEmpty(group *metadata.RowGroupMetaData) error {
	for _, leaf := range p.leaves {
		if chunk, err := group.ColumnChunk(leaf); err != nil {
			return err
		} else if chunk.NumValues() != 0 {
			return damagedFooter(fmt.Errorf("a row group of %d rows has %d values", group.NumRows(), chunk.NumValues()))
		}
	}
	return nil
}

func survey(_ context.Context, f source.File, v format.Surveyor) (*format.Survey, error) {
	p, err := openFile(f.Local(), v.Rules)
	if err != nil {
		return nil, err
	}
	fields := p.schema.Fields()
	if p.index != nil {
		fields = append(fields, p.index.field())
	}
	features := arrow.MetadataFrom(map[string]string{format.HuggingFaceKey: notes(p.FileMetaData, format.HuggingFaceKey)})
	s := &format.Survey{Segments: len(p.segments), Empty: p.segments[0].rows == 0}
	return s, s.SetFields(arrow.NewSchema(fields, &features), v.Rules)
}

func unit(f format.File, r *reading.Rules) (format.Unit, error) {
	path, size := f.Path, f.Size
	return f.Unit(func(local string) (segments []format.Segment, _ error) {
		p, err := openFile(local, r)
		if err != nil {
			return nil, err
		}
		var rows int64
		for _, s := range p.segments {
			segment := format.Segment{
				Path: path, Schema: p.schema, FirstRow: rows, Memory: sum(s.memoryOf),
				Size: int64(float64(size) * float64(s.rows) / float64(max(p.NumRows, s.rows, 1))),
				Read: func(ctx context.Context, with format.Resources, emit format.Emit) error {
					return p.read(ctx, s, with, emit)
				},
			}
			if p.index != nil {
				segment = segment.WithColumn(p.index.field(), p.index.values)
			}
			segments, rows = append(segments, segment), rows+s.rows
		}
		return segments, nil
	}), nil
}

// surveyPetastorm gives no Cells for the _common_metadata of other writers.
func surveyPetastorm(_ context.Context, f source.File, _ format.Surveyor) (*format.Survey, error) {
	footer, err := readFooter(f.Local())
	if err != nil {
		return nil, err
	}
	s := &format.Survey{}
	if pickle := notes(footer, petastorm.Key); pickle != "" {
		s.Cells, err = petastorm.Encodings(pickle)
	}
	return s, err
}

func sum(sizes []int64) (total int64) {
	for _, size := range sizes {
		total += size
	}
	return total
}
