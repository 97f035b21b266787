package convert

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert/internal/source"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/files"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/vector"
	"github.com/flightsrv/flightsrv/shapeinfer"
)

const (
	partBytes = 256 << 20 // a part ends with the block that brings it to this size
	// Two blocks with room to grow, a cast copy of one, and a batch.
	segmentMemory = 32 << 20
)

// segmentWriter turns one segment into staged parts.
type segmentWriter struct {
	*pass
	segment source.Segment
	summary shapeinfer.Summary
	parts   []cache.Part

	file   *os.File
	writer *part.Writer
}

// run reads the next block while it writes the last. The reader may hold readerMemory.
func (w *segmentWriter) run(ctx context.Context, readerMemory int64) error {
	room := source.Room{Memory: readerMemory, Scratch: w.draft.CreateScratch}
	blocks := make(chan []*vector.Vector)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := fault.Invalid.Guard(func() error { return w.read(ctx, room, blocks) }); err != nil {
			return files.Blame(w.segment.Path, err)
		}
		close(blocks)
		return nil
	})
	group.Go(func() error { return fault.Contain(func() error { return w.write(ctx, blocks) }) })
	return group.Wait()
}

func (w *segmentWriter) read(ctx context.Context, room source.Room, blocks chan<- []*vector.Vector) error {
	s := w.segment
	cutter := blockCutter{fields: w.fields, declared: s.Schema.Fields(), out: blocks, row: s.FirstRow}
	var reported int64
	err := s.Read(ctx, room, func(columns []arrow.Array, done float64) error {
		bytes := int64(done * float64(s.Size))
		w.meter.Add(int64(columns[0].Len()), bytes-reported)
		reported = bytes
		return cutter.add(ctx, columns)
	})
	if err != nil {
		return err
	}
	return cutter.flush(ctx)
}

func (w *segmentWriter) write(ctx context.Context, blocks <-chan []*vector.Vector) error {
	for row := w.segment.FirstRow; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case block, more := <-blocks:
			if !more {
				return w.endPart(ctx)
			}
			err := w.writeBlock(ctx, block)
			if bad, ok := errors.AsType[*vector.RowError](err); ok {
				bad.Row += row
				return files.Blame(w.segment.Path, bad)
			} else if err != nil {
				return err
			}
			row += int64(block[0].Len)
		}
	}
}

func (w *segmentWriter) writeBlock(ctx context.Context, columns []*vector.Vector) (err error) {
	if columns, err = vector.Rewrite(w.fields, columns, w.checkAndCast); err != nil {
		return err
	}
	if columns, err = w.rules.Fold(&w.summary, columns); err != nil {
		return err
	}
	var all shapeinfer.Summary
	all.Merge(w.known)
	all.Merge(&w.summary)
	if !slices.Equal(storages(w.rules.Fields(&all)), w.storages) {
		return errRestart
	}

	if w.writer == nil {
		if err := w.beginPart(); err != nil {
			return err
		}
	}
	if err := w.writer.WriteBlock(columns); err != nil || w.writer.Size() < partBytes {
		return err
	}
	return w.endPart(ctx)
}

func (w *segmentWriter) beginPart() (err error) {
	if w.file, err = w.draft.CreatePart(); err == nil {
		w.writer = part.NewWriter(w.file, w.layout, w.compression)
	}
	return err
}

func (w *segmentWriter) endPart(ctx context.Context) error {
	if w.writer == nil {
		return nil
	}
	info, err := w.writer.Close()
	if err != nil {
		return err
	}
	w.parts, w.writer = append(w.parts, info), nil
	return w.draft.Seal(ctx, w.file, info)
}
