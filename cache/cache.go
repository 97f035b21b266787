// Package cache keeps datasets: immutable Parquet parts, and a manifest that lists them.
//
// Its invariants:
//
//  1. A part and a manifest are named by the SHA-256 of their bytes, so they never change.
//  2. A manifest exists only once all its parts are durable.
//  3. A pointer, which is a key, a name or a pin, exists only once its manifest is durable.
//  4. Nothing that is hashed depends on a time, a host or a path.
//  5. The index only saves time. The cache is whole without it.
//  6. Nothing is deleted while a writer publishes, while a stream reads it, or while it is pinned.
//
// So a writer publishes parts, then the manifest, then the pointers, and may die between any two
// steps. Deletion goes in reverse. Readers follow manifests and never list parts. Writers share a
// lock on the format file and streams one on their manifest, and deletion takes both for itself.
package cache

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"github.com/flightsrv/flightsrv/cache/internal/index"
	"github.com/flightsrv/flightsrv/cache/internal/local"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/files"
	"github.com/flightsrv/flightsrv/internal/mmap"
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
	doomedDir    = "doomed/"
	indexDir     = "index"
)

// Cache is a cache directory. Any number of goroutines and processes may use one at once.
type Cache struct {
	store local.Store
	index *index.Index
	log   *slog.Logger
}

// Open opens the cache at a path or a file: URL. It writes nothing, and the directory need not exist.
func Open(location string, log *slog.Logger) (*Cache, error) {
	dir, err := files.LocalPath(location)
	if err != nil {
		return nil, fmt.Errorf("cache %q: %w", location, err)
	}
	c := &Cache{store: local.Store(dir), log: log}
	c.index = index.New(c.store.Path(indexDir), log)
	if err := c.checkFormat(); err != nil {
		return nil, fmt.Errorf("cache %q: %w", location, err)
	}
	return c, nil
}

// IsAt reports whether dir is the cache's directory.
func (c *Cache) IsAt(dir string) bool {
	ours, ourErr := os.Stat(c.Dir())
	theirs, theirErr := os.Stat(dir)
	return ourErr == nil && theirErr == nil && os.SameFile(ours, theirs)
}

// Dir returns the cache's directory.
func (c *Cache) Dir() string { return string(c.store) }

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

func (c *Cache) checkFormat() error {
	data, err := c.store.Load(formatFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return checkVersion(formatFile, data)
}

// markFormat precedes every publication. It checks again because a server outlives upgrades.
func (c *Cache) markFormat() error {
	if _, err := os.Stat(c.store.Path(formatFile)); errors.Is(err, fs.ErrNotExist) {
		if err := c.store.Create(formatFile, encode(versioned{Format})); !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return c.checkFormat()
}

// MapPart maps a published part.
func (c *Cache) MapPart(p Part) (*mmap.File, error) {
	m, err := mmap.Open(c.store.Path(partsDir + p.FileName()))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Damaged.Errorf("part %s is missing; warm its source again", p.FileName())
	}
	return m, err
}

// encode is for this package's own types, which cannot fail to encode.
func encode(value any) []byte {
	data, _ := json.Marshal(value)
	return append(data, '\n')
}
