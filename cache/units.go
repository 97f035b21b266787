package cache

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/parallel"
)

// Unit is what one file of a source was converted to. It lets a later conversion skip the file, but
// holds nothing in the cache: whoever reuses it checks its parts first.
type Unit struct {
	Parts []Part          `json:"parts"`
	Notes json.RawMessage `json:"notes"` // the converter's own
}

func unitFile(key Key) string { return unitsDir + string(key) }

// A unit's file begins with a line that has the hash of its key and of the rest, since a manifest
// will be built on its word.
func sealUnit(key Key, body []byte) []byte {
	return slices.Concat([]byte(hash(slices.Concat([]byte(key), body))+"\n"), body)
}

// parseUnit returns nil for a damaged one.
func parseUnit(key Key, data []byte) (u *Unit) {
	if _, body, _ := bytes.Cut(data, []byte("\n")); !bytes.Equal(data, sealUnit(key, body)) || json.Unmarshal(body, &u) != nil {
		return nil
	}
	return u
}

// Units returns the unit that was saved under each key, or nil.
func (c *Cache) Units(ctx context.Context, keys []Key) ([]*Unit, error) {
	units := make([]*Unit, len(keys))
	return units, parallel.Requests(ctx, len(keys), func(ctx context.Context, i int) error {
		data, err := c.store.Load(ctx, unitFile(keys[i]))
		if units[i] = parseUnit(keys[i], data); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

// SaveUnit puts a unit's sealed parts in the cache, and records it. It outlasts the draft.
func (d *Draft) SaveUnit(ctx context.Context, key Key, u Unit) error {
	if len(u.Parts) == 0 { // nothing would tell a collector when it may go
		return nil
	}
	if err := d.place(ctx, u.Parts); err != nil {
		return err
	}
	if err := d.cache.store.Save(ctx, unitFile(key), sealUnit(key, encode(u))); err != nil {
		return err
	}
	d.listed(u.Parts)
	return nil
}

// Reuse reports whether all of a unit's parts are in the cache and whole. If so, the draft may publish them.
func (d *Draft) Reuse(ctx context.Context, parts []Part) (bool, error) {
	if err := d.claim(ctx, parts); err != nil {
		return false, err
	}
	for _, p := range parts {
		if err := d.cache.checkPart(ctx, p); errors.Is(err, fault.Damaged) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	if err := d.cache.store.Sync(ctx, partsDir); err != nil {
		return false, err
	}
	for _, p := range parts {
		d.placing.LoadOrStore(p.SHA256, func() error { return nil })
	}
	return true, nil
}
