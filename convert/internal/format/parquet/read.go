package parquet

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/util"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/format/parquet/pages"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/mmap"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// pagedFile is a Parquet file whose pages are mapped and checked.
type pagedFile struct {
	*parquetFile
	mapped   *mmap.File
	resident int64           // about how much of the mapping has been read since its pages were last dropped
	chunks   [][]pages.Chunk // for each leaf, those of the segment
}

func (p *parquetFile) read(ctx context.Context, s rowGroups, resources format.Resources, emit format.Emit) error {
	if s.rows == 0 {
		return nil
	}
	mapped, err := mmap.Open(p.local)
	if err != nil {
		return err
	}
	defer mapped.Close()
	paged := &pagedFile{parquetFile: p, mapped: mapped, chunks: make([][]pages.Chunk, p.NumColumns())}
	if err := paged.checkPages(ctx, s.indexes); err != nil {
		return err
	}
	return paged.decodeAll(ctx, s, resources, emit)
}

func (p *pagedFile) checkPages(ctx context.Context, groups []int) error {
	for _, index := range groups {
		group := p.RowGroup(index)
		for _, leaf := range p.leaves {
			var chunk pages.Chunk
			stated, err := group.ColumnChunk(leaf)
			if err == nil {
				chunk, err = pages.Check(ctx, p.mapped.Data, stated, group.NumRows(), p.noteRead)
			}
			if err != nil {
				return fmt.Errorf("column %q, row group %d: %w", p.Schema.ColumnRoot(leaf).Name(), index, err)
			}
			p.chunks[leaf] = append(p.chunks[leaf], chunk)
		}
	}
	return nil
}

// noteRead counts mapped bytes that have been read, and drops them from time to time to limit the resident size.
func (p *pagedFile) noteRead(bytes int64) {
	const most = 32 << 20
	if p.resident += bytes; p.resident > most {
		p.resident = 0
		p.mapped.DropPages()
	}
}

// decodeAll decodes all columns side by side if memory allows. Otherwise it decodes a few at a
// time into spools, and then reads those side by side.
func (p *pagedFile) decodeAll(ctx context.Context, s rowGroups, resources format.Resources, emit format.Emit) error {
	groups := p.leafGroups(s.memoryOf, resources.Memory)
	if len(groups) == 1 {
		return p.decode(s, groups[0], resources, format.BatchBytes, emit)
	}
	spools := make([]*format.Spool, len(groups))
	for i, leaves := range groups {
		var err error
		if spools[i], err = format.NewSpool(resources); err != nil {
			return err
		}
		defer spools[i].Remove()
		// A batch of each spool will be held at once.
		err = p.decode(s, leaves, resources, min(format.BatchBytes, 8*format.BatchBytes/int64(len(groups))), func(columns []arrow.Array, _ float64) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return spools[i].Add(columns)
		})
		if err != nil {
			return err
		}
	}
	return format.Replay(spools, func(columns []arrow.Array, rows int64) error { return emit(columns, float64(rows)/float64(s.rows)) })
}

// leafGroups divides the leaves, in order, into sets of whole columns that each fit in memory.
func (p *parquetFile) leafGroups(memoryOf []int64, memory int64) (groups [][]int) {
	const maxGroups = 128 // each is an open file
	memory = max(memory, sum(memoryOf)/maxGroups)
	tree, used := p.Schema, int64(0)
	for i, leaf := range p.leaves {
		bytes := memoryOf[leaf]
		if i == 0 || (used+bytes > memory && tree.ColumnRoot(leaf) != tree.ColumnRoot(leaf-1)) {
			groups, used = append(groups, nil), 0
		}
		groups[len(groups)-1], used = append(groups[len(groups)-1], leaf), used+bytes
	}
	return groups
}

// decode emits the columns that hold the leaves, in batches of about target bytes.
func (p *pagedFile) decode(s rowGroups, leaves []int, resources format.Resources, target int64, emit format.Emit) error {
	readers, err := p.readersOf(leaves)
	if err != nil {
		return unreadable(err)
	}
	var rowBytes int64
	for _, leaf := range leaves {
		rowBytes += s.rowBytes[leaf]
	}
	// Columns are decoded side by side. One that holds the share of several workers has the others decompress its pages.
	ahead := make([]int, p.NumColumns())
	for _, leaf := range leaves {
		if resources.Workers > 1 {
			ahead[leaf] = min(int(int64(resources.Workers)*s.rowBytes[leaf]/rowBytes), resources.Workers)
		}
	}
	for _, r := range readers {
		r.Use(pages.Resources{Borrow: resources.Borrow, Scratch: resources.Scratch, Ahead: ahead})
		defer r.Close()
	}

	// Metadata does not say how large decoded rows are, so each batch sizes the next. The mean
	// size still sets a bound, so that small rows cannot lead to a huge batch of large ones.
	const maxRows = 16 << 10
	target = max(target, int64(len(readers))<<9)
	most := min(maxRows, 2*target/rowBytes)
	for done, size := int64(0), int64(1); done < s.rows; {
		size = min(size, s.rows-done)
		columns, err := nextBatch(readers, size, resources.Workers)
		if err != nil {
			return unreadable(err)
		}
		done += size
		if err := emit(columns, float64(done)/float64(s.rows)); err != nil {
			return err
		}
		bytes := int64(1)
		for _, c := range columns {
			bytes += util.TotalArraySize(c)
		}
		p.noteRead(bytes)
		size = max(1, min(4*size, size*target/bytes, most))
	}
	return nil
}

func unreadable(err error) error {
	if errors.As(err, new(pages.ScratchError)) {
		return err
	} else if errors.Is(err, pages.ErrFarTime) {
		return fault.Invalid.Errorf("%w", err)
	}
	return fault.Invalid.Errorf("its Parquet data is damaged, or uses a feature that is not supported: %w", err)
}

// readersOf returns readers for the columns that hold the leaves.
func (p *pagedFile) readersOf(leaves []int) ([]*pages.ColumnReader, error) {
	fields, err := p.manifest.GetFieldIndices(leaves)
	readers := make([]*pages.ColumnReader, len(fields))
	for i := 0; err == nil && i < len(fields); i++ {
		readers[i], err = pages.NewColumnReader(&p.manifest.Fields[fields[i]], p.decoded[fields[i]].Type, p.Schema, p.chunks)
	}
	return readers, err
}

func nextBatch(readers []*pages.ColumnReader, rows int64, workers int) ([]arrow.Array, error) {
	columns := make([]arrow.Array, len(readers))
	return columns, parallel.Ordered(workers, len(readers), func(i int) (err error) {
		columns[i], err = readers[i].Next(rows)
		return err
	})
}
