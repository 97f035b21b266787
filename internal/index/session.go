package index

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"slices"
	"sync"
	"time"

	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
)

const (
	maxSeeks   = 4096      // for more keys, Find goes through whole tables
	maxPending = 2 << 20   // bytes of added entries that wait in memory
	minBulk    = 256 << 10 // fewer bytes go to Badger
)

// Session adds any number of entries in little memory. It is for keys whose values never change, and
// only Find is sure to see them. It is safe for concurrent use.
type Session struct {
	*Index

	adding  sync.Mutex
	pending map[string][]byte
	size    int // of pending
}

// NewSession returns a Session, which the caller must Flush.
func (x *Index) NewSession() *Session { return &Session{Index: x, pending: make(map[string][]byte)} }

// Find calls key once for each of 0 to n-1, and found at most once for each that the index has. An empty key is
// not looked up. A value is valid only during the call.
func (x *Index) Find(n int, key func(i int) string, found func(i int, value []byte)) {
	if n > maxSeeks {
		x.findByScan(n, key, found)
		return
	}
	keys := make([]string, n)
	for i := range keys {
		keys[i] = key(i)
	}
	missing := slices.DeleteFunc(slices.Sorted(slices.Values(keys)), func(key string) bool { return key == "" })
	known := x.Get(missing)
	isKnown := func(key string) bool { return known[key] != nil }
	if missing = slices.DeleteFunc(missing, isKnown); len(missing) > 0 {
		entries := make(map[string]y.ValueStruct)
		x.eachBulkTable(missing[0], missing[len(missing)-1], func(it *table.Iterator) {
			searchTable(it, missing, func(key, sought string) bool { return key == sought }, entries)
		})
		if known == nil {
			known = make(map[string][]byte)
		}
		for key, entry := range entries {
			known[key] = entry.Value
		}
	}
	for i, key := range keys {
		if isKnown(key) {
			found(i, known[key])
		}
	}
}

// soughtKey stands for a key in a tenth of its memory.
type soughtKey struct {
	hash     [16]byte
	position int32
	isFound  bool
}

func soughtKeyOf(key []byte) soughtKey {
	sum := sha256.Sum256(key)
	return soughtKey{hash: [16]byte(sum[:])}
}

func (x *Index) findByScan(n int, key func(i int) string, found func(i int, value []byte)) {
	var first, last string
	sought := make([]soughtKey, 0, n)
	for i := range n {
		if k := key(i); k != "" {
			first, last = min(cmp.Or(first, k), k), max(last, k)
			sought = append(sought, soughtKey{hash: soughtKeyOf([]byte(k)).hash, position: int32(i)})
		}
	}
	if len(sought) == 0 {
		return
	}
	byHash := func(a, b soughtKey) int { return bytes.Compare(a.hash[:], b.hash[:]) }
	slices.SortFunc(sought, byHash)
	now := uint64(time.Now().Unix())
	overlaps := func(t tableInfo) bool { return string(t.First) <= last && string(t.Last) >= first }
	scan := func(it *table.Iterator) {
		for it.Rewind(); it.Valid(); it.Next() {
			entry, stored := it.Value(), soughtKeyOf(y.ParseKey(it.Key()))
			at, _ := slices.BinarySearchFunc(sought, stored, byHash)
			for ; entry.ExpiresAt > now && at < len(sought) && sought[at].hash == stored.hash && !sought[at].isFound; at++ {
				sought[at].isFound = true
				found(int(sought[at].position), entry.Value)
			}
		}
	}
	_ = x.eachTable(overlaps, func(_ tableInfo, it *table.Iterator) { scan(it) }) // what was found before any damage is still true
	x.eachBulkTable(first, last, scan)
}

// Add stores an entry, at the latest at Flush. It keeps value, and ignores a nil one.
func (s *Session) Add(key string, value []byte) {
	if value == nil {
		return
	}
	s.adding.Lock()
	defer s.adding.Unlock()
	s.pending[key] = value
	if s.size += len(key) + len(value); s.size >= maxPending {
		s.flush()
	}
}

// Flush stores the entries that wait.
func (s *Session) Flush() {
	s.adding.Lock()
	defer s.adding.Unlock()
	s.flush()
}

func (s *Session) flush() {
	if s.size < minBulk {
		s.Put(s.pending)
	} else {
		s.putBulk(s.pending)
	}
	clear(s.pending)
	s.size = 0
}
