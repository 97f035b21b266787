// Package index remembers, in Badger, answers that are slow to work out.
//
// The index is disposable, so no call fails: trouble is a miss, and damage empties it. Badger needs
// its directory to itself, so it is opened only for the length of a call, and any number of
// processes can take turns.
//
// Hosts never share an index. Badger maps its files, so a second writer would end the process with
// SIGBUS, and a network file system may be mounted so that no lock reaches other hosts.
package index

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/flightsrv/flightsrv/internal/sys/filelock"
	"github.com/flightsrv/flightsrv/internal/sys/workdir"
)

const (
	lockFile   = "IN-USE" // LOCK is Badger's
	hostPrefix = "host-"

	lockPatience = time.Second
	lockPoll     = 20 * time.Millisecond
	lifetime     = 90 * 24 * time.Hour // so that entries for files long gone do not pile up
	maxKey       = 65_000              // Badger's limit, over which it would drop the whole write
	maxValue     = 256 << 10
	// Badger writes through mappings, so a disk that fills up under it would end the process.
	minFree = 256 << 20

	smallTable, maxSmallTables = 256 << 10, 16
)

// Index is a map on disk. It is safe for concurrent use.
type Index struct {
	root string // the folder that the index lies in
	dir  string
	log  *slog.Logger
	mu   sync.Mutex
}

// New returns the index in dir, which the first Put creates. If that creates the folder above dir too,
// such as a cache's root, only this user may enter it.
func New(dir string, log *slog.Logger) *Index {
	root := filepath.Dir(dir)
	if device, local := workdir.Mount(dir); !local { // two mounts on one host may not share their locks either
		dir = filepath.Join(dir, fmt.Sprint(hostPrefix, filelock.Host(), "-", device))
	}
	return &Index{root: root, dir: dir, log: log}
}

// Get returns the values of those keys that it knows. It changes nothing on disk.
func (x *Index) Get(keys []string) map[string][]byte {
	values := make(map[string][]byte)
	if len(keys) == 0 {
		return values
	}
	x.view(func(txn *badger.Txn) error {
		for _, key := range keys {
			item, err := txn.Get([]byte(key))
			if err == nil {
				values[key], err = item.ValueCopy(nil)
			}
			if err != nil && !errors.Is(err, badger.ErrKeyNotFound) {
				return err
			}
		}
		return nil
	})
	return values
}

// Last returns the values of up to limit keys that start with prefix, from the greatest key down.
func (x *Index) Last(prefix string, limit int) (values [][]byte) {
	x.view(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{Reverse: true, Prefix: []byte(prefix)})
		defer it.Close()
		for it.Seek([]byte(prefix + "\xff")); it.Valid() && len(values) < limit; it.Next() {
			if value, err := it.Item().ValueCopy(nil); err == nil {
				values = append(values, value)
			}
		}
		return nil
	})
	return values
}

func (x *Index) view(fn func(*badger.Txn) error) {
	if _, err := os.Stat(filepath.Join(x.dir, badger.ManifestFilename)); err != nil {
		return
	}
	x.use(x.options().WithReadOnly(true), func(db *badger.DB) error {
		txn := db.NewTransaction(false)
		defer txn.Discard()
		return fn(txn)
	})
}

// Put stores values, if it can. A nil value erases its key.
func (x *Index) Put(values map[string][]byte) {
	if len(values) == 0 || workdir.Free(x.dir) < minFree+size(x.dir) { // a compaction may copy all of it
		return
	}
	x.use(x.options(), func(db *badger.DB) error {
		batch := db.NewWriteBatch()
		defer batch.Cancel()
		err := mergeSmallTables(db, batch)
		for key, value := range values {
			switch {
			case err != nil:
				return err
			case len(key) > maxKey:
			case value == nil || len(value) > maxValue:
				err = batch.Delete([]byte(key))
			default:
				err = batch.SetEntry(badger.NewEntry([]byte(key), value).WithTTL(lifetime))
			}
		}
		return cmp.Or(err, batch.Flush())
	})
}

// mergeSmallTables keeps the files few. Each write makes a table, which Badger merges only with those
// whose keys it overlaps, and only then are expired entries dropped. Erasing a key below all others
// and one above makes it overlap them all.
func mergeSmallTables(db *badger.DB, batch *badger.WriteBatch) error {
	small := slices.DeleteFunc(db.Tables(), func(t badger.TableInfo) bool { return t.OnDiskSize >= smallTable })
	if len(small) < maxSmallTables {
		return nil
	}
	return errors.Join(batch.Delete([]byte{0}), batch.Delete([]byte{0xff}))
}

func (x *Index) use(opts badger.Options, fn func(*badger.DB) error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if err := x.open(opts, fn); err != nil {
		x.log.Debug("going on without the index", "error", err)
	}
}

// open lets Badger see only files that are as it left them, since it ends the process over some damage.
// Badger locks the directory, which would cover neither the seal nor, on NFS, other hosts.
func (x *Index) open(opts badger.Options, fn func(*badger.DB) error) error {
	lock, err := x.lock(opts.ReadOnly)
	if err != nil {
		return err
	}
	defer lock.Close()
	if !isSealed(x.dir) {
		if opts.ReadOnly {
			return errors.New("it is damaged, until the next write empties it")
		}
		if err := empty(x.dir); err != nil {
			return err
		}
	}
	db, err := badger.Open(opts)
	if err != nil {
		return err
	}
	if err := errors.Join(fn(db), db.Close()); err != nil || opts.ReadOnly {
		return err
	}
	return seal(x.dir)
}

func (x *Index) lock(readOnly bool) (lock *os.File, err error) {
	try := filelock.TryShared
	if !readOnly {
		if try, err = filelock.TryExclusive, x.create(); err != nil {
			return nil, err
		}
	}
	path := filepath.Join(x.dir, lockFile)
	lock, err = try(path)
	for waited := time.Duration(0); errors.Is(err, filelock.ErrHeld) && waited < lockPatience; waited += lockPoll {
		time.Sleep(lockPoll)
		lock, err = try(path)
	}
	return lock, err
}

// create makes the folder and its lock file, unless they exist.
func (x *Index) create() error {
	path := filepath.Join(x.dir, lockFile)
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	x.removeExpiredHosts()
	return cmp.Or(os.MkdirAll(filepath.Dir(x.root), 0o777), os.MkdirAll(x.root, 0o700), os.MkdirAll(x.dir, 0o777), os.WriteFile(path, nil, 0o666))
}

// removeExpiredHosts deletes the indexes of other hosts in which every entry has expired.
func (x *Index) removeExpiredHosts() {
	if !strings.HasPrefix(filepath.Base(x.dir), hostPrefix) {
		return
	}
	parent := filepath.Dir(x.dir)
	entries, _ := os.ReadDir(parent)
	for _, e := range entries {
		if info, err := e.Info(); err == nil && strings.HasPrefix(e.Name(), hostPrefix) && time.Since(info.ModTime()) > lifetime {
			dir := filepath.Join(parent, e.Name())
			_ = errors.Join(empty(dir), os.Remove(filepath.Join(dir, sealFile)), os.Remove(filepath.Join(dir, lockFile)), os.Remove(dir))
		}
	}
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
