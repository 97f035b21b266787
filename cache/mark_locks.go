package cache

import (
	"context"
	"sync"
)

// markLocks lets a process that cannot write to a directory show what it has streamed. It keeps a lock on each mark
// of unstreamedSuffix that it could not remove, and the next collection, or move of the name, removes the mark for it.
type markLocks struct {
	mu     sync.Mutex
	unlock map[ID]func()
}

// lockMark also lets go of the marks that have been removed since.
func (c *Cache) lockMark(ctx context.Context, id ID) {
	if c.IsRemote() {
		return
	}
	m := &c.marks
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.unlock == nil {
		m.unlock = make(map[ID]func())
	}
	latest := c.local.Share(useFile(id, unstreamedSuffix)) // anew, since the dataset may have been deleted and made again
	for other, unlock := range m.unlock {
		if marked, err := c.exists(ctx, useFile(other, unstreamedSuffix)); (!marked && err == nil) || (other == id && latest != nil) {
			unlock()
			delete(m.unlock, other)
		}
	}
	if latest != nil {
		m.unlock[id] = latest
	}
}

func (c *Cache) isMarkLocked(id ID) bool {
	return !c.IsRemote() && c.local.IsShared(useFile(id, unstreamedSuffix))
}
