package plan

import (
	"context"
	"runtime"

	"github.com/flightsrv/flightsrv/cache"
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

	blocks *order.Blocks // of the first group, which alone decides the order
}

// Open returns the dataset with a name or an id.
func (pl *Planner) Open(ctx context.Context, reference string) (*Dataset, error) {
	id, err := pl.cache.Resolve(ctx, reference)
	if err != nil {
		return nil, err
	}
	isFresh := false
	d, err := pl.datasets.get(ctx, id, func() (*Dataset, error) {
		isFresh = true
		manifest, err := pl.cache.Load(ctx, id)
		if err != nil {
			return nil, err
		}
		return pl.index(ctx, manifest)
	})
	if err != nil || isFresh {
		return d, pl.cache.UnlessDeleted(ctx, id, err)
	}
	return d, pl.cache.CheckCached(ctx, id) // any process may have removed it since
}

// openHead returns a dataset that has at least the first rows of another, and is quick to open however large that is.
func (pl *Planner) openHead(ctx context.Context, id cache.ID, rows int64) (*Dataset, error) {
	manifest, err := pl.cache.Load(ctx, id)
	if err == nil {
		manifest, err = pl.cache.Head(ctx, manifest, rows)
	}
	if err != nil {
		return nil, err
	}
	return pl.index(ctx, manifest)
}

func (pl *Planner) index(ctx context.Context, manifest *cache.Dataset) (*Dataset, error) {
	summary := manifest.Summary()
	d := &Dataset{Dataset: manifest, RowBytes: summary.RowBytes, BaseBytes: summary.BaseBytes, FileBytes: summary.FileBytes}
	for i := range manifest.Groups {
		g, err := pl.openGroup(ctx, manifest, i)
		if err != nil {
			return nil, err
		}
		d.ColumnGroups = append(d.ColumnGroups, g)
	}
	d.blocks = d.ColumnGroups[0].Blocks
	return d, nil
}

func (d *Dataset) footprint() (bytes int64) {
	for _, g := range d.ColumnGroups {
		bytes += g.footprint()
	}
	return bytes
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
	err = pl.cache.UnlessDeleted(ctx, d.ID, read()) // a read-only cache cannot hold it
	pl.cache.ReportDamage(ctx, err)
	return err
}

func (pl *Planner) table(d *Dataset) *scan.Table {
	t := &scan.Table{Rows: d.Rows, Fields: d.Fields, Read: pl.cache.ReadPart, Reserve: pl.ReserveScan, AtOnce: runtime.GOMAXPROCS(0)}
	for _, g := range d.ColumnGroups {
		t.Groups = append(t.Groups, scan.Group{Fields: g.Fields, Layout: g.Layout, Find: g.findRows})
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
