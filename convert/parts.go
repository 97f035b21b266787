package convert

import (
	"context"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/part"
)

const partBytes = 256 << 20 // a part ends with the block that brings it to this size

// partWriter writes blocks to as many of a draft's parts as they fill.
type partWriter struct {
	draft       *cache.Draft
	layout      *part.Layout
	compression part.Compression
	workers     int
	syncs       *errgroup.Group // if not nil, parts are finished in it, so that the next need not wait for the disk

	parts  []cache.Part // that have ended
	file   *os.File
	writer *part.Writer // nil between parts
}

// add puts a block in the current part, or in a new one.
func (w *partWriter) add(ctx context.Context, columns []*vector.Vector) error {
	if w.writer == nil {
		if err := w.begin(); err != nil {
			return err
		}
	}
	if err := w.writer.WriteBlock(columns); err != nil || w.writer.Size() < partBytes {
		return err
	}
	return w.end(ctx)
}

func (w *partWriter) begin() (err error) {
	if w.file, err = w.draft.Stage(); err == nil {
		w.writer = part.NewWriter(w.draft.PartWriter(w.file), w.layout, w.compression)
		w.writer.Workers = max(w.workers, 1)
	}
	return err
}

// end finishes the current part, if there is one.
func (w *partWriter) end(ctx context.Context) error {
	if w.writer == nil {
		return nil
	}
	info, err := w.writer.Close()
	if err != nil {
		return err
	}
	w.parts, w.writer = append(w.parts, info), nil
	file := w.file
	if w.syncs == nil {
		return w.draft.FinishPart(ctx, file, info)
	}
	w.syncs.Go(func() error { return w.draft.FinishPart(ctx, file, info) })
	return nil
}

// abandon deletes an unfinished part, since the next attempt may need its disk space.
func (w *partWriter) abandon() {
	if w.writer != nil {
		_ = w.file.Close()
		_ = os.Remove(w.file.Name())
	}
}
