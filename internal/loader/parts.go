package loader

import (
	"sync/atomic"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/mmap"
	"github.com/flightsrv/flightsrv/internal/part"
)

// maxMappings keeps well below Linux's default of 65,530 for a process.
const maxMappings = 16384

// openParts keeps parts mapped, with the record of which pages have passed their checksums.
type openParts struct {
	cache   *cache.Cache
	open    *boundedLRU[string, *openPart]
	minSize int64 // counted for each part, which bounds their number
}

// openPart counts references, because unmapping during a gather could give another file's rows
// without a fault. The LRU holds one, and each batch that is being gathered holds one.
type openPart struct {
	*part.Reader
	file       *mmap.File
	references atomic.Int64
}

func newOpenParts(c *cache.Cache, memory int64) *openParts {
	return &openParts{c, newBoundedLRU[string](memory, (*openPart).release), max(memory/maxMappings, 1)}
}

// acquire returns a part that the caller must release. With recheck, a file that has changed
// since it was mapped is mapped and checked anew.
func (o *openParts) acquire(info cache.Part, layout *part.Layout, recheck bool) (*openPart, error) {
	if p, ok := o.open.get(info.SHA256); ok && p.retain() {
		if !recheck || !p.file.Changed() {
			return p, nil
		}
		p.release()
		o.open.remove(info.SHA256)
	}
	file, err := o.cache.MapPart(info)
	if err != nil {
		return nil, err
	}
	p := &openPart{file: file}
	err = fault.Contain(func() (err error) {
		p.Reader, err = part.NewReader(layout, info, file.Data)
		return err
	})
	if err != nil {
		file.Close()
		return nil, err
	}
	p.references.Store(2)
	o.open.add(info.SHA256, p, max(info.Footprint(), o.minSize))
	return p, nil
}

func (o *openParts) close() { o.open.purge() }

// retain fails if the part was evicted and unmapped just now.
func (p *openPart) retain() bool {
	for n := p.references.Load(); n > 0; n = p.references.Load() {
		if p.references.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func (p *openPart) release() {
	if p.references.Add(-1) == 0 {
		p.file.Close()
	}
}
