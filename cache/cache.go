// Package cache keeps datasets: immutable Parquet parts, and a manifest that lists them.
//
// Its invariants:
//
//  1. A part and a manifest are named by the SHA-256 of their bytes, so they never change.
//  2. A manifest exists only once all its parts are durable.
//  3. A pointer, which is a key, a name or a pin, exists only once its manifest is durable.
//  4. Nothing that is hashed depends on a time, a host or a path.
//  5. The index only saves time. The cache is whole without it.
//  6. Nothing is deleted while it is pinned, or while any process holds a lease on it.
//  7. Only files that are named as this package names them are ever deleted.
//  8. A lost lease or a bad clock may cost an error or a conversion, but never gives a wrong row.
//
// So a writer publishes parts, then the manifest, then the pointers, and may die between any two
// steps. Deletion goes in reverse. Readers follow manifests and never list parts. Package lease
// says how users and collectors avoid each other.
package cache

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/flightsrv/flightsrv/cache/internal/index"
	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/cache/internal/local"
	"github.com/flightsrv/flightsrv/cache/internal/remote"
	"github.com/flightsrv/flightsrv/cache/internal/store"
	"github.com/flightsrv/flightsrv/internal/bucket"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/files"
)

// Format is the version of the cache format that this code writes, and the newest that it reads.
const Format = 1

const (
	formatFile   = files.CacheMarker
	partsDir     = "parts/"
	manifestsDir = "manifests/"
	keysDir      = "keys/"
	namesDir     = "names/"
	pinsDir      = "pins/"
	originsDir   = "origins/"
	unitsDir     = "units/"
	usesDir      = "uses/"
	damagedDir   = "damaged/"
	doomedDir    = "doomed/"
	claimsDir    = "claims/"
	jobsDir      = "jobs/"
)

// Options set up a Cache. Any of them may be left out.
type Options struct {
	Log        *slog.Logger
	S3Endpoint string // in place of the one from the AWS settings
	DiskDir    string // for local copies of what is in a bucket or compressed; by default in the user's cache directory
	Disk       int64  // the bytes that such copies may take; by default half of the free space
	Brief      bool   // the process is no server, so a stream is not the sign of more to come
}

// Cache is a directory, or a prefix in a bucket. Any number of goroutines and processes may use one at once.
type Cache struct {
	options  Options
	location string
	store    store.Store
	local    *local.Store // nil for a bucket
	index    *index.Index
	log      *slog.Logger
	leases   sharedLeases
}

// Open opens the cache at a path, a file: URL or an s3:// URL. It writes nothing, and the cache need not exist.
func Open(ctx context.Context, location string, o Options) (*Cache, error) {
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	if o.DiskDir == "" {
		parent, err := os.UserCacheDir()
		if o.DiskDir = filepath.Join(parent, "flightsrv-copies"); err != nil {
			o.DiskDir = filepath.Join(os.TempDir(), fmt.Sprint("flightsrv-copies-", os.Geteuid()))
		}
	}
	c := &Cache{options: o, log: o.Log}
	err := c.locate(location)
	if err == nil {
		_, err = c.checkFormat(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("cache %q: %w", files.Redact(location), err)
	}
	return c, nil
}

func (c *Cache) locate(location string) (err error) {
	if c.location, err = files.Locate(location); err != nil {
		return err
	}
	if files.IsObject(c.location) {
		c.store = remote.New(bucket.New(c.options.S3Endpoint), bucket.Parse(c.location))
		// The same URL at two endpoints shares an index, whose facts are true of any cache.
		c.index = index.New(filepath.Join(c.options.DiskDir, "index", hash([]byte(c.location))[:16]), c.log)
		return nil
	}
	c.local = local.New(c.location)
	c.store, c.index = c.local, index.New(c.local.Path("index"), c.log)
	return nil
}

// Options returns those that the cache was opened with, and the default folder for copies.
func (c *Cache) Options() Options { return c.options }

// Location returns the cache's directory, or its s3:// URL.
func (c *Cache) Location() string { return c.location }

// IsRemote reports whether the cache is in a bucket.
func (c *Cache) IsRemote() bool { return c.local == nil }

// IsAt reports whether dir is the cache's directory.
func (c *Cache) IsAt(dir string) bool {
	ours, ourErr := os.Stat(c.location)
	theirs, theirErr := os.Stat(dir)
	return ourErr == nil && theirErr == nil && os.SameFile(ours, theirs)
}

// versioned is the start of the format file and of every manifest, in every version.
type versioned struct {
	Format int `json:"format"`
}

func checkVersion(file string, data []byte) error {
	var v versioned
	if err := json.Unmarshal(data, &v); err != nil || v.Format < 1 {
		return fault.Damaged.Errorf("%s names no format version; if it is flightsrv's file, delete it", file)
	}
	if v.Format > Format {
		return fault.TooNew.Errorf("%s has format version %d, newer than the %d that this flightsrv reads; upgrade flightsrv, or use another cache",
			file, v.Format, Format)
	}
	return nil
}

// checkFormat reports whether the cache has its format file, as any has that holds a part.
func (c *Cache) checkFormat(ctx context.Context) (marked bool, _ error) {
	data, err := c.store.Load(ctx, formatFile)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, checkVersion(formatFile, data)
}

// markFormat precedes every publication. It checks again because a server outlives upgrades.
func (c *Cache) markFormat(ctx context.Context) error {
	if marked, err := c.checkFormat(ctx); marked || err != nil {
		return err
	}
	if c.local != nil { // deleting needs these, also once the disk is full
		if err := cmp.Or(c.local.MakeFolder(lease.Collectors), c.local.MakeFolder(doomedDir), c.local.MakeFolder(pinsDir)); err != nil {
			return err
		}
	}
	if err := c.store.Create(ctx, formatFile, encode(versioned{Format})); !errors.Is(err, fs.ErrExist) {
		return err
	}
	_, err := c.checkFormat(ctx)
	return err
}

// encode is for this package's own types, which cannot fail to encode.
func encode(value any) []byte {
	data, _ := json.Marshal(value)
	return append(data, '\n')
}
