package stream

import (
	"sync/atomic"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/internal/sys/budget"
	"github.com/flightsrv/flightsrv/internal/sys/mmap"
)

const (
	maxMappings  = 16384            // well below Linux's default of 65,530 for a process
	recheckAfter = 10 * time.Minute // by then, the kernel may have read a page from the disk again
)

// mappedParts keeps parts and copies mapped. Each remembers which pages passed their checksums.
type mappedParts struct {
	*budget.LRU[string, *mappedPart]
	minSize int64 // charged for each part, which limits their number
}

// mappedPart counts references, because unmapping it during a read could give another file's rows
// without a fault. The LRU holds one reference, and so does each batch that is being built.
type mappedPart struct {
	*part.Reader
	file       *mmap.File
	opened     time.Time
	lastStat   atomic.Int64 // as a duration since opened
	huge       atomic.Bool
	references references
}

func newMappedParts(memory int64) *mappedParts {
	return &mappedParts{budget.NewLRU[string](memory, (*mappedPart).release), max(memory/maxMappings, 1)}
}

// acquire returns a part that the caller must release. With recheck, it maps a file again if that
// has changed or was mapped long ago.
func (m *mappedParts) acquire(key string, recheck bool, open func() (*mmap.File, error), read func([]byte) (*part.Reader, error)) (*mappedPart, error) {
	if p, ok := m.Get(key); ok && p.references.retain() {
		if !recheck || (!p.file.Changed() && time.Since(p.opened) < recheckAfter) {
			return p, nil
		}
		p.release()
		m.Remove(key)
	}
	file, err := open()
	if err != nil {
		return nil, err
	}
	p := &mappedPart{file: file, opened: time.Now()}
	err = fault.Recover(func() (err error) {
		p.Reader, err = read(file.Data)
		return err
	})
	if err != nil {
		file.Close()
		return nil, err
	}
	p.references.Store(2)
	m.Add(key, p, max(p.Footprint(), m.minSize))
	return p, nil
}

func (l *Loader) openPart(g *plan.ColumnGroup, info *part.Info, recheck bool) (*mappedPart, error) {
	return l.mapped.acquire(info.SHA256, recheck,
		func() (*mmap.File, error) { return l.cache.MapPart(*info) },
		func(data []byte) (*part.Reader, error) { return part.NewReader(g.Layout, *info, data) })
}

func (p *mappedPart) useHugePages(wanted bool) {
	if wanted && !p.huge.Load() && !p.huge.Swap(true) {
		p.file.UseHugePages()
	}
}

// changed stats the file, unless it was found unchanged within maxAge.
func (p *mappedPart) changed(now time.Time, maxAge time.Duration) bool {
	age := now.Sub(p.opened)
	if maxAge > 0 && age-time.Duration(p.lastStat.Load()) < maxAge {
		return false
	} else if p.file.Changed() {
		return true
	}
	p.lastStat.Store(int64(age))
	return false
}

// references counts the users of a mapping.
type references struct{ atomic.Int64 }

// retain fails if the file has just been unmapped.
func (r *references) retain() bool {
	for n := r.Load(); n > 0; n = r.Load() {
		if r.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func (p *mappedPart) release() {
	if p.references.Add(-1) == 0 {
		p.file.Close()
	}
}
