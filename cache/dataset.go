package cache

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// ID is the SHA-256 of a manifest, in hex. It says what a dataset holds.
type ID string

// Key is the SHA-256 of a source and its options, in hex. It says how a dataset was made.
type Key string

// Part is a manifest's record of one Parquet file.
type Part = part.Info

// Manifest is what a dataset holds. Its parts are in row order.
type Manifest struct {
	Rows   int64          `json:"rows"`
	Fields []schema.Field `json:"fields"`
	Parts  []Part         `json:"parts"`
}

// storedManifest is the file whose hash is a dataset's id.
type storedManifest struct {
	versioned
	Manifest
}

// Dataset is a published manifest.
type Dataset struct {
	ID ID
	Manifest
}

// Summary is a dataset without its list of parts, which can be large.
type Summary struct {
	ID        ID
	Rows      int64
	RowBytes  int64 // of all rows, as shuffle windows count them
	FileBytes int64 // of all parts
	Fields    []schema.Field
}

// Summary totals the dataset's parts.
func (d *Dataset) Summary() Summary {
	s := Summary{ID: d.ID, Rows: d.Rows, Fields: d.Fields}
	for _, p := range d.Parts {
		s.FileBytes += p.Size
		for _, b := range p.Blocks {
			s.RowBytes += b.Bytes
		}
	}
	return s
}

// Describe returns a description without file URLs.
func (s Summary) Describe(name string) protocol.Description {
	return protocol.Description{ID: string(s.ID), Name: name, Rows: s.Rows, Bytes: s.FileBytes, Columns: schema.Describe(s.Fields)}
}

// Describe returns the description of a dataset under a name.
func (c *Cache) Describe(ctx context.Context, d *Dataset, name string) protocol.Description {
	description := d.Summary().Describe(name)
	description.Origin, description.Pinned = c.origin(ctx, d.ID), c.isPinned(ctx, d.ID, name)
	for _, p := range d.Parts {
		description.FileURLs = append(description.FileURLs, c.store.URL(partFile(p.SHA256)))
	}
	return description
}

// Load reads a manifest and checks it against its id.
func (c *Cache) Load(ctx context.Context, id ID) (*Dataset, error) {
	if !isHash(string(id)) {
		return nil, fault.Invalid.Errorf("%q is not a dataset's id", id)
	}
	data, found, err := c.loadIfExists(ctx, manifestFile(id))
	if !found {
		return nil, cmp.Or(err, notCached(id))
	}
	return parseManifest(id, data)
}

func parseManifest(id ID, data []byte) (*Dataset, error) {
	file := manifestFile(id)
	if hash(data) != string(id) {
		return nil, fault.Damaged.Errorf("%s does not match its checksum; warm its source again, or remove the dataset", file)
	}
	if err := checkVersion(file, data); err != nil {
		return nil, err
	}
	d := &Dataset{ID: id}
	if err := json.Unmarshal(data, &d.Manifest); err != nil {
		return nil, fault.Damaged.Errorf("%s is not a manifest: %w", file, err)
	}
	if slices.ContainsFunc(d.Parts, func(p Part) bool { return !isHash(p.SHA256) }) {
		return nil, fault.Damaged.Errorf("%s is not a manifest: it names a part by no hash", file)
	}
	return d, nil
}

// CheckCached fails if the dataset is not in the cache.
func (c *Cache) CheckCached(ctx context.Context, id ID) error {
	if found, err := c.exists(ctx, manifestFile(id)); !found {
		return cmp.Or(err, notCached(id))
	}
	return nil
}

func notCached(id ID) error {
	return fault.NotFound.Errorf("dataset %s is not in the cache; check that this is the cache that had it, or convert its source again", id)
}

func manifestFile(id ID) string { return manifestsDir + string(id) + ".json" }

func hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func isHash(s string) bool { return len(s) == 2*sha256.Size && isHex(s) }

func isHex(s string) bool { return s != "" && strings.Trim(s, "0123456789abcdef") == "" }

func originFile(id ID) string { return originsDir + string(id) + ".json" }

// setOrigin records where a dataset came from, unless that is recorded. The caller holds the dataset.
func (c *Cache) setOrigin(ctx context.Context, id ID, o protocol.Origin) error {
	if c.origin(ctx, id) != nil {
		return nil
	}
	return c.store.Save(ctx, originFile(id), encode(o))
}

// origin returns nil if the record cannot be read, because no row depends on it.
func (c *Cache) origin(ctx context.Context, id ID) (o *protocol.Origin) {
	if data, err := c.store.Load(ctx, originFile(id)); err != nil || json.Unmarshal(data, &o) != nil {
		return nil
	}
	return o
}
