// Package blockcache keeps local copies of remote or compressed blocks, within a disk budget.
//
// Readers list what they want soon, and that is fetched ahead while there is room. A reader holds all
// it needs or nothing, so readers cannot deadlock. Copies are not synced, so readers must verify them.
package blockcache

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/semaphore"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/machine"
	"github.com/flightsrv/flightsrv/internal/sys/workdir"
)

const (
	// A fetch takes a slot for each slotBytes. So eight large ones run at once, and more small ones, which mostly wait for the store.
	fetchSlots, slotsOfLarge, slotBytes = 48, 6, 512 << 10

	copySuffix = ".copy"
	// PartialSuffix ends the names of files that the next user of the Cache's folder deletes.
	PartialSuffix = ".partial"
)

// Item is a block that can be fetched. Equal names mean equal bytes.
type Item struct {
	Name  string
	Size  int64 // at most
	Fetch func(context.Context, io.Writer) error
}

// Config sets up a Cache.
type Config struct {
	Parent  string            // the Cache takes a folder inside it
	Limit   int64             // in bytes; by default half of the free space, and at most nine tenths
	Keep    bool              // leave the copies for the next process
	Evicted func(name string) // called before a copy is deleted

	FreeDisk func(dir string) int64 // machine.FreeDisk if nil
}

// Cache is safe for concurrent use. It touches no file before the first call of Limit.
type Cache struct {
	config   Config
	ctx      context.Context
	stop     func()
	fetchers sync.WaitGroup
	slots    *semaphore.Weighted

	mu             sync.Mutex
	dir            *workdir.Dir
	used           int64 // by the entries and the loans
	space          space
	loans          []*Loan
	entries        map[string]*entry
	wants          map[string]int                 // the number of readers that want each item
	idle           *simplelru.LRU[string, *entry] // the copies that are neither wanted nor held
	readers        []*Reader
	fetching       int64 // slots
	fetchingBytes  int64
	blocked        int           // readers that wait for room
	blockedByHolds int           // those that wait only for holds, not for wants
	changed        chan struct{} // closed when there may be more room
}

// entry is a copy that exists or is being fetched.
type entry struct {
	name     string
	size     int64
	fetch    *fetch // nil once it is complete
	holds    int
	lastHeld time.Time
}

type fetch struct {
	done chan struct{}
	err  error
}

// New returns a Cache, which the caller must Close.
func New(config Config) *Cache {
	c := &Cache{config: config, slots: semaphore.NewWeighted(fetchSlots), entries: make(map[string]*entry), wants: make(map[string]int), changed: make(chan struct{})}
	if c.config.FreeDisk == nil {
		c.config.FreeDisk = machine.FreeDisk
	}
	c.idle, _ = simplelru.NewLRU[string, *entry](math.MaxInt, nil) // fails only for a count below 1
	c.ctx, c.stop = context.WithCancel(context.Background())
	return c
}

// Limit returns the budget, which never shrinks, though other programs may leave less room. It must succeed once before NewReader is called.
func (c *Cache) Limit() (_ int64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dir == nil {
		if c.dir, err = workdir.Acquire(c.config.Parent, c.files()); fault.IsDiskFull(err) {
			return 0, c.noRoom("a folder cannot be made")
		} else if err != nil {
			return 0, err
		}
		c.adopt()
	}
	c.measureIfStale()
	return c.space.budget, nil
}

// Used returns the bytes of the copies, including those being fetched, and of the loans.
func (c *Cache) Used() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.used
}

func (c *Cache) files() workdir.Leftovers {
	if c.config.Keep {
		return workdir.Leftovers{Delete: []string{PartialSuffix}, Keep: []string{copySuffix}}
	}
	return workdir.Leftovers{Delete: []string{PartialSuffix, copySuffix}}
}

// Tidy deletes what ended processes left behind.
func (c *Cache) Tidy() { workdir.Clean(c.config.Parent, c.files()) }

// adopt reuses the copies of an earlier process.
func (c *Cache) adopt() {
	found, _ := os.ReadDir(c.dir.Path)
	var copies []fs.FileInfo
	for _, f := range found {
		if info, err := f.Info(); err == nil && strings.HasSuffix(f.Name(), copySuffix) {
			copies = append(copies, info)
		}
	}
	slices.SortFunc(copies, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, info := range copies {
		c.updateIdle(c.add(strings.TrimSuffix(info.Name(), copySuffix), info.Size()))
	}
}

// Dir returns the Cache's own folder. Limit must have succeeded.
func (c *Cache) Dir() string { return c.dir.Path }

// Path returns where the copy of an item is, while a reader holds it.
func (c *Cache) Path(name string) string { return filepath.Join(c.dir.Path, name+copySuffix) }

// Close ends the fetches. There must be no readers.
func (c *Cache) Close() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.fetchers.Wait()
	if c.dir != nil {
		c.dir.Release()
	}
}

// The methods below are called with c.mu held.

func (c *Cache) add(name string, size int64) *entry {
	e := &entry{name: name, size: size}
	c.entries[name], c.used = e, c.used+size
	return e
}

func (c *Cache) updateIdle(e *entry) {
	if e.fetch == nil && e.holds == 0 && c.wants[e.name] == 0 && c.entries[e.name] == e {
		c.idle.Add(e.name, e)
	} else if c.entries[e.name] == e {
		c.idle.Remove(e.name)
	}
}

func (c *Cache) evict(e *entry) {
	c.config.Evicted(e.name)
	_ = os.Remove(c.Path(e.name))
	c.idle.Remove(e.name)
	delete(c.entries, e.name)
	c.used -= e.size
}

// evictIdle tries to make room for some bytes, and reports whether it did.
func (c *Cache) evictIdle(bytes int64) bool {
	for c.used+bytes > c.space.limit {
		switch _, e, ok := c.idle.GetOldest(); {
		case len(c.loans) > 0 && (!ok || !e.isStale()):
			c.loans[0].cancel()
		case ok:
			c.evict(e)
		default:
			return false
		}
	}
	return true
}

// schedule wakes the blocked readers. If there are none, it starts fetches ahead, for each reader in turn.
func (c *Cache) schedule() {
	if c.blocked > 0 {
		close(c.changed)
		c.changed = make(chan struct{})
		return
	}
	for started := true; started && c.ctx.Err() == nil; {
		started = false
		for _, r := range c.readers {
			for r.ahead < len(r.wanted) && c.entries[r.wanted[r.ahead].Name] != nil {
				r.ahead++
			}
			if r.ahead < len(r.wanted) && c.fetching+slotsOf(r.wanted[r.ahead]) <= fetchSlots && c.evictIdle(r.wanted[r.ahead].Size) {
				item := r.wanted[r.ahead]
				c.start(c.add(item.Name, item.Size), item)
				r.ahead, started = r.ahead+1, true
			}
		}
	}
}

var errUnwanted = errors.New("no reader wants it any more")

func slotsOf(item *Item) int64 { return min(item.Size/slotBytes+1, slotsOfLarge) }

func (c *Cache) start(e *entry, item *Item) {
	f := &fetch{done: make(chan struct{})}
	e.fetch, c.fetching, c.fetchingBytes = f, c.fetching+slotsOf(item), c.fetchingBytes+e.size
	c.fetchers.Go(func() {
		_ = c.slots.Acquire(context.Background(), slotsOf(item)) // that context never ends
		defer c.slots.Release(slotsOf(item))
		c.mu.Lock()
		defer c.mu.Unlock()
		f.err = errUnwanted
		if e.holds > 0 || c.wants[e.name] > 0 {
			f.err = c.writeUnlocked(item)
		}
		e.fetch, c.fetching, c.fetchingBytes = nil, c.fetching-slotsOf(item), c.fetchingBytes-e.size
		if f.err != nil {
			c.evict(e)
		}
		if fault.IsDiskFull(f.err) {
			c.shrink()
		} else if f.err == nil {
			c.measureIfStale()
		}
		c.updateIdle(e)
		close(f.done)
		c.schedule()
	})
}

// writeUnlocked releases c.mu while it works.
func (c *Cache) writeUnlocked(item *Item) error {
	c.mu.Unlock()
	defer c.mu.Lock()
	if err := os.MkdirAll(c.dir.Path, 0o700); err != nil { // a cleanup tool may have deleted it
		return err
	}
	f, err := os.OpenFile(filepath.Join(c.dir.Path, item.Name+PartialSuffix), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err = cmp.Or(item.Fetch(c.ctx, f), f.Close()); err == nil {
		err = os.Rename(f.Name(), c.Path(item.Name))
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}
