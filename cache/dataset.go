package cache

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// ID is the SHA-256 of a manifest, in hex. It says what a dataset holds.
type ID string

// Key is the SHA-256 of a source and its options, in hex. It says how a dataset was made.
type Key string

// Dataset is a published manifest.
type Dataset struct {
	ID ID
	Manifest
}

// Summary is a dataset without its list of parts, which can be large.
type Summary struct {
	ID        ID
	Rows      int64
	RowBytes  int64 // of all rows
	BaseBytes int64 // the same in the first group alone, which is what shuffle windows count
	FileBytes int64 // of all parts
	Fields    []schema.Field
}

// Summary totals the dataset's parts.
func (d *Dataset) Summary() Summary {
	s := Summary{ID: d.ID, Rows: d.Rows, Fields: d.Fields}
	for i, p := range d.Parts {
		s.FileBytes += p.Size
		for _, b := range p.Blocks {
			s.RowBytes += b.Bytes
		}
		if i < len(d.Groups[0].Parts) {
			s.BaseBytes = s.RowBytes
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
	description.Origin, description.Pinned, description.Skipped = c.Origin(ctx, d.ID), c.isPinned(ctx, d.ID, name), d.Skipped
	groups := make([]protocol.ColumnGroup, len(d.Groups))
	for i, at := range d.Places {
		groups[at.Group].Columns = append(groups[at.Group].Columns, d.Fields[i].Name)
	}
	for i, g := range d.Groups {
		for _, p := range g.Parts {
			groups[i].FileURLs = append(groups[i].FileURLs, c.store.URL(partFile(p.SHA256)))
		}
	}
	if len(groups) == 1 && len(d.Fields) == len(d.Groups[0].Fields) {
		description.FileURLs = groups[0].FileURLs
	} else {
		description.Groups = groups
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
