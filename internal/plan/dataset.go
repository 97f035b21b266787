package plan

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
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
	"github.com/flightsrv/flightsrv/schema"
)

// Dataset is a manifest, with an index from rows to blocks.
type Dataset struct {
	*cache.Dataset
	Layout     *part.Layout
	Blocks     []Block
	Compressed bool

	RowBytes, FileBytes, CopyBytes, LargestBlock int64

	blockSizes []order.Block
	index      []int32 // the block of every 2^indexShift-th row
	indexShift int
}

// Block says where a block is stored.
type Block struct {
	FirstRow     int64
	Part, InPart int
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
	d := &Dataset{Dataset: manifest, Layout: part.NewLayout(manifest.Fields), RowBytes: summary.RowBytes, FileBytes: summary.FileBytes}
	var row int64
	for i, p := range d.Parts {
		d.Compressed = d.Compressed || p.Compression != part.None
		for j, b := range p.Blocks {
			d.Blocks = append(d.Blocks, Block{row, i, j})
			d.blockSizes = append(d.blockSizes, order.Block{Rows: b.Rows, Bytes: b.Bytes})
			d.LargestBlock = max(d.LargestBlock, b.Bytes)
			d.CopyBytes += b.CopySize()
			row += b.Rows
		}
	}
	d.indexShift = bits.Len64(uint64(d.Rows) / uint64(8*len(d.Blocks)+1))
	for i, b := range d.Blocks {
		for int64(len(d.index))<<d.indexShift < b.FirstRow+d.blockSizes[i].Rows {
			d.index = append(d.index, int32(i))
		}
	}
	const bytesPerBlock, bytesPerField = 160, 1024
	pl.datasets.Add(id, d, int64(bytesPerBlock*len(d.Blocks)+bytesPerField*len(d.Fields)))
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
	t := &scan.Table{Rows: d.Rows, Fields: d.Fields, Layout: d.Layout, Parts: d.Parts, Read: pl.cache.ReadPart, Reserve: pl.ReserveScan, AtOnce: runtime.GOMAXPROCS(0)}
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

// Locate finds a row's block. A binary search would be slower, as shuffled rows defeat branch prediction.
func (d *Dataset) Locate(row int64) gather.Pick {
	block := int(d.index[row>>d.indexShift])
	for block+1 < len(d.Blocks) && d.Blocks[block+1].FirstRow <= row {
		block++
	}
	return gather.Pick{Block: int32(block), Row: int32(row - d.Blocks[block].FirstRow)}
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
