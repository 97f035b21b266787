package stream

import (
	"sync/atomic"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/sys/mmap"
)

// maxMappings keeps well below Linux's default of 65,530 for a process.
const maxMappings = 16384

// checksLast is how long a new stream trusts earlier checks. The kernel may have read a page from the disk again since.
const checksLast = 10 * time.Minute

// openParts keeps parts and copies mapped, with the record of which pages have passed their checksums.
type openParts struct {
	open    *boundedLRU[string, *openPart]
	minSize int64 // counted for each part, which bounds their number
}

// openPart counts references, because unmapping during a gather could give another file's rows
// without a fault. The LRU holds one, and each batch that is being gathered holds one.
type openPart struct {
	*part.Reader
	file       *mmap.File
	opened     time.Time
	references atomic.Int64
	unchanged  atomic.Int64 // how long after it was opened the file was last seen to be so
	huge       atomic.Bool  // whether it has been given huge pages
}

func newOpenParts(memory int64) *openParts {
	return &openParts{newBoundedLRU[string](memory, (*openPart).release), max(memory/maxMappings, 1)}
}

// acquire returns a part that the caller must release. With recheck, a file that has changed
// since it was mapped, or was mapped long ago, is mapped and checked anew.
func (o *openParts) acquire(key string, recheck bool, open func() (*mmap.File, error), read func([]byte) (*part.Reader, error)) (*openPart, error) {
	if p, ok := o.open.get(key); ok && p.retain() {
		if !recheck || (!p.file.Changed() && time.Since(p.opened) < checksLast) {
			return p, nil
		}
		p.release()
		o.open.remove(key)
	}
	file, err := open()
	if err != nil {
		return nil, err
	}
	p := &openPart{file: file, opened: time.Now()}
	err = fault.Recover(func() (err error) {
		p.Reader, err = read(file.Data)
		return err
	})
	if err != nil {
		file.Close()
		return nil, err
	}
	p.references.Store(2)
	o.open.add(key, p, max(p.Footprint(), o.minSize))
	return p, nil
}

// openPart maps a part where it lies.
func (l *Loader) openPart(d *dataset, index int, recheck bool) (*openPart, error) {
	info := &d.Parts[index]
	return l.parts.acquire(info.SHA256, recheck,
		func() (*mmap.File, error) { return l.cache.MapPart(*info) },
		func(data []byte) (*part.Reader, error) { return part.NewReader(d.layout, *info, data) })
}

func (o *openParts) close() { o.open.purge() }

// expect tells the kernel of a reader that will want the whole part, if this is one.
func (p *openPart) expect(whole bool) {
	if whole && !p.huge.Load() && !p.huge.Swap(true) {
		p.file.UseHugePages()
	}
}

// changed is the file's Changed, but takes a look that is no older than maxAge for a new one.
func (p *openPart) changed(now time.Time, maxAge time.Duration) bool {
	age := now.Sub(p.opened)
	if maxAge > 0 && age-time.Duration(p.unchanged.Load()) < maxAge {
		return false
	} else if p.file.Changed() {
		return true
	}
	p.unchanged.Store(int64(age))
	return false
}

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
