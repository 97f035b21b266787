package cache

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/flightsrv/flightsrv/cache/internal/memolog"
	"github.com/flightsrv/flightsrv/internal/index"
)

const (
	memoDays        = 90 // an entry is dropped if it was not used for so long
	memoRenewalDays = 30 // an entry that is used is saved again at this age
)

// Memo holds results that are slow to compute, under keys whose values never change. They go to this machine's index.
// After Share they also go to the cache itself, for machines with another index, or none.
// Like the index, it only saves time, so no call fails. It is safe for concurrent use.
type Memo struct {
	*index.Session
	cache *Cache
	ctx   context.Context

	mu      sync.Mutex
	scope   string          // a hash; empty unless the memo is shared
	others  map[string]bool // further scopes to read
	dataset ID              // that the draft has found or published

	isLoaded bool
	files    []memoFile   // of the scope
	log      *memolog.Log // the entries of the other scopes, then of this one, then the new ones; nil if it cannot be loaded
	ownFrom  int64        // the offsets in log of the last two
	newFrom  int64
}

func (c *Cache) newMemo(ctx context.Context) *Memo {
	return &Memo{Session: c.index.NewSession(), cache: c, ctx: ctx}
}

// Memo returns the draft's memo. Discard saves it.
func (d *Draft) Memo() *Memo { return d.memo }

// Share makes the memo read what conversions have saved under any of the scopes, and save under the first.
// A scope names a source or a function, and is only hashed. Call it before any other method.
func (m *Memo) Share(scope string, others []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.scope, m.others = hash([]byte(scope)), make(map[string]bool)
	for _, other := range others {
		m.others[hash([]byte(other))] = true
	}
}

// keepWith names the dataset with which the shared entries are collected.
func (m *Memo) keepWith(id ID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dataset = id
}

// Find is [index.Index.Find], but may call key more than once.
func (m *Memo) Find(n int, key func(i int) string, found func(i int, value []byte)) {
	if !m.isShared() {
		m.Session.Find(n, key, found)
		return
	}
	keys := func(i int) string { // the shared entries come first, since those that are used must be renewed
		k := key(i)
		if value := m.getShared(k); value != nil {
			found(i, value)
			return ""
		}
		return k
	}
	m.Session.Find(n, keys, func(i int, value []byte) {
		m.addShared(key(i), value)
		found(i, value)
	})
}

// Add keeps value, and ignores a nil one. The index gets it at Flush.
func (m *Memo) Add(key string, value []byte) {
	if value != nil {
		m.Session.Add(key, value)
		m.addShared(key, value)
	}
}

// Get returns the values of those keys that the memo has.
func (m *Memo) Get(keys []string) map[string][]byte {
	values := make(map[string][]byte)
	m.Find(len(keys), func(i int) string { return keys[i] }, func(i int, value []byte) { values[keys[i]] = bytes.Clone(value) })
	return values
}

// Put adds values, and flushes them.
func (m *Memo) Put(values map[string][]byte) {
	for key, value := range values {
		m.Add(key, value)
	}
	m.Flush()
}

func (m *Memo) isShared() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.scope != ""
}

func today() uint16 { return uint16(time.Now().Unix() / (24 * 60 * 60)) }

// getShared returns nil if there is no entry.
func (m *Memo) getShared(key string) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	if key == "" || !m.load() {
		return nil
	}
	r, offset, found := m.log.Get(memolog.KeyOf(key))
	if !found {
		return nil
	}
	if offset < m.ownFrom || r.Day < today()-memoRenewalDays {
		r.Day = today()
		m.log.Add(r)
	}
	return r.Value
}

func (m *Memo) addShared(key string, value []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.load() {
		m.log.Add(memolog.Record{Key: memolog.KeyOf(key), Day: today(), Value: value})
	}
}
