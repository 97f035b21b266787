package convert

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/internal/column/fromarrow"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/schema"
	"github.com/flightsrv/flightsrv/shapeinfer"
)

// segmentWriter turns one segment into staged parts.
type segmentWriter struct {
	*attempt
	segment format.Segment
	unit    *unit
	result
}

// run waits for its share of the memory. It then reads the next block while it writes the previous one.
func (w *segmentWriter) run(ctx context.Context) error {
	resources, release, err := w.converter.reserve(ctx, w.segment, w.pending, w.unit.isCopied())
	if err != nil {
		return err
	}
	defer release()
	resources.Scratch = w.draft.Stage
	places := &rowPlaces{}
	blocks := make(chan []*vector.Vector)
	group, ctx := errgroup.WithContext(ctx)
	out := &partWriter{draft: w.draft, layout: w.layout, compression: w.compression, workers: resources.Workers}
	defer out.abandon()
	if !w.converter.cache.IsRemote() { // for a remote cache, wait for each upload, so that parts do not pile up on the disk
		out.syncs = group
	}
	pair, isReused := w.spareBlocks.Get().(*blockPair)
	if !isReused {
		pair = &blockPair{}
	}
	cutter := &blockCutter{fields: w.fields, workers: resources.Workers, out: blocks, blockPair: pair,
		isSmall: w.segment.Size < vector.BlockBytes/2 && (w.segment.Members != nil || w.unit.isCopied())}
	group.Go(func() error {
		if err := w.read(ctx, resources, cutter, places); err != nil {
			return err
		}
		close(blocks)
		return nil
	})
	var writeErr error
	group.Go(func() error {
		writeErr = fault.Recover(func() error { return w.write(ctx, blocks, out, places) })
		return writeErr
	})
	if err = group.Wait(); err == nil {
		pair.swap()
		w.spareBlocks.Put(pair)
	} else if writeErr != nil && !errors.Is(writeErr, ctx.Err()) {
		err = writeErr // it is about earlier rows than the reader's error, whichever came first
	}
	w.parts = out.parts
	return err
}

func (w *segmentWriter) read(ctx context.Context, resources format.Resources, cutter *blockCutter, places *rowPlaces) error {
	readOne := func(s format.Segment) error {
		places.begin(s, cutter.taken)
		if err := fault.Invalid.Guard(func() error { return w.readFile(ctx, s, resources, cutter, places) }); err != nil {
			return placeOf(s).name(err)
		}
		return nil
	}
	var err error
	if w.segment.Members == nil {
		err = readOne(w.segment)
	} else if err = w.segment.Members(readOne); err == nil {
		// A saved unit does not record which of its files had which size.
		err = w.CellStats.setVectorSizes(schema.Clone(w.fields), func(fault.Text) {})
	}
	if err != nil {
		return err
	}
	return cutter.flush(ctx)
}

// readFile gives the cutter the rows of a segment that has no members.
func (w *segmentWriter) readFile(ctx context.Context, s format.Segment, resources format.Resources, cutter *blockCutter, places *rowPlaces) error {
	declared := s.Schema.Fields()
	decoders, decoded := make(map[string]*cells.Decoder), make(map[string]fromarrow.Decoder)
	for key, e := range w.unit.encodings {
		decoders[key] = &cells.Decoder{Encoding: e, Workers: resources.Workers, Borrow: resources.Borrow}
		decoded[key] = decoders[key].Reader
	}
	skipper := &skipper{unit: w.unit, segment: s, columns: w.media, decoders: decoders, places: places}
	if w.media != nil {
		skipper.files = cells.NewFiles(w.conversion.read, mediaPaths(w.media))
	}
	var follower *cells.Follower
	if w.geometry != nil {
		cutter.workers = 1 // some columns then read the images of another
		follower = cells.NewFollower(w.geometry, w.conversion.read, w.fields)
	}
	cutter.row = s.FirstRow
	var rows, reported int64
	err := s.Read(ctx, resources, func(columns []arrow.Array, done float64) error {
		bytes := int64(done * float64(s.Size))
		w.meter.Add(int64(columns[0].Len()), bytes-reported)
		rows, reported = rows+int64(columns[0].Len()), bytes
		if err := cells.CheckMasks(w.unit.encodings, declared, columns, cutter.row); err != nil {
			return err
		}
		readers := w.columns(declared, columns, decoded)
		if follower != nil {
			follower.Wrap(readers, declared, columns)
		}
		if w.media != nil {
			return skipper.addKept(ctx, cutter, readers, declared, columns)
		}
		firstRow := cutter.row
		return w.withImagePath(cutter.add(ctx, readers, 0, columns[0].Len()), declared, columns, firstRow)
	})
	if err != nil {
		return err
	}
	for key, d := range decoders {
		w.CellStats.add(key, fileStats{d.Seen, s.Path})
	}
	if w.skipsBadRows {
		skipper.Rows = rows
		skipper.addGaps(s.Gaps.Rows, s.Gaps.Path)
		w.Skips.add(skipper.skips)
	}
	return nil
}

// withImagePath names the file of an image that cannot be decoded, which need not be its row's first file.
func (w *segmentWriter) withImagePath(err error, declared []arrow.Field, columns []arrow.Array, firstRow int64) error {
	bad, ok := errors.AsType[*vector.RowError](err)
	if !ok || w.segment.FileOf == nil || w.unit.encodings[bad.Column.Key()].Kind != cells.Image {
		return err
	}
	files := cells.NewFiles(w.conversion.read, []schema.Path{bad.Column})
	files.SetBatch(declared, columns)
	if found := files.In(int(bad.Row - firstRow)); len(found) == 1 {
		path, _ := w.unit.findFile(found[0].Data, w.segment.FileOf(bad.Row))
		return format.FileError{Err: source.Errorf(path, "column %q: %s", bad.Column, bad.Reason)}
	}
	return err
}

func (w *segmentWriter) write(ctx context.Context, blocks <-chan []*vector.Vector, out *partWriter, places *rowPlaces) error {
	for row := int64(0); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case block, more := <-blocks:
			if !more {
				return out.end(ctx)
			}
			columns, err := w.summarize(block, out.workers)
			if err == nil {
				err = out.add(ctx, columns)
			}
			if bad, ok := errors.AsType[*vector.RowError](err); ok {
				bad.Row += row
				return places.name(bad)
			} else if err != nil {
				return err
			}
			row += int64(block[0].Len)
		}
	}
}

// summarize adds a block to the summary, and returns it in its declared shapes.
func (w *segmentWriter) summarize(columns []*vector.Vector, workers int) (_ []*vector.Vector, err error) {
	if err := checkBlock(w.fields, columns, workers); err != nil {
		return nil, err
	}
	if columns, err = w.rules.Fold(&w.Summary, columns); err != nil {
		return nil, err
	}
	var all shapeinfer.Summary
	all.Merge(w.known)
	all.Merge(&w.Summary)
	if !slices.Equal(w.storagesFor(&all), w.storages) {
		return nil, errRestart
	}
	return columns, nil
}
