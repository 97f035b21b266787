package stream

import (
	"context"
	"errors"
	"math/bits"
	"runtime"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/part/gather"
	"github.com/flightsrv/flightsrv/internal/part/scan"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/stream/blockcache"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// dataset is a manifest, prepared for finding rows.
type dataset struct {
	*cache.Dataset
	summary   cache.Summary
	layout    *part.Layout
	blocks    []order.Block
	firstRows []int64 // of each block
	places    []place // of each block
	nearby    []int32 // the block of every 2^nearShift-th row
	nearShift int
	fitsRAM   bool

	copies                  []*blockcache.Item // of each block, unless the parts are read where they lie
	copyBytes, largestBlock int64
}

type place struct{ part, block int }

func (l *Loader) open(ctx context.Context, reference string) (*dataset, error) {
	id, err := l.cache.Resolve(ctx, reference)
	if err != nil {
		return nil, err
	}
	if d, ok := l.datasets.get(id); ok {
		return d, l.cache.CheckCached(ctx, id) // any process may have removed it since
	}
	manifest, err := l.cache.Load(ctx, id)
	if err != nil {
		return nil, err
	}
	d := &dataset{Dataset: manifest, summary: manifest.Summary(), layout: part.NewLayout(manifest.Fields)}
	var row int64
	for i, p := range d.Parts {
		for j, b := range p.Blocks {
			d.blocks = append(d.blocks, order.Block{Rows: b.Rows, Bytes: b.Bytes})
			d.firstRows, d.places = append(d.firstRows, row), append(d.places, place{i, j})
			row, d.largestBlock = row+b.Rows, max(d.largestBlock, b.Bytes)
			d.copyBytes += b.CopySize()
		}
	}
	d.fitsRAM = d.summary.FileBytes <= l.ram/2
	d.nearShift = bits.Len64(uint64(d.Rows) / uint64(8*len(d.blocks)+1))
	for block, b := range d.blocks {
		for int64(len(d.nearby))<<d.nearShift < d.firstRows[block]+b.Rows {
			d.nearby = append(d.nearby, int32(block))
		}
	}
	d.copies = l.copiesOf(d)
	const bytesPerBlock, bytesPerCopy, bytesPerField = 160, 200, 1024
	l.datasets.add(id, d, int64(bytesPerBlock*len(d.blocks)+bytesPerCopy*len(d.copies)+bytesPerField*len(d.Fields)))
	return d, nil
}

// using calls read while the dataset cannot be deleted, and records the damage that it meets.
func (l *Loader) using(ctx context.Context, d *dataset, read func() error) error {
	release, err := l.cache.Hold(ctx, d.ID)
	if err != nil {
		return err
	}
	defer func() {
		if deleted := release(); deleted {
			l.UnmapDeleted()
		}
	}()
	if err = read(); errors.Is(err, fault.Damaged) {
		if err := l.cache.CheckCached(ctx, d.ID); errors.Is(err, fault.NotFound) { // as it may be where no lease can be written
			return err
		}
		l.cache.ReportDamage(ctx, err)
	}
	return err
}

// table returns the dataset as a scan reads it.
func (l *Loader) table(d *dataset) *scan.Table {
	t := &scan.Table{Rows: d.Rows, Fields: d.Fields, Layout: d.layout, Parts: d.Parts, Read: l.cache.ReadPart, Reserve: l.scratch.reserve, AtOnce: runtime.GOMAXPROCS(0)}
	if l.cache.IsRemote() {
		t.AtOnce = max(t.AtOnce, parallel.RequestsAtOnce)
	}
	return t
}

// pick finds a row's block without a binary search, in which every step is a branch that shuffled rows make unpredictable.
func (d *dataset) pick(row int64) gather.Pick {
	block := int(d.nearby[row>>d.nearShift])
	for block+1 < len(d.firstRows) && d.firstRows[block+1] <= row {
		block++
	}
	return gather.Pick{Block: int32(block), Row: int32(row - d.firstRows[block])}
}
