package cache

import (
	"bytes"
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

// Format is the newest version of a manifest that this code writes and reads.
const Format = pagedFormat

// pagedFormat is the version of a manifest that keeps the records of its parts in pages.
const pagedFormat = 3

// layoutFormat is the version in the format file. It covers the cache's other files, which newer manifests leave as they were.
// A release that cannot read a manifest deletes no part, and it never looks into pagesDir.
const layoutFormat = 1

const (
	formatFile   = storage.CacheMarker
	partsDir     = "parts/"
	manifestsDir = "manifests/"
	pagesDir     = "pages/"
	keysDir      = "keys/"
	namesDir     = "names/"
	pinsDir      = "pins/"
	originsDir   = "origins/"
	unitsDir     = "units/"
	usesDir      = "uses/"
	damagedDir   = "damaged/"
	removedDir   = "doomed/" // marks the removed datasets that are not yet deleted
	claimsDir    = "claims/"
	jobsDir      = "jobs/"
	indexDir     = "index/"
)

// versioned is the start of the format file and of every manifest, in every format version.
type versioned struct {
	Format int `json:"format"`
}

func checkVersion(file string, data []byte, newest int) error {
	var v versioned
	if err := json.Unmarshal(data, &v); err != nil || v.Format < 1 {
		return fault.Damaged.Errorf("%s names no format version; if it is flightsrv's file, delete it", file)
	}
	if v.Format > newest {
		return fault.TooNew.Errorf("%s has format version %d, newer than the %d that this flightsrv reads; upgrade flightsrv, or use another cache",
			file, v.Format, newest)
	}
	return nil
}

// checkFormat fails if the cache is too new. It reports whether the format file exists.
func (c *Cache) checkFormat(ctx context.Context) (hasFormat bool, _ error) {
	data, found, err := c.loadIfExists(ctx, formatFile)
	if !found {
		return false, err
	}
	return true, checkVersion(formatFile, data, layoutFormat)
}

// CheckExists fails if there is no cache at the location, as after a typo in its path. An empty folder
// counts as an empty cache, and so does one in which no conversion has written the format file yet.
func (c *Cache) CheckExists(ctx context.Context) error {
	if hasFormat, err := c.checkFormat(ctx); hasFormat || err != nil {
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

// ensureFormatFile runs before every publication, since a newer release may have upgraded the cache after Open.
func (c *Cache) ensureFormatFile(ctx context.Context) error {
	if hasFormat, err := c.checkFormat(ctx); hasFormat || err != nil {
		return err
	}
	if c.local != nil { // deletion needs the first three, even on a full disk; making the others now saves a sync for each
		if err := c.local.MakeFolders(lease.Collectors, removedDir, pinsDir, lease.Scopes, partsDir, unitsDir, manifestsDir, originsDir, keysDir, namesDir, usesDir, jobsDir); err != nil {
			return err
		}
	}
	if err := c.store.Create(ctx, formatFile, encode(versioned{layoutFormat})); !errors.Is(err, fs.ErrExist) {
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

// encodeChecked encodes a file that needs a checksum, because it is not named by its hash. The first
// line is the hash of the stem and the body, and the body is JSON.
func encodeChecked(stem string, value any) []byte {
	body := encode(value)
	return slices.Concat([]byte(hash(slices.Concat([]byte(stem), body))+"\n"), body)
}

// decodeChecked reports whether the file is undamaged.
func decodeChecked(stem string, data []byte, value any) bool {
	sum, body, _ := bytes.Cut(data, []byte("\n"))
	return string(sum) == hash(slices.Concat([]byte(stem), body)) && json.Unmarshal(body, value) == nil
}
