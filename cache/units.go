package cache

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// Unit is what one file of a source, or one piece of a map, was converted to. It lets a later conversion
// skip that work. Only a piece protects its parts from collection.
type Unit struct {
	Parts []Part          `json:"parts"`
	Notes json.RawMessage `json:"notes"`          // opaque to the cache
	Owner Key             `json:"owner,omitzero"` // of a piece: its function, or its source
	Keeps []string        `json:"keeps,omitzero"` // the hashes of other parts, which are spared while a dataset lists all of Parts
}

func unitFile(key Key) string { return unitsDir + string(key) }

func (u Unit) encode(key Key) (_ []byte, err error) {
	u.Parts, err = wholeParts(u.Parts)
	return encodeChecked(string(key), u), err
}

// parseUnit returns nil for a damaged one.
func parseUnit(key Key, data []byte) (u *Unit) {
	if !decodeChecked(string(key), data, &u) {
		return nil
	}
	return u
}

// SaveUnit stores a unit and its finished parts. They outlast the draft.
func (d *Draft) SaveUnit(ctx context.Context, key Key, u Unit) error {
	if len(u.Parts) == 0 { // a collector deletes a unit with its parts, so this one would stay for ever
		return nil
	}
	if !isHash(string(key)) {
		return fault.Invalid.Errorf("%.80q is not the key of a piece; pass one that the map action gave", key)
	}
	if err := d.Store(ctx, u.Parts); err != nil {
		return err
	}
	data, err := u.encode(key)
	if err != nil {
		return err
	}
	if err := d.cache.store.Save(ctx, unitFile(key), data); err != nil {
		return err
	}
	d.markListed(u.Parts)
	if u.Owner == "" { // a piece may be replaced by one with other rows, so its copy needs the file's version
		d.copyUnit(storage.Entry{Name: unitFile(key)}, data)
	}
	return nil
}

// Reuse returns the unit saved under each key, or the zero Unit. The draft may publish its parts, of which it reads
// only the suspect ones. If one of them is missing or damaged, the unit has only its notes.
// Their blocks may be spilled until Discard, so call Whole before reading one.
func (d *Draft) Reuse(ctx context.Context, keys []Key) ([]Unit, error) {
	units, saved, err := d.loadUnits(ctx, keys)
	if err != nil {
		return nil, err
	}
	check, err := d.claimWritten(ctx, partsOf(units))
	if check == nil {
		return units, err
	}
	err = parallel.Requests(ctx, len(units), func(ctx context.Context, i int) error {
		wasSuspect, err := d.adopt(ctx, check, units[i].Parts, saved[unitFile(keys[i])].Modified)
		if errors.Is(err, fault.Damaged) {
			units[i].Parts, err = nil, nil
		} else if wasSuspect && err == nil { // this renews the unit's time, so that its parts are read only once
			if data, err := units[i].encode(keys[i]); err == nil {
				_ = d.cache.store.Save(ctx, unitFile(keys[i]), data)
			}
		}
		return err
	})
	return units, cmp.Or(err, d.cache.store.Sync(ctx, partsDir))
}

// Pieces is Reuse, but returns the zero Unit if a part is missing or damaged.
func (d *Draft) Pieces(ctx context.Context, keys []Key) ([]Unit, error) {
	units, err := d.Reuse(ctx, keys)
	for i, u := range units {
		if u.Parts == nil {
			units[i] = Unit{}
		}
	}
	return units, err
}

// loadUnits returns the units, and their files by name.
func (d *Draft) loadUnits(ctx context.Context, keys []Key) ([]Unit, map[string]storage.Entry, error) {
	units, names := make([]Unit, len(keys)), make([]string, len(keys))
	for i, key := range keys {
		names[i] = unitFile(key)
	}
	files, _, err := d.cache.statFiles(ctx, unitsDir, names)
	if err != nil {
		return nil, nil, err
	}
	return units, files, parallel.Requests(ctx, len(keys), func(ctx context.Context, i int) (err error) {
		file, exists := files[names[i]]
		if !exists {
			return nil
		}
		data := d.copyOfUnit(file)
		if data == nil {
			if data, exists, err = d.cache.loadIfExists(ctx, file.Name); exists {
				d.copyUnit(file, data)
			}
		}
		if u := parseUnit(keys[i], data); u != nil {
			units[i], err = *u, d.spillBlocks(u.Parts)
		}
		return err
	})
}

// copyUnit puts a unit's file in the memo, since a bucket would need a request for each.
func (d *Draft) copyUnit(file storage.Entry, data []byte) {
	if d.cache.IsRemote() && decodeChecked(file.Name[len(unitsDir):], data, new(struct{})) {
		d.memo.addShared(file.Name, slices.Concat([]byte(file.Version+"\n"), data))
	}
}

// copyOfUnit returns nil if the memo has no copy, or if the file has been replaced since.
func (d *Draft) copyOfUnit(file storage.Entry) []byte {
	if !d.cache.IsRemote() {
		return nil
	}
	version, data, _ := bytes.Cut(d.memo.getShared(file.Name), []byte("\n"))
	if int64(len(data)) != file.Size || (len(version) > 0 && string(version) != file.Version) {
		return nil
	}
	return data
}

func partsOf(units []Unit) (parts []Part) {
	for _, u := range units {
		parts = append(parts, u.Parts...)
	}
	return parts
}
