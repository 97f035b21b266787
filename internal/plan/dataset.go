package plan

import (
	"context"
	"errors"
	"runtime"
	"slices"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part/scan"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
	"github.com/flightsrv/flightsrv/schema"
)

// Dataset is a manifest, with an index for each of its column groups.
type Dataset struct {
	*cache.Dataset
	ColumnGroups []*ColumnGroup

	RowBytes, BaseBytes, FileBytes int64 // as in cache.Summary

	blockSizes []order.Block
	blocks     *order.Blocks // of the first group, which alone decides the order
}

// Open returns the dataset with a name or an id.
func (pl *Planner) Open(ctx context.Context, reference string) (*Dataset, error) {
	id, err := pl.cache.Resolve(ctx, reference)
	if err != nil {
		return nil, err
	}
	if d, ok := pl.datasets.Get(id); ok {
		return d, pl.cache.CheckCached(ctx, id) // any process may have removed it since
	}
	manifest, err := pl.cache.Load(ctx, id)
	if err != nil {
		return nil, err
	}
	summary := manifest.Summary()
	d := &Dataset{Dataset: manifest, RowBytes: summary.RowBytes, BaseBytes: summary.BaseBytes, FileBytes: summary.FileBytes}
	const bytesPerBlock, bytesPerField = 160, 1024
	var footprint int
	for _, stored := range manifest.Groups {
		g := newColumnGroup(stored)
		d.ColumnGroups, footprint = append(d.ColumnGroups, g), footprint+bytesPerBlock*len(g.Blocks)+bytesPerField*len(g.Fields)
	}
	for _, p := range manifest.Groups[0].Parts {
		for _, b := range p.Blocks {
			d.blockSizes = append(d.blockSizes, order.Block{Rows: b.Rows, Bytes: b.Bytes})
		}
	}
	d.blocks = order.NewBlocks(slices.Values(d.blockSizes))
	pl.datasets.Add(id, d, int64(footprint))
	return d, nil
}

func (pl *Planner) openAll(ctx context.Context, references []string) (datasets []*Dataset, _ error) {
	for _, reference := range references {
		d, err := pl.Open(ctx, reference)
		if err != nil {
			return nil, err
		}
		datasets = append(datasets, d)
	}
	return datasets, nil
}

// Use calls read while the dataset cannot be deleted, and reports any damage to the cache.
func (pl *Planner) Use(ctx context.Context, d *Dataset, read func() error) error {
	release, err := pl.cache.Hold(ctx, d.ID)
	if err != nil {
		return err
	}
	defer func() {
		if deleted := release(); deleted {
			pl.OnDelete()
		}
	}()
	if err = read(); errors.Is(err, fault.Damaged) {
		if err := pl.cache.CheckCached(ctx, d.ID); errors.Is(err, fault.NotFound) { // a read-only cache cannot hold it
			return err
		}
		pl.cache.ReportDamage(ctx, err)
	}
	return err
}

func (pl *Planner) table(d *Dataset) *scan.Table {
	t := &scan.Table{Rows: d.Rows, Fields: d.Fields, Read: pl.cache.ReadPart, Reserve: pl.ReserveScan, AtOnce: runtime.GOMAXPROCS(0)}
	for _, g := range d.ColumnGroups {
		t.Groups = append(t.Groups, scan.Group{Fields: g.Fields, Layout: g.Layout, Parts: g.Parts})
	}
	if pl.cache.IsRemote() {
		t.AtOnce = max(t.AtOnce, parallel.RequestsAtOnce)
	}
	return t
}

func scanDataset[T any](ctx context.Context, pl *Planner, d *Dataset, read func(context.Context, *scan.Table) (T, error)) (result T, _ error) {
	err := pl.Use(ctx, d, func() (err error) {
		result, err = read(ctx, pl.table(d))
		return err
	})
	return result, err
}

// meanRowBytes counts nulls too, which take room in a batch but not in the cache.
func (d *Dataset) meanRowBytes() int64 {
	var fixed int64
	for _, f := range d.Fields {
		if f.Shape.Static() {
			fixed += int64(schema.Size(f.Shape) * f.DType.Width())
		}
	}
	return max(1, fixed, d.RowBytes/max(d.Rows, 1))
}
