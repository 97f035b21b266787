package stream

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// boundedLRU is an LRU cache that is bounded by the sum of its entries' sizes. It always keeps
// the newest entry, however large.
type boundedLRU[K comparable, V any] struct {
	mu          sync.Mutex
	entries     *simplelru.LRU[K, sized[V]]
	size, limit int64
}

type sized[V any] struct {
	value V
	size  int64
}

func newBoundedLRU[K comparable, V any](limit int64, evicted func(V)) *boundedLRU[K, V] {
	c := &boundedLRU[K, V]{limit: limit}
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ K, e sized[V]) { // fails only for a count below 1
		c.size -= e.size
		evicted(e.value)
	})
	return c
}

func (c *boundedLRU[K, V]) get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries.Get(key)
	return e.value, ok
}

func (c *boundedLRU[K, V]) add(key K, value V, size int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key) // Add would replace it without a call to evicted
	c.entries.Add(key, sized[V]{value, size})
	for c.size += size; c.size > c.limit && c.entries.Len() > 1; {
		c.entries.RemoveOldest()
	}
}

func (c *boundedLRU[K, V]) remove(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
}

func (c *boundedLRU[K, V]) removeIf(stale func(V) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range c.entries.Keys() {
		if e, _ := c.entries.Peek(key); stale(e.value) {
			c.entries.Remove(key)
		}
	}
}

func (c *boundedLRU[K, V]) purge() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Purge()
}
