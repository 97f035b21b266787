// Package index stores, in Badger, results that are slow to compute.
//
// The index is disposable, so no call fails: an error is a miss, and a damaged index is emptied.
// Badger exits the process on some kinds of damage, so it only sees files whose checksums match.
// It needs its directory to itself, so it is open only during a write, under a lock.
//
// Hosts never share an index. Badger maps its files, so a second writer would cause SIGBUS, and a
// network file system may be mounted so that locks do not reach other hosts.
package index

import (
	"cmp"
	"context"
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
	"github.com/gofrs/flock"

	"github.com/flightsrv/flightsrv/internal/sys/machine"
)

const (
	// Badger locks the directory, but NFS passes on only the locks of regular files.
	lockFile   = "IN-USE"
	hostPrefix = "host-"

	lockTimeout = time.Second
	lockPoll    = 20 * time.Millisecond
	lifetime    = 90 * 24 * time.Hour // so that entries for deleted files do not pile up
	maxKey      = 65_000              // Badger rejects a whole batch that has a longer key
	maxValue    = 256 << 10
	minFree     = 256 << 20 // Badger writes through mappings, so a full disk would cause SIGBUS

	smallTable, maxSmallTables = 256 << 10, 16
)

// Index is a map on disk. It is safe for concurrent use.
type Index struct {
	root string // the folder that holds the index, such as a cache's directory
	dir  string
	log  *slog.Logger
	mu   sync.Mutex
}

// New returns the index in dir, which the first Put creates. If that also creates the folder above
// dir, only this user may enter it.
func New(dir string, log *slog.Logger) *Index {
	root := filepath.Dir(dir)
	if device, local := machine.Mount(dir); !local { // two mounts on one host may not share their locks either
		dir = filepath.Join(dir, fmt.Sprint(hostPrefix, machine.KernelID(), "-", device))
	}
	return &Index{root: root, dir: dir, log: log}
}

// Put stores values, if it can. A nil value deletes its key.
func (x *Index) Put(values map[string][]byte) {
	if len(values) == 0 || machine.FreeDisk(x.dir) < minFree+totalSize(x.dir) { // a compaction may copy all of it
		return
	}
	x.create()
	_ = x.withLock((*flock.Flock).TryLockContext, func() error {
		if !isIntact(x.dir) { // a compaction may read any table
			if err := eachFile(x.dir, os.Remove); err != nil {
				return err
			}
		}
		db, err := badger.Open(x.options())
		if err != nil {
			return err
		}
		if err := errors.Join(write(db, values), db.Close()); err != nil {
			return err
		}
		return saveChecksums(x.dir)
	})
}

func write(db *badger.DB, values map[string][]byte) error {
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
}

// mergeSmallTables limits the number of files. Each write makes a table. Badger merges it only with
// tables whose keys overlap it, and drops expired entries only then. Deleting the least and the
// greatest possible keys makes the new table overlap all others.
func mergeSmallTables(db *badger.DB, batch *badger.WriteBatch) error {
	small := slices.DeleteFunc(db.Tables(), func(t badger.TableInfo) bool { return t.OnDiskSize >= smallTable })
	if len(small) < maxSmallTables {
		return nil
	}
	return errors.Join(batch.Delete([]byte{0}), batch.Delete([]byte{0xff}))
}

// withLock calls fn under the lock that acquire takes. It logs any error, and returns it.
func (x *Index) withLock(acquire func(*flock.Flock, context.Context, time.Duration) (bool, error), fn func() error) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	lock := flock.New(filepath.Join(x.dir, lockFile), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	locked, err := acquire(lock, ctx, lockPoll)
	if locked {
		err = fn()
	}
	if err != nil {
		x.log.Debug("going on without the index", "error", err)
	}
	return err
}

// create makes the folder and its lock file, unless they exist. If it fails, so does taking the lock.
func (x *Index) create() {
	path := filepath.Join(x.dir, lockFile)
	if _, err := os.Stat(path); err != nil {
		x.removeExpiredHosts()
		_ = errors.Join(os.MkdirAll(filepath.Dir(x.root), 0o777), os.MkdirAll(x.root, 0o700), os.MkdirAll(x.dir, 0o777), os.WriteFile(path, nil, 0o666))
	}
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
			_ = eachFile(dir, os.Remove)
			removeExpiredBulk(dir)
			for _, name := range []string{checksumsFile, tablesFile, lockFile, ""} {
				_ = os.Remove(filepath.Join(dir, name))
			}
		}
	}
}

// options uses small sizes, since the defaults map 2 GB. It compacts on close, since Badger is never
// open long enough for its background compactors. Reads rely on tables that hold their values, uncompressed.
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
