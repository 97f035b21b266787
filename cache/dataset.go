package cache

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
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

// Dataset is a published manifest. If that has pages, they are read only on demand.
type Dataset struct {
	ID ID
	Outline
	Groups []StoredGroup

	skippedHash string
}

// StoredGroup is a column group of a Dataset. [PageCache.Index] and [Cache.LoadManifest] give its parts.
type StoredGroup struct {
	Fields []schema.Field
	Mapped bool
	Totals

	parts []Part   // if the manifest's file has them
	index []string // or else, the hashes of its index pages
}

// Totals sums up the parts of a group.
type Totals struct {
	Parts        int   `json:"parts"`
	Rows         int64 `json:"rows"`
	FileBytes    int64 `json:"size"`
	RowBytes     int64 `json:"bytes"`
	CopyBytes    int64 `json:"copy_size"`     // of the local copies of all blocks
	LargestBlock int64 `json:"largest_block"` // by its row bytes
	Compressed   bool  `json:"compressed,omitzero"`
}

func (t *Totals) add(p Part) {
	t.Parts, t.Rows, t.FileBytes = t.Parts+1, t.Rows+p.Rows, t.FileBytes+p.Size
	t.Compressed = t.Compressed || p.Compression != part.None
	for _, b := range p.Blocks {
		t.RowBytes, t.CopyBytes, t.LargestBlock = t.RowBytes+b.Bytes, t.CopyBytes+b.CopySize(), max(t.LargestBlock, b.Bytes)
	}
}

// Summary is what a listing shows of a dataset.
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
	s := Summary{ID: d.ID, Rows: d.Rows, BaseBytes: d.Groups[0].RowBytes, Fields: d.Fields}
	for _, g := range d.Groups {
		s.RowBytes, s.FileBytes = s.RowBytes+g.RowBytes, s.FileBytes+g.FileBytes
	}
	return s
}

// Describe returns a description without file URLs.
func (s Summary) Describe(name string) protocol.Description {
	return protocol.Description{ID: string(s.ID), Name: name, Rows: s.Rows, Bytes: s.FileBytes, Columns: schema.Describe(s.Fields)}
}

// Describe returns the description of a dataset under a name.
func (c *Cache) Describe(ctx context.Context, d *Dataset, name string) (_ protocol.Description, err error) {
	groups := make([]protocol.ColumnGroup, len(d.Groups))
	for i := range groups {
		if groups[i], err = c.describeFiles(ctx, &d.Groups[i]); err != nil {
			return protocol.Description{}, c.UnlessDeleted(ctx, d.ID, err)
		}
	}
	for i, at := range d.Places {
		groups[at.Group].Columns = append(groups[at.Group].Columns, d.Fields[i].Name)
	}
	description := d.Summary().Describe(name)
	description.Origin, description.Pinned, description.Skipped = c.Origin(ctx, d.ID), c.isPinned(ctx, d.ID, name), d.Skipped
	if len(groups) == 1 && len(d.Fields) == len(d.Groups[0].Fields) {
		description.FileURLs, description.UnlistedFiles = groups[0].FileURLs, groups[0].UnlistedFiles
	} else {
		description.Groups = groups
	}
	return description, nil
}

// Load reads a manifest, but none of its pages, and checks it against its id.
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

// LoadManifest reads the records of all of a dataset's parts. They take 40 bytes of memory for each block.
func (c *Cache) LoadManifest(ctx context.Context, d *Dataset) (Manifest, error) {
	m := Manifest{Outline: d.Outline, SkippedHash: d.skippedHash}
	for _, stored := range d.Groups {
		g := Group{Fields: stored.Fields, Mapped: stored.Mapped}
		err := c.walkParts(ctx, &stored, func(parts []Part) error {
			g.Parts = append(g.Parts, parts...)
			return nil
		})
		if err != nil {
			return Manifest{}, err
		}
		m.Groups = append(m.Groups, g)
	}
	return m, nil
}

// Head returns a stand-in for a dataset, which has at least its first rows, and reads only their pages. Its groups may
// end at different rows. Its id may name no manifest.
func (c *Cache) Head(ctx context.Context, d *Dataset, rows int64) (*Dataset, error) {
	if d.Groups[0].index == nil {
		return d, nil
	}
	head := &Dataset{ID: ID(hash(fmt.Append(nil, "head ", d.ID, rows))), Outline: d.Outline}
	for _, stored := range d.Groups {
		g := StoredGroup{Fields: stored.Fields, Mapped: stored.Mapped}
		for i := 0; i < len(stored.index) && g.Rows < rows; i++ {
			_, parts, err := c.readIndexPage(ctx, stored.index[i])
			if err != nil {
				return nil, c.UnlessDeleted(ctx, d.ID, err)
			}
			for _, p := range parts {
				g.parts = append(g.parts, p)
				g.add(p)
			}
		}
		head.Groups = append(head.Groups, g)
	}
	head.Rows = head.Groups[0].Rows
	return head, nil
}

// UnlessDeleted returns err, unless that is damage which only means that the dataset has been deleted.
func (c *Cache) UnlessDeleted(ctx context.Context, id ID, err error) error {
	if errors.Is(err, fault.Damaged) {
		if gone := c.CheckCached(ctx, id); errors.Is(gone, fault.NotFound) {
			return gone
		}
	}
	return err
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
