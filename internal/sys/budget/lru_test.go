package budget

import (
	"slices"
	"testing"
)

func TestTheOldestAreEvictedButNeverTheNewest(t *testing.T) {
	var evicted []string
	c := NewLRU[string](10, func(value string) { evicted = append(evicted, value) })
	c.Add("a", "a", 4)
	c.Add("b", "b", 4)
	c.Get("a")
	c.Add("c", "c", 4)
	c.Add("a", "a again", 4)
	c.Add("huge", "huge", 100)
	if _, kept := c.Get("huge"); !kept || !slices.Equal(evicted, []string{"b", "a", "c", "a again"}) {
		t.Errorf("it evicted %q", evicted)
	}
}

// Batches need the lock, so RemoveIf must not hold it while it stats thousands of files.
func TestRemoveIfLeavesTheCacheUsableWhileItTests(t *testing.T) {
	c := NewLRU[string](10, func(string) {})
	for _, key := range []string{"stale", "replaced", "fresh"} {
		c.Add(key, key, 1)
	}
	c.RemoveIf(func(value string) bool {
		if !c.mu.TryLock() {
			t.Fatal("the lock is held")
		}
		c.mu.Unlock()
		if value == "replaced" {
			c.Add(value, "new", 1)
		}
		return value != "fresh"
	})
	for key, want := range map[string]string{"stale": "", "replaced": "new", "fresh": "fresh"} {
		if got, _ := c.Get(key); got != want {
			t.Errorf("%s is %q, not %q", key, got, want)
		}
	}
}
