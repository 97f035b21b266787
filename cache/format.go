package cache

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage"
)

// Format is the version of the cache format that this code writes, and the newest that it reads.
const Format = 1

const (
	formatFile   = storage.CacheMarker
	partsDir     = "parts/"
	manifestsDir = "manifests/"
	keysDir      = "keys/"
	namesDir     = "names/"
	pinsDir      = "pins/"
	originsDir   = "origins/"
	unitsDir     = "units/"
	usesDir      = "uses/"
	damagedDir   = "damaged/"
	removedDir   = "doomed/"
	claimsDir    = "claims/"
	jobsDir      = "jobs/"
	indexDir     = "index/"
)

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

// CheckExists fails if there is no cache at the location, as after a slip in its path. An empty folder
// counts as an empty cache, and so does one in which no conversion has got as far as the format file.
func (c *Cache) CheckExists(ctx context.Context) error {
	if marked, err := c.checkFormat(ctx); marked || err != nil {
		return err
	}
	folders := []string{manifestsDir, jobsDir, lease.Users, indexDir}
	if c.local != nil {
		entries, err := os.ReadDir(c.location)
		isOurs := func(e fs.DirEntry) bool { return slices.Contains(folders, e.Name()+"/") }
		if err == nil && (len(entries) == 0 || slices.ContainsFunc(entries, isOurs)) {
			return nil
		}
		return c.errNoCache()
	}
	for _, folder := range folders {
		if entries, err := c.store.List(ctx, folder); len(entries) > 0 || err != nil {
			return err
		}
	}
	return c.errNoCache()
}

func (c *Cache) errNoCache() error {
	return fault.NotFound.Errorf("there is no cache at %q; check the path, or convert a source into it first", c.location)
}

// ensureFormatFile precedes every publication. It checks again because a server outlives upgrades.
func (c *Cache) ensureFormatFile(ctx context.Context) error {
	if marked, err := c.checkFormat(ctx); marked || err != nil {
		return err
	}
	if c.local != nil { // deleting needs these, also once the disk is full
		if err := cmp.Or(c.local.MakeFolder(lease.Collectors), c.local.MakeFolder(removedDir), c.local.MakeFolder(pinsDir)); err != nil {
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
