package blockcache

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/outage"
)

// A reader does not evict what other readers want. It waits for them, which keeps an epoch's shards
// together, so that each block is fetched once.
const (
	stalledAfter = 2 * time.Second  // the wants of a reader that is idle this long are ignored
	maxWait      = 10 * time.Second // after this wait, all wants are ignored
	pollInterval = stalledAfter / 4
)

const triesOnFullDisk = 3

// Reader is one user of a Cache. It is not safe for concurrent use.
type Reader struct {
	cache *Cache

	// Under cache.mu.
	wanted     []*Item
	ahead      int // the first of wanted that may need a fetch
	held       []*entry
	lastActive time.Time
	blocked    bool
}

// NewReader returns a Reader, which the caller must Close.
func (c *Cache) NewReader() *Reader {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := &Reader{cache: c, lastActive: time.Now()}
	c.readers = append(c.readers, r)
	return r
}

// Close ends the reader's wants and holds.
func (r *Reader) Close() {
	r.Release()
	r.Want(nil)
	c := r.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	c.readers = slices.DeleteFunc(c.readers, func(other *Reader) bool { return other == r })
}

// Want replaces the items that the reader expects to hold soon. They are fetched in this order.
func (r *Reader) Want(items []*Item) {
	c := r.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	count := func(items []*Item, change int) {
		for _, item := range items {
			if c.wants[item.Name] += change; c.wants[item.Name] == 0 {
				delete(c.wants, item.Name)
			}
			if e := c.entries[item.Name]; e != nil {
				c.updateIdle(e)
			}
		}
	}
	count(items, 1)
	count(r.wanted, -1)
	r.wanted, r.ahead = items, 0
	c.schedule()
}

// Hold waits for the items' copies, and keeps them until Release. Call Release even after an error.
// Items may repeat. If they exceed the whole budget, they are fetched once nothing else is held.
// In an outage of the store or the disk, it waits if the context says so.
func (r *Reader) Hold(ctx context.Context, items []*Item) error {
	return outage.Retry(ctx, func() (err error) {
		for range triesOnFullDisk { // each failure lowers the limit, so that the next try evicts more
			if err = r.tryHold(ctx, items); err == nil {
				return nil
			} else if r.Release(); outage.IsTemporary(err) || !fault.IsDiskFull(err) {
				return err
			}
		}
		r.cache.mu.Lock()
		defer r.cache.mu.Unlock()
		return r.cache.noRoom(err.Error())
	})
}

func (r *Reader) tryHold(ctx context.Context, items []*Item) error {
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
	c := r.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	began := time.Now()
	for {
		if err := c.checkRoom(items); err != nil {
			return nil, err
		}
		evictWanted := time.Since(began) >= maxWait || !slices.ContainsFunc(c.readers, r.canWaitFor)
		if r.makeRoom(items, evictWanted) {
			break
		}
		r.dropHolds()
		if err := r.wait(ctx, evictWanted); err != nil {
			return nil, err
		}
	}
	for _, item := range items {
		e := c.entries[item.Name]
		if e == nil {
			e = c.add(item.Name, item.Size)
			r.hold(e)
			c.start(e, item)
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

// wait releases the mutex until there may be more room.
func (r *Reader) wait(ctx context.Context, byHolds bool) error {
	c := r.cache
	changed := c.changed
	r.blocked, c.blocked = true, c.blocked+1
	if byHolds {
		c.blockedByHolds++
		defer func() { c.blockedByHolds-- }()
	}
	c.mu.Unlock()
	select {
	case <-changed:
	case <-time.After(pollInterval):
	case <-ctx.Done():
	}
	c.mu.Lock()
	r.blocked, c.blocked = false, c.blocked-1
	return ctx.Err()
}

func (r *Reader) hold(e *entry) {
	e.holds, r.held = e.holds+1, append(r.held, e)
	r.cache.updateIdle(e)
}

// makeRoom holds the items that have entries, and reports whether the rest now fit.
func (r *Reader) makeRoom(items []*Item, evictWanted bool) bool {
	c := r.cache
	var missing int64
	counted := make(map[string]bool)
	for _, item := range items {
		if e := c.entries[item.Name]; e != nil {
			r.hold(e)
		} else if !counted[item.Name] {
			missing, counted[item.Name] = missing+item.Size, true
		}
	}
	if missing == 0 || c.evictIdle(missing) {
		return true
	}

	victims, needed := r.evictable(evictWanted), c.used+missing-c.space.limit
	n := 0
	for ; n < len(victims) && needed > 0; n++ {
		needed -= victims[n].size
	}
	held := make(map[*entry]bool)
	for _, e := range r.held {
		held[e] = true
	}
	if alone := n+len(held) == len(c.entries); needed > 0 && !alone {
		return false
	}
	for _, e := range victims[:n] {
		c.evict(e)
	}
	return true
}

// evictable returns the copies that the reader may evict, least recently held first.
func (r *Reader) evictable(evictWanted bool) (victims []*entry) {
	c := r.cache
	ignoredWants := make(map[string]int)
	for _, other := range c.readers {
		if !evictWanted && (other == r || !other.isActive()) {
			for _, item := range other.wanted {
				ignoredWants[item.Name]++
			}
		}
	}
	for _, e := range c.entries {
		if e.holds == 0 && e.fetch == nil && (evictWanted || c.wants[e.name] == ignoredWants[e.name]) {
			victims = append(victims, e)
		}
	}
	slices.SortFunc(victims, func(a, b *entry) int { return a.lastHeld.Compare(b.lastHeld) })
	return victims
}

// Release ends the holds.
func (r *Reader) Release() {
	c := r.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	r.dropHolds()
	r.lastActive = time.Now()
	if c.blocked == 0 || c.blockedByHolds > 0 { // other blocked readers wait for a change of wants
		c.schedule()
	}
}

func (r *Reader) dropHolds() {
	for _, e := range r.held {
		e.holds--
		r.cache.updateIdle(e)
	}
	r.held = r.held[:0]
}

// Replace fetches a held copy again, because it is missing or damaged.
func (r *Reader) Replace(item *Item) {
	c := r.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[item.Name]; e != nil && e.fetch == nil {
		c.config.Evicted(e.name)
		_ = os.Remove(c.Path(e.name))
		c.used, e.size = c.used-e.size+item.Size, item.Size
		c.start(e, item)
	}
}
