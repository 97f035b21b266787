// Package index remembers, in Badger, answers that are slow to work out.
//
// The index is disposable, so no call fails: trouble is a miss. Badger locks its directory, so it
// is opened only for the length of a call, and any number of processes can take turns.
package index

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

const (
	lockPatience = time.Second
	lockPoll     = 20 * time.Millisecond
	lifetime     = 90 * 24 * time.Hour // so that entries for files long gone do not pile up
	maxValue     = 256 << 10
)

// Index is a map on disk. It is safe for concurrent use.
type Index struct {
	dir string
	log *slog.Logger
	mu  sync.Mutex
}

// New returns the index in dir, which the first Put creates.
func New(dir string, log *slog.Logger) *Index { return &Index{dir: dir, log: log} }

// Get returns the values of those keys that it knows. It changes nothing on disk.
func (x *Index) Get(keys []string) map[string][]byte {
	values := make(map[string][]byte)
	if len(keys) == 0 {
		return values
	}
	x.view(func(txn *badger.Txn) {
		for _, key := range keys {
			if item, err := txn.Get([]byte(key)); err == nil {
				if value, err := item.ValueCopy(nil); err == nil {
					values[key] = value
				}
			}
		}
	})
	return values
}

// Last returns the values of up to limit keys that start with prefix, from the greatest key down.
func (x *Index) Last(prefix string, limit int) (values [][]byte) {
	x.view(func(txn *badger.Txn) {
		it := txn.NewIterator(badger.IteratorOptions{Reverse: true, Prefix: []byte(prefix)})
		defer it.Close()
		for it.Seek([]byte(prefix + "\xff")); it.Valid() && len(values) < limit; it.Next() {
			if value, err := it.Item().ValueCopy(nil); err == nil {
				values = append(values, value)
			}
		}
	})
	return values
}

func (x *Index) view(fn func(*badger.Txn)) {
	if _, err := os.Stat(filepath.Join(x.dir, badger.ManifestFilename)); err != nil {
		return
	}
	x.use(x.options().WithReadOnly(true), func(db *badger.DB) error {
		txn := db.NewTransaction(false)
		defer txn.Discard()
		fn(txn)
		return nil
	})
}

// Put stores values, if it can. A nil value erases its key.
func (x *Index) Put(values map[string][]byte) {
	if len(values) == 0 {
		return
	}
	x.use(x.options(), func(db *badger.DB) error {
		batch := db.NewWriteBatch()
		defer batch.Cancel()
		for key, value := range values {
			var err error
			if value == nil {
				err = batch.Delete([]byte(key))
			} else if len(value) <= maxValue {
				err = batch.SetEntry(badger.NewEntry([]byte(key), value).WithTTL(lifetime))
			}
			if err != nil {
				return err
			}
		}
		return batch.Flush()
	})
	// A megabyte of statistics for the value log, which holds nothing. Badger makes it anew.
	_ = os.Remove(filepath.Join(x.dir, "DISCARD"))
}

func (x *Index) use(opts badger.Options, fn func(*badger.DB) error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	db, err := badger.Open(opts)
	for waited := time.Duration(0); isLocked(err) && waited < lockPatience; waited += lockPoll {
		time.Sleep(lockPoll)
		db, err = badger.Open(opts)
	}
	if err == nil {
		defer db.Close()
		err = fn(db)
	}
	if err != nil {
		x.log.Debug("going on without the index", "error", err)
	}
}

// isLocked reads the message, because Badger does not wrap the cause.
func isLocked(err error) bool {
	return err != nil && strings.Contains(err.Error(), "Cannot acquire directory lock")
}

// options are small, since the defaults map 2 GB. Closing compacts, since no open lasts long
// enough for the background compactors to start.
func (x *Index) options() badger.Options {
	return badger.DefaultOptions(x.dir).
		WithLogger(nil).
		WithMetricsEnabled(false).
		WithMemTableSize(4 << 20).
		WithValueThreshold(maxValue + 1).
		WithValueLogFileSize(1 << 20).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithNumCompactors(2).
		WithCompactL0OnClose(true).
		WithChecksumVerificationMode(options.OnBlockRead)
}
