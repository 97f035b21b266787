package cache

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"

	"github.com/flightsrv/flightsrv/cache/internal/store"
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

// parseUnit returns nil for a damaged one.
func parseUnit(key Key, data []byte) (u *Unit) {
	if !unseal(string(key), data, &u) {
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
	if err := d.cache.store.Save(ctx, unitFile(key), seal(string(key), u)); err != nil {
		return err
	}
	d.list(u.Parts)
	return nil
}

// claimWritten claims parts that others have written, and returns all that are reported as damaged.
func (d *Draft) claimWritten(ctx context.Context, parts []Part) (reported map[string]store.Entry, _ error) {
	if err := d.claim(ctx, parts); err != nil {
		return nil, err
	}
	return d.cache.listHashes(ctx, damagedDir, "")
}

// Reuse reports, for the parts of each of some units, whether they are all in the cache and whole.
// If so, the draft may publish them.
func (d *Draft) Reuse(ctx context.Context, units [][]Part) (whole []bool, _ error) {
	c, all := d.cache, slices.Concat(units...)
	if whole = make([]bool, len(units)); len(all) == 0 {
		return whole, nil
	}
	reported, err := d.claimWritten(ctx, all)
	if err != nil {
		return nil, err
	}
	err = parallel.Requests(ctx, len(units), func(ctx context.Context, i int) error {
		for _, p := range units[i] {
			_, doubted := reported[p.SHA256]
			if err := c.checkPart(ctx, p, doubted); errors.Is(err, fault.Damaged) {
				return nil
			} else if err != nil {
				return err
			}
			d.placing.LoadOrStore(p.SHA256, func() error { return nil })
		}
		whole[i] = len(units[i]) > 0
		return nil
	})
	return whole, cmp.Or(err, c.store.Sync(ctx, partsDir))
}
