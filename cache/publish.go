package cache

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"sync"

	"github.com/flightsrv/flightsrv/internal/files"
	"github.com/flightsrv/flightsrv/schema"
)

// Draft collects the files of a dataset that is being written. Until Publish, readers see none
// of them. It is safe for concurrent use.
type Draft struct {
	cache *Cache

	mu             sync.Mutex
	parts, scratch []*os.File
	sealed         map[string]string // a part's hash to its staged file
}

// NewDraft starts a dataset. The caller must Discard the draft, published or not.
func (c *Cache) NewDraft() *Draft { return &Draft{cache: c, sealed: make(map[string]string)} }

// CreatePart returns an empty file for a part. The draft owns it.
func (d *Draft) CreatePart() (*os.File, error) { return d.create(&d.parts) }

// CreateScratch returns an empty file that lasts until Discard.
func (d *Draft) CreateScratch() (*os.File, error) { return d.create(&d.scratch) }

func (d *Draft) create(files *[]*os.File) (*os.File, error) {
	f, err := d.cache.store.Stage()
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	*files = append(*files, f)
	return f, nil
}

// Seal syncs and closes a file from CreatePart that now holds the part p.
func (d *Draft) Seal(f *os.File, p Part) error {
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sealed[p.SHA256] = f.Name()
	return nil
}

// DropParts removes the parts written so far, so that the writer can start over.
func (d *Draft) DropParts() { d.remove(&d.parts) }

// Discard removes whatever the draft has not published.
func (d *Draft) Discard() {
	d.remove(&d.parts)
	d.remove(&d.scratch)
}

func (d *Draft) remove(files *[]*os.File) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, f := range *files {
		_ = f.Close()
		_ = os.Remove(f.Name())
	}
	*files = nil
}

// Publish makes sealed parts a dataset, and reports whether the cache already held all of it.
// A damaged file of the same name is replaced. After a failure, no manifest lacks a part.
// Once it has begun, it finishes even if ctx ends, since nothing would list the parts that it left.
func (d *Draft) Publish(ctx context.Context, fields []schema.Field, parts []Part) (_ *Dataset, existed bool, err error) {
	c := d.cache
	if err := c.markFormat(); err != nil {
		return nil, false, err
	}
	unlock, err := c.share(ctx, formatFile)
	if err != nil {
		return nil, false, err
	}
	defer unlock()
	if err := ctx.Err(); err != nil {
		return nil, false, err
	}
	existed = true
	place := func(name, digest string, write func() error) error {
		if found, _ := files.Hash(context.WithoutCancel(ctx), c.store.Path(name), nil); found == digest {
			return c.store.Sync(name)
		}
		existed = false
		return write()
	}

	manifest := Manifest{Format: Format, Fields: fields, Parts: parts}
	for _, p := range parts {
		manifest.Rows += p.Rows
		name := partsDir + p.FileName()
		if err := place(name, p.SHA256, func() error { return c.store.Adopt(d.sealed[p.SHA256], name) }); err != nil {
			return nil, false, err
		}
	}
	data := encode(manifest)
	id := ID(hash(data))
	if err := place(manifestFile(id), string(id), func() error { return c.store.Save(manifestFile(id), data) }); err != nil {
		return nil, false, err
	}
	return &Dataset{id, manifest}, existed, c.reprieve(id)
}

// NewKey returns the key of a recipe: the bytes that say how a dataset is made.
func NewKey(recipe []byte) Key { return Key(hash(recipe)) }

// Lookup returns the dataset that was made under key. It returns nil if there is none, or if a
// file of it is missing or cut short, which converting again will mend.
func (c *Cache) Lookup(key Key) *Dataset {
	d, err := c.Load(c.target(key))
	if err != nil {
		return nil
	}
	for _, p := range d.Parts {
		if info, err := os.Stat(c.store.Path(partsDir + p.FileName())); err != nil || info.Size() != p.Size {
			return nil
		}
	}
	return d
}

// target returns the id that a key points at. It is empty if the key cannot be read.
func (c *Cache) target(key Key) ID {
	pointer, err := c.store.Load(keysDir + string(key))
	if err != nil {
		return ""
	}
	return ID(strings.TrimSpace(string(pointer)))
}

// Record points key at d, unless a racing writer got there first. It returns the one that won.
func (c *Cache) Record(key Key, d *Dataset) (*Dataset, error) {
	file, pointer := keysDir+string(key), []byte(d.ID+"\n")
	if err := c.point(d.ID, func() error { return c.store.Create(file, pointer) }); !errors.Is(err, fs.ErrExist) {
		return d, err
	}
	if winner := c.Lookup(key); winner != nil {
		return winner, nil
	}
	return d, c.point(d.ID, func() error { return c.store.Save(file, pointer) })
}
