package blockcache

import (
	"context"
	"os"
	"slices"
	"time"
)

// A reader that needs room which others want waits for them to move on. That keeps the shards of one
// epoch together, so that each copy is fetched once. But it never waits on a reader that stands still.
const (
	stalledAfter = 2 * time.Second  // after which a reader's wants count for nothing
	maxWait      = 10 * time.Second // after which no one's do
	pollInterval = stalledAfter / 4
)

// Reader is one user of a shelf. It is not safe for concurrent use.
type Reader struct {
	cache *Cache

	// Under shelf.mu.
	wanted     []*Item
	ahead      int // the first of them that may still have to be fetched
	held       []*entry
	lastActive time.Time
	blocked    bool
}

// NewReader returns a Reader, which the caller must Close.
func (s *Cache) NewReader() *Reader {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &Reader{cache: s, lastActive: time.Now()}
	s.readers = append(s.readers, r)
	return r
}

// Close ends the reader's wants and holds.
func (r *Reader) Close() {
	r.Release()
	r.Want(nil)
	s := r.cache
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readers = slices.DeleteFunc(s.readers, func(other *Reader) bool { return other == r })
}

// Want replaces the items that the reader expects to hold soon. They are fetched in this order.
func (r *Reader) Want(items []*Item) {
	s := r.cache
	s.mu.Lock()
	defer s.mu.Unlock()
	count := func(items []*Item, change int) {
		for _, item := range items {
			if s.wants[item.Name] += change; s.wants[item.Name] == 0 {
				delete(s.wants, item.Name)
			}
			if e := s.entries[item.Name]; e != nil {
				s.updateIdle(e)
			}
		}
	}
	count(items, 1)
	count(r.wanted, -1)
	r.wanted, r.ahead = items, 0
	s.schedule()
}

// Hold returns once the items' copies are here, and keeps them until Release, which the caller
// owes even after an error. Items that are more than the whole budget pass it, alone. An item may
// come more than once, as when the sources of a mix share a block.
func (r *Reader) Hold(ctx context.Context, items []*Item) error {
	fetches, err := r.holdOrFetch(ctx, items)
	for i := 0; err == nil && i < len(fetches); i++ {
		select {
		case <-fetches[i].done:
			err = fetches[i].err
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (r *Reader) holdOrFetch(ctx context.Context, items []*Item) (fetches []*fetch, _ error) {
	s := r.cache
	s.mu.Lock()
	defer s.mu.Unlock()
	began := time.Now()
	for {
		ruthless := time.Since(began) >= maxWait || !slices.ContainsFunc(s.readers, r.canWaitFor)
		if r.makeRoom(items, ruthless) {
			break
		}
		r.dropHolds()
		if err := r.wait(ctx, ruthless); err != nil {
			return nil, err
		}
	}
	for _, item := range items {
		e := s.entries[item.Name]
		if e == nil {
			e = s.add(item.Name, item.Size)
			r.hold(e)
			s.start(e, item)
		}
		e.lastHeld = began
		if e.fetch != nil {
			fetches = append(fetches, e.fetch)
		}
	}
	return fetches, nil
}

func (r *Reader) isActive() bool {
	return r.blocked || len(r.held) > 0 || time.Since(r.lastActive) < stalledAfter
}

func (r *Reader) canWaitFor(other *Reader) bool {
	return other != r && !other.blocked && other.isActive()
}

// wait lets go of the shelf's mutex until there may be more room.
func (r *Reader) wait(ctx context.Context, cornered bool) error {
	s := r.cache
	changed := s.changed
	r.blocked, s.blocked = true, s.blocked+1
	if cornered {
		s.blockedByHolds++
		defer func() { s.blockedByHolds-- }()
	}
	s.mu.Unlock()
	select {
	case <-changed:
	case <-time.After(pollInterval):
	case <-ctx.Done():
	}
	s.mu.Lock()
	r.blocked, s.blocked = false, s.blocked-1
	return ctx.Err()
}

func (r *Reader) hold(e *entry) {
	e.holds, r.held = e.holds+1, append(r.held, e)
	r.cache.updateIdle(e)
}

// makeRoom holds those of the items that are here, and reports whether the rest can now be fetched.
func (r *Reader) makeRoom(items []*Item, ruthless bool) bool {
	s := r.cache
	var missing int64
	counted := make(map[string]bool)
	for _, item := range items {
		if e := s.entries[item.Name]; e != nil {
			r.hold(e)
		} else if !counted[item.Name] {
			missing, counted[item.Name] = missing+item.Size, true
		}
	}
	if missing == 0 || s.evictIdle(missing) {
		return true
	}

	victims, needed := r.evictable(ruthless), s.used+missing-s.config.Limit
	n := 0
	for ; n < len(victims) && needed > 0; n++ {
		needed -= victims[n].size
	}
	held := make(map[*entry]bool)
	for _, e := range r.held {
		held[e] = true
	}
	if alone := n+len(held) == len(s.entries); needed > 0 && !alone {
		return false
	}
	for _, e := range victims[:n] {
		s.evict(e)
	}
	return true
}

// evictable returns the copies that the reader may evict, from the one held longest ago, or never, on.
// Unless it is ruthless, it spares those that other active readers want.
func (r *Reader) evictable(ruthless bool) (victims []*entry) {
	s := r.cache
	void := make(map[string]int) // the wants that do not count
	for _, other := range s.readers {
		if !ruthless && (other == r || !other.isActive()) {
			for _, item := range other.wanted {
				void[item.Name]++
			}
		}
	}
	for _, e := range s.entries {
		if e.holds == 0 && e.fetch == nil && (ruthless || s.wants[e.name] == void[e.name]) {
			victims = append(victims, e)
		}
	}
	slices.SortFunc(victims, func(a, b *entry) int { return a.lastHeld.Compare(b.lastHeld) })
	return victims
}

// Release lets go of what Hold has held.
func (r *Reader) Release() {
	s := r.cache
	s.mu.Lock()
	defer s.mu.Unlock()
	r.dropHolds()
	r.lastActive = time.Now()
	if s.blocked == 0 || s.blockedByHolds > 0 { // the others wait for wants to change
		s.schedule()
	}
}

func (r *Reader) dropHolds() {
	for _, e := range r.held {
		e.holds--
		r.cache.updateIdle(e)
	}
	r.held = r.held[:0]
}

// Replace fetches anew a copy that the reader holds, and has found missing or damaged.
func (r *Reader) Replace(item *Item) {
	s := r.cache
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries[item.Name]; e != nil && e.fetch == nil {
		s.config.Evicted(e.name)
		_ = os.Remove(s.Path(e.name))
		s.used, e.size = s.used-e.size+item.Size, item.Size
		s.start(e, item)
	}
}
