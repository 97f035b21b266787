package budget

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// LRU is a cache that limits the total size of its entries, but always keeps the newest.
// It is safe for concurrent use.
type LRU[K, V comparable] struct {
	mu          sync.Mutex
	entries     *simplelru.LRU[K, sized[V]]
	size, limit int64
	evicted     func(V)
	leaving     []V // for unlock to pass to evicted
}

type sized[V any] struct {
	value V
	size  int64
}

// NewLRU returns an LRU that calls evicted for each value that leaves it.
func NewLRU[K, V comparable](limit int64, evicted func(V)) *LRU[K, V] {
	c := &LRU[K, V]{limit: limit, evicted: evicted}
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ K, e sized[V]) { // fails only for a count below 1
		c.size, c.leaving = c.size-e.size, append(c.leaving, e.value)
	})
	return c
}

// unlock calls evicted without the lock, since unmapping a file is slow.
func (c *LRU[K, V]) unlock() {
	leaving := c.leaving
	c.leaving = nil
	c.mu.Unlock()
	for _, value := range leaving {
		c.evicted(value)
	}
}

// Get marks the entry as recently used.
func (c *LRU[K, V]) Get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries.Get(key)
	return e.value, ok
}

// Add evicts any older value of the key.
func (c *LRU[K, V]) Add(key K, value V, size int64) {
	c.mu.Lock()
	defer c.unlock()
	c.entries.Remove(key) // Add alone would not call evicted
	c.entries.Add(key, sized[V]{value, size})
	for c.size += size; c.size > c.limit && c.entries.Len() > 1; {
		c.entries.RemoveOldest()
	}
}

// Remove evicts a key.
func (c *LRU[K, V]) Remove(key K) {
	c.mu.Lock()
	defer c.unlock()
	c.entries.Remove(key)
}

// RemoveIf evicts the stale values. It calls stale without the lock, so stale may be slow.
func (c *LRU[K, V]) RemoveIf(stale func(V) bool) {
	c.mu.Lock()
	keys, entries := c.entries.Keys(), c.entries.Values()
	c.mu.Unlock()
	for i, e := range entries {
		if stale(e.value) {
			c.mu.Lock()
			if current, _ := c.entries.Peek(keys[i]); current == e {
				c.entries.Remove(keys[i])
			}
			c.unlock()
		}
	}
}
