// Package loader turns a request into a stream of batches.
//
// It keeps no state for a stream beyond its call. What it does keep, manifests and mapped
// parts, only saves time.
package loader

import (
	"math"
	"math/bits"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/epoch"
	"github.com/flightsrv/flightsrv/internal/part"
)

// Loader serves one cache. It is safe for concurrent use.
type Loader struct {
	cache    *cache.Cache
	datasets *boundedLRU[cache.ID, *dataset]
	parts    *openParts
	bodies   *bodyPool
}

// New returns a Loader that allocates within a budget of memory, in bytes.
func New(c *cache.Cache, memory int64) *Loader {
	const maxMessage = math.MaxInt32 - 16<<20 // gRPC's limit, less room for a header
	return &Loader{
		cache:    c,
		datasets: newBoundedLRU[cache.ID](memory/16, func(*dataset) {}),
		parts:    newOpenParts(c, memory*3/16),
		bodies:   newBodyPool(memory*3/4, maxMessage),
	}
}

// Close unmaps the parts, each as soon as no stream is reading it.
func (l *Loader) Close() { l.parts.close() }

// UnmapDeleted lets go of the parts whose files are gone, which frees their room on the disk.
func (l *Loader) UnmapDeleted() {
	l.parts.open.removeIf(func(p *openPart) bool { return p.file.Changed() })
}

// dataset is a manifest, prepared for finding rows.
type dataset struct {
	*cache.Dataset
	summary   cache.Summary
	layout    *part.Layout
	blocks    []epoch.Block
	firstRows []int64 // of each block
	places    []place // of each block
	nearby    []int32 // the block of every 2^nearShift-th row
	nearShift int
}

type place struct{ part, block int }

func (l *Loader) open(reference string) (*dataset, error) {
	id, err := l.cache.Resolve(reference)
	if err != nil {
		return nil, err
	}
	if d, ok := l.datasets.get(id); ok {
		return d, l.cache.Has(id) // any process may have removed it since
	}
	manifest, err := l.cache.Load(id)
	if err != nil {
		return nil, err
	}
	d := &dataset{Dataset: manifest, summary: manifest.Summary(), layout: part.NewLayout(manifest.Fields)}
	var row int64
	for i, p := range d.Parts {
		for j, b := range p.Blocks {
			d.blocks = append(d.blocks, epoch.Block{Rows: b.Rows, Bytes: b.Bytes})
			d.firstRows, d.places = append(d.firstRows, row), append(d.places, place{i, j})
			row += b.Rows
		}
	}
	d.nearShift = bits.Len64(uint64(d.Rows) / uint64(8*len(d.blocks)+1))
	for block, b := range d.blocks {
		for int64(len(d.nearby))<<d.nearShift < d.firstRows[block]+b.Rows {
			d.nearby = append(d.nearby, int32(block))
		}
	}
	const bytesPerBlock, bytesPerField = 160, 1024
	l.datasets.add(id, d, int64(bytesPerBlock*len(d.blocks)+bytesPerField*len(d.Fields)))
	return d, nil
}

// hold keeps a dataset in the cache until release.
func (l *Loader) hold(d *dataset) (release func(), err error) {
	letGo, err := l.cache.Hold(d.ID)
	return func() {
		if deleted := letGo(); deleted {
			l.UnmapDeleted()
		}
	}, err
}

// blockOf avoids a binary search, in which every step is a branch that shuffled rows make unpredictable.
func (d *dataset) blockOf(row int64) int {
	block := int(d.nearby[row>>d.nearShift])
	for block+1 < len(d.firstRows) && d.firstRows[block+1] <= row {
		block++
	}
	return block
}
