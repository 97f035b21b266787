package units

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/format/text"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
)

// blockRows limits a block, since a unit reads whole blocks even if it needs few of their rows.
const blockRows = 2048

// visitor gets each block of a table. The block is valid only during the call.
type visitor func(columns *arrow.Schema, block format.Block) error

// eachBlock reads the unit of a table, and returns the broken rows that it has left out.
func (b *Builder) eachBlock(ctx context.Context, u format.Unit, local string, visit visitor) (gaps []text.Gap, err error) {
	row := 0
	err = fault.Invalid.Guard(func() error {
		segments, err := u.Open([]string{local})
		if err != nil || len(segments) == 0 {
			return err
		}
		if segments[0].Close != nil {
			defer segments[0].Close()
		}
		for _, s := range segments {
			for _, gap := range s.Gaps.Rows {
				gap.Rows += int64(row)
				gaps = append(gaps, gap)
			}
			err := s.Read(ctx, b.Resources, func(columns []arrow.Array, _ float64) (err error) {
				for at, n := 0, columns[0].Len(); err == nil && at < n; at += blockRows {
					block := format.Block{First: row, Columns: sliceAll(columns, at, min(at+blockRows, n))}
					err = cmp.Or(ctx.Err(), visit(s.Schema, block))
					row += block.Columns[0].Len()
				}
				return err
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && row == 0 && gaps != nil { // no row would record them
		err = fault.Invalid.Errorf("none of its rows can be read; mend it, or leave it out with %s", fault.Option("exclude"))
	}
	return gaps, err
}

func sliceAll(columns []arrow.Array, start, end int) []arrow.Array {
	sliced := make([]arrow.Array, len(columns))
	for i, column := range columns {
		sliced[i] = array.NewSlice(column, int64(start), int64(end))
	}
	return sliced
}

// storeTable copies the unit of a table to the disk, from where many units can each read a few of its rows.
// If it has no rows, the result has no Schema.
func (b *Builder) storeTable(ctx context.Context, u format.Unit, file int, local string, visit visitor) (*format.Details, error) {
	scratch, err := b.scratchFile()
	if err != nil {
		return nil, err
	}
	stored := &storedBlocks{file: scratch}
	d := &format.Details{Path: u.Path, Recipe: b.recipeOf(file) + u.Recipe, Fields: u.Fields, Cells: u.Cells, Read: stored.read}
	d.Gaps.Path = u.Path
	d.Gaps.Rows, err = b.eachBlock(ctx, u, local, func(columns *arrow.Schema, block format.Block) error {
		d.Schema = columns
		return cmp.Or(visit(columns, block), stored.add(block))
	})
	if err != nil {
		return nil, err
	}
	return d, b.Hashes[file].Confirm(ctx, b.Files[file].Path) // units are saved under its digest
}

func (b *Builder) recipeOf(file int) string {
	return format.Version(b.Files[file].Format) + b.Hashes[file].Digest.String()
}

// scratchFile returns one file for all the tables, since there may be thousands. Each appends to it in turn.
func (b *Builder) scratchFile() (_ *os.File, err error) {
	if b.scratch == nil {
		b.scratch, err = b.Resources.Scratch()
	}
	return b.scratch, err
}

// storedBlocks is the blocks of a table, each as an IPC stream of its own.
type storedBlocks struct {
	file   *os.File
	blocks []storedBlock
}

type storedBlock struct {
	first      int
	start, end int64
}

func (s *storedBlocks) add(block format.Block) error {
	fields := make([]arrow.Field, len(block.Columns))
	for i, c := range block.Columns {
		fields[i] = arrow.Field{Type: c.DataType(), Nullable: true}
	}
	batch := array.NewRecordBatch(arrow.NewSchema(fields, nil), block.Columns, int64(block.Columns[0].Len()))
	start, err := s.file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(s.file)
	writer := ipc.NewWriter(buffered, ipc.WithSchema(batch.Schema()))
	if err := errors.Join(writer.Write(batch), writer.Close(), buffered.Flush()); err != nil {
		return err
	}
	end, err := s.file.Seek(0, io.SeekCurrent)
	s.blocks = append(s.blocks, storedBlock{block.First, start, end})
	return err
}

func (s *storedBlocks) read(row int, _ []source.File) (format.Block, error) {
	at := s.blocks[sort.Search(len(s.blocks), func(i int) bool { return s.blocks[i].first > row })-1]
	reader, err := ipc.NewReader(io.NewSectionReader(s.file, at.start, at.end-at.start), ipc.WithBodySizeLimit(0))
	if err != nil {
		return format.Block{}, err
	}
	batch, err := reader.Read()
	if err != nil {
		return format.Block{}, fmt.Errorf("reading its copy: %w", err)
	}
	return format.Block{First: at.first, Columns: batch.Columns()}, nil
}
