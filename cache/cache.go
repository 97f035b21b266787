// Package cache keeps datasets in a directory or a bucket: immutable Parquet parts, and for each
// dataset a manifest that lists them. Any number of processes may share one cache.
//
// # Using a cache
//
// Start with [Open]. Package convert fills the cache, and package flight serves it. [Cache.List] and
// [Cache.Inspect] describe datasets, whose file URLs open in any Parquet reader; [Cache.Hold] keeps
// one while you read it. For upkeep, there are [Cache.Pin], [Cache.Unpin], [Cache.Remove],
// [Cache.Collect], [Cache.Preview] and [Cache.Verify]. A reference, which [Cache.Resolve] turns into
// an [ID], is a name, an id, or a unique prefix of an id with at least six digits.
//
// # Internal API
//
// All other exports are for flightsrv's own packages, and may change in any release. They write
// datasets ([Draft], [MultipartDraft], [Naming]), read parts ([PartIndex], [Cache.ReadPart]), and
// keep a server's state ([Cache.HoldFor], [Cache.SaveJobRecord], [Cache.Index]).
//
// # Invariants
//
//  1. A part, a manifest and its pages are named by the SHA-256 of their bytes, so they never change.
//  2. A manifest exists only once all its parts and pages are durable.
//  3. A pointer, which is a key, a name or a pin, exists only once its manifest is durable.
//  4. Nothing that is hashed depends on a time, a host or a path.
//  5. The index only saves time. The cache is complete without it.
//  6. Nothing is deleted while it is pinned, or while any process holds a lease on it.
//  7. Only files that are named as this package names them are ever deleted.
//  8. A lost lease or a bad clock may cost an error or a conversion, but never gives a wrong row.
//
// So a writer publishes parts and pages, then the manifest, then the pointers, and may die between any two
// steps. Deletion goes in reverse. Readers follow manifests and never list parts.
package cache

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/index"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/storage/local"
	"github.com/flightsrv/flightsrv/internal/storage/schemes"
	"github.com/flightsrv/flightsrv/internal/sys/machine"
	"github.com/flightsrv/flightsrv/internal/sys/workdir"
)

// Options configure a Cache. All are optional.
type Options struct {
	Log     *slog.Logger // for problems that fail no call
	DiskDir string       // for local copies of remote or compressed data; by default in the user's cache directory
	Disk    int64        // the most bytes that those copies may take; by default half of the free space
	NoGrace bool         // Hold starts no grace period (see DefaultGrace); for programs that are not servers

	// These override the endpoints in the settings of each cloud.
	S3Endpoint, GCSEndpoint, AzureEndpoint string
}

// Cache is a directory, or a prefix in a bucket. It is safe for concurrent use.
type Cache struct {
	options  Options
	location string
	schemes  storage.Registry
	store    storage.Store
	local    *local.Store // nil for a bucket
	index    *index.Index
	log      *slog.Logger
	leases   sharedLeases
	marks    markLocks
	paging   Paging
}

// Open opens the cache at a path, a file: URL or a bucket's URL. It writes nothing there, and the cache need not exist.
func Open(ctx context.Context, location string, o Options) (*Cache, error) {
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	if o.DiskDir == "" {
		var err error
		if o.DiskDir, err = workdir.Default(); err != nil {
			return nil, err
		}
	}
	endpoints := schemes.Options{S3Endpoint: o.S3Endpoint, GCSEndpoint: o.GCSEndpoint, AzureEndpoint: o.AzureEndpoint}
	c := &Cache{options: o, log: o.Log, paging: defaultPaging, schemes: schemes.New(endpoints)}
	err := c.locate(location)
	if err == nil {
		_, err = c.checkFormat(ctx)
	}
	if storage.IsBadPath(err) {
		err = fault.Invalid.Errorf("%w; give the path of a folder", err)
	}
	if err != nil {
		return nil, fmt.Errorf("cache %q: %w", storage.Redact(location), err)
	}
	return c, nil
}

func (c *Cache) locate(location string) (err error) {
	if c.location, err = c.schemes.Locate(location); err != nil {
		return err
	}
	if storage.IsRemote(c.location) {
		c.store, err = c.schemes.OpenStore(c.location)
		// The same URL at two endpoints shares an index, which is safe: its entries hold for any cache.
		c.index = index.New(filepath.Join(c.options.DiskDir, indexDir, hash([]byte(c.location))[:16]), c.log)
		return err
	}
	c.local = local.New(c.location)
	c.store, c.index = c.local, index.New(c.local.Path(indexDir), c.log)
	return nil
}

// Schemes returns the registry that opened the cache. Sources share its endpoints and connections.
func (c *Cache) Schemes() storage.Registry { return c.schemes }

// CopyDir returns the folder for local copies of blocks, and their limit in bytes, or 0 for the default.
func (c *Cache) CopyDir() (dir string, limit int64) { return c.options.DiskDir, c.options.Disk }

// DownloadBudget returns how many bytes of downloaded sources a conversion may keep in its draft.
func (c *Cache) DownloadBudget() int64 {
	stagingDir := c.location
	if c.IsRemote() {
		stagingDir = c.options.DiskDir
	}
	budget := machine.FreeDisk(stagingDir) / 4 // the parts need room too
	return min(budget, cmp.Or(c.options.Disk, budget))
}

// Location returns the cache's directory, or its URL in a bucket.
func (c *Cache) Location() string { return c.location }

// IsRemote reports whether the cache is in a bucket.
func (c *Cache) IsRemote() bool { return c.local == nil }

// Index returns the cache's store of results that are slow to compute.
func (c *Cache) Index() *index.Index { return c.index }
