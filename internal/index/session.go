package index

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
)

const (
	maxSeeks   = 4096    // for more keys, Find goes through the whole index once
	maxPending = 1 << 20 // bytes of added entries that wait in memory
)

// Session reads and adds any number of entries in little memory. It is for keys whose values never change.
// It is safe for concurrent use.
type Session struct {
	*Index

	adding  sync.Mutex
	pending map[string][]byte
	size    int          // of pending
	spool   *os.File     // earlier maps of pending entries; it has no name
	encoder *gob.Encoder // to spool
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
	known := x.Get(slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return key == "" }))
	for i, key := range keys {
		if value, ok := known[key]; ok {
			found(i, value)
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
	byHash := func(a, b soughtKey) int { return bytes.Compare(a.hash[:], b.hash[:]) }
	slices.SortFunc(sought, byHash)
	now := uint64(time.Now().Unix())
	overlaps := func(t tableInfo) bool { return string(t.First) <= last && string(t.Last) >= first }
	_ = x.eachTable(overlaps, func(_ tableInfo, it *table.Iterator) { // what was found before any damage is still true
		for it.Rewind(); it.Valid(); it.Next() {
			entry, stored := it.Value(), soughtKeyOf(y.ParseKey(it.Key()))
			at, _ := slices.BinarySearchFunc(sought, stored, byHash)
			for ; entry.ExpiresAt > now && at < len(sought) && sought[at].hash == stored.hash && !sought[at].isFound; at++ {
				sought[at].isFound = true
				found(int(sought[at].position), entry.Value)
			}
		}
	})
}

// Add sets an entry aside for Flush. It keeps value, and ignores a nil one.
func (s *Session) Add(key string, value []byte) {
	if value == nil {
		return
	}
	s.adding.Lock()
	defer s.adding.Unlock()
	s.pending[key] = value
	if s.size += len(key) + len(value); s.size < maxPending {
		return
	}
	if s.spool == nil {
		s.create()
		if f, err := os.CreateTemp(s.dir, "spool"); err == nil {
			_ = os.Remove(f.Name())
			s.spool, s.encoder = f, gob.NewEncoder(f)
		}
	}
	if s.spool != nil && s.hasRoom() {
		_ = s.encoder.Encode(s.pending) // Flush stops at a broken map
	}
	clear(s.pending)
	s.size = 0
}

// Flush stores the added entries in one write, since each write checks the whole index.
func (s *Session) Flush() {
	s.adding.Lock()
	defer s.adding.Unlock()
	if s.spool == nil {
		s.Put(s.pending)
	} else {
		s.putAll(s.entries)
		_ = s.spool.Close()
	}
	clear(s.pending)
	s.size, s.spool, s.encoder = 0, nil, nil
}

func (s *Session) entries(yield func(string, []byte) bool) {
	_, err := s.spool.Seek(0, io.SeekStart)
	decoder := gob.NewDecoder(bufio.NewReader(s.spool))
	for values := maps.Clone(s.pending); err == nil; err = decoder.Decode(&values) {
		for key, value := range values {
			if !yield(key, value) {
				return
			}
		}
		values = nil
	}
	if !errors.Is(err, io.EOF) {
		s.log.Debug("some entries do not reach the index", "error", err)
	}
}
