// Package blockcache keeps local copies of far or packed things, within a budget of disk.
//
// Readers say what they will want, and that is fetched ahead into whatever room no one wants. They
// hold what they need at a moment, all of it or none, so they cannot block each other for good.
// Copies are not synced, so those who read them check them.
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

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/workdir"
)

const (
	fetchesAtOnce = 8

	copySuffix    = ".copy"
	partialSuffix = ".partial"
)

// Item is something that can be copied. Its name stands for its bytes.
type Item struct {
	Name  string
	Size  int64 // at most
	Fetch func(context.Context, io.Writer) error
}

// Config sets up a Shelf.
type Config struct {
	Parent  string            // of the folder that the shelf takes for itself
	Limit   int64             // in bytes; by default half of the free space, and at most nine tenths
	Keep    bool              // leave the copies for the next process
	Evicted func(name string) // called when a copy goes, which no reader holds
}

// Cache is safe for concurrent use. It touches no file before the first call of Limit.
type Cache struct {
	config   Config
	ctx      context.Context
	stop     func()
	fetchers sync.WaitGroup
	slots    chan struct{}

	mu             sync.Mutex
	dir            *workdir.Dir
	used           int64 // by the entries
	entries        map[string]*entry
	wants          map[string]int                 // how many readers want each item, here or not
	idle           *simplelru.LRU[string, *entry] // the copies that are neither wanted nor held
	readers        []*Reader
	fetching       int
	blocked        int           // readers that wait for room
	blockedByHolds int           // those of them that only others' holds keep waiting
	changed        chan struct{} // closed when there may be more of it
}

// entry is a copy that is here or on its way.
type entry struct {
	name     string
	size     int64
	fetch    *fetch // nil once it is here
	holds    int
	lastHeld time.Time
}

type fetch struct {
	done chan struct{}
	err  error
}

// New returns a Shelf, which the caller must Close.
func New(c Config) *Cache {
	s := &Cache{config: c, slots: make(chan struct{}, fetchesAtOnce), entries: make(map[string]*entry), wants: make(map[string]int), changed: make(chan struct{})}
	s.idle, _ = simplelru.NewLRU[string, *entry](math.MaxInt, nil) // fails only for a count below 1
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s
}

// Limit returns the budget. It must have succeeded before there are readers.
func (s *Cache) Limit() (_ int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dir == nil {
		if s.dir, err = workdir.Acquire(s.config.Parent, s.files()); err != nil {
			return 0, err
		}
		s.adopt()
		room := workdir.Free(s.dir.Path) + s.used
		s.config.Limit = min(cmp.Or(s.config.Limit, room/2), room/10*9)
		s.evictIdle(0)
	}
	return s.config.Limit, nil
}

// Used returns the bytes of the copies that are here or on their way.
func (s *Cache) Used() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used
}

func (s *Cache) files() workdir.Leftovers {
	if s.config.Keep {
		return workdir.Leftovers{Delete: []string{partialSuffix}, Keep: []string{copySuffix}}
	}
	return workdir.Leftovers{Delete: []string{partialSuffix, copySuffix}}
}

// Tidy deletes the litter of other processes that have ended.
func (s *Cache) Tidy() { workdir.Clean(s.config.Parent, s.files()) }

// adopt takes over what an earlier process has left.
func (s *Cache) adopt() {
	found, _ := os.ReadDir(s.dir.Path)
	var copies []fs.FileInfo
	for _, f := range found {
		if info, err := f.Info(); err == nil && strings.HasSuffix(f.Name(), copySuffix) {
			copies = append(copies, info)
		}
	}
	slices.SortFunc(copies, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, info := range copies {
		s.updateIdle(s.add(strings.TrimSuffix(info.Name(), copySuffix), info.Size()))
	}
}

// Path returns where the copy of an item is, while a reader holds it.
func (s *Cache) Path(name string) string { return filepath.Join(s.dir.Path, name+copySuffix) }

// Close ends the fetches. There must be no readers.
func (s *Cache) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.fetchers.Wait()
	if s.dir != nil {
		s.dir.Release()
	}
}

// The methods below are called with s.mu held.

func (s *Cache) add(name string, size int64) *entry {
	e := &entry{name: name, size: size}
	s.entries[name], s.used = e, s.used+size
	return e
}

// updateIdle puts an entry among the idle ones, or takes it out, as its state now says.
func (s *Cache) updateIdle(e *entry) {
	if e.fetch == nil && e.holds == 0 && s.wants[e.name] == 0 && s.entries[e.name] == e {
		s.idle.Add(e.name, e)
	} else if s.entries[e.name] == e {
		s.idle.Remove(e.name)
	}
}

func (s *Cache) evict(e *entry) {
	s.config.Evicted(e.name)
	_ = os.Remove(s.Path(e.name))
	s.idle.Remove(e.name)
	delete(s.entries, e.name)
	s.used -= e.size
}

// evictIdle reports whether there is then room for so many bytes.
func (s *Cache) evictIdle(bytes int64) bool {
	for s.used+bytes > s.config.Limit {
		_, e, ok := s.idle.GetOldest()
		if !ok {
			return false
		}
		s.evict(e)
	}
	return true
}

// schedule gives whatever room there is to those who wait for it, and else to fetches ahead, in turns.
func (s *Cache) schedule() {
	if s.blocked > 0 {
		close(s.changed)
		s.changed = make(chan struct{})
		return
	}
	for started := true; started && s.ctx.Err() == nil; {
		started = false
		for _, r := range s.readers {
			for r.ahead < len(r.wanted) && s.entries[r.wanted[r.ahead].Name] != nil {
				r.ahead++
			}
			if r.ahead < len(r.wanted) && s.fetching < fetchesAtOnce && s.evictIdle(r.wanted[r.ahead].Size) {
				item := r.wanted[r.ahead]
				s.start(s.add(item.Name, item.Size), item)
				r.ahead, started = r.ahead+1, true
			}
		}
	}
}

var errUnwanted = errors.New("no reader wants it any more")

func (s *Cache) start(e *entry, item *Item) {
	f := &fetch{done: make(chan struct{})}
	e.fetch, s.fetching = f, s.fetching+1
	s.fetchers.Go(func() {
		s.slots <- struct{}{}
		defer func() { <-s.slots }()
		s.mu.Lock()
		defer s.mu.Unlock()
		f.err = errUnwanted
		if e.holds > 0 || s.wants[e.name] > 0 {
			f.err = s.writeUnlocked(item)
		}
		if fault.IsDiskFull(f.err) && s.idle.Len() > 0 { // others have taken room since the budget was set
			s.evictIdle(s.config.Limit)
			f.err = s.writeUnlocked(item)
		}
		e.fetch, s.fetching = nil, s.fetching-1
		if f.err != nil {
			s.evict(e)
		}
		s.updateIdle(e)
		close(f.done)
		s.schedule()
	})
}

// writeUnlocked lets go of s.mu while it works.
func (s *Cache) writeUnlocked(item *Item) error {
	s.mu.Unlock()
	defer s.mu.Lock()
	if err := os.MkdirAll(s.dir.Path, 0o700); err != nil { // a cleaner of caches may have been there
		return err
	}
	f, err := os.OpenFile(filepath.Join(s.dir.Path, item.Name+partialSuffix), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err = cmp.Or(item.Fetch(s.ctx, f), f.Close()); err == nil {
		err = os.Rename(f.Name(), s.Path(item.Name))
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}
