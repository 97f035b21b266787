package cache

import (
	"context"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// A part is hashed by its writer, and after that only if it is suspect: it was reported as damaged, has the wrong size,
// or was modified after the unit or the key that lists it. Any other damage is found by a stream or by Verify, which report it.

// partCheck holds what the store says of some parts, so that most need no request of their own.
type partCheck struct {
	*Cache
	files    map[string]storage.Entry // by name
	areStats bool                     // the files are not from a listing, so they have any hash that the store keeps
	reported map[string]storage.Entry // as damaged, by hash
}

func (c *Cache) newPartCheck(ctx context.Context, parts []Part) (*partCheck, error) {
	names := make([]string, len(parts))
	for i, p := range parts {
		names[i] = partFile(p.SHA256)
	}
	reported, err := c.listHashes(ctx, damagedDir, "")
	if err != nil {
		return nil, err
	}
	files, wasListed, err := c.statFiles(ctx, partsDir, names)
	if err != nil {
		return nil, err
	}
	return &partCheck{c, files, !wasListed, reported}, nil
}

// check fails if a part is missing, or is suspect and damaged. It was last known to be intact at checkedAt, which may be zero.
func (c *partCheck) check(ctx context.Context, p Part, checkedAt time.Time) (wasSuspect bool, _ error) {
	file, exists := c.files[partFile(p.SHA256)]
	if !exists {
		return false, asDamage(p, fs.ErrNotExist)
	}
	_, isReported := c.reported[p.SHA256]
	// A bucket's times may be whole seconds. But a program that overwrites a part drops its hash, which a Stat shows.
	isNewer := file.Modified.After(checkedAt) || (file.Modified.Equal(checkedAt) && file.Modified.Nanosecond() == 0 && c.areStats)
	if !isReported && file.Size == p.Size && (file.SHA256 == p.SHA256 || checkedAt.IsZero() || !isNewer) {
		return false, nil
	}
	return true, c.checkPart(ctx, p, isReported)
}

// claimWritten claims parts that others have written. It returns nil if there are none.
func (d *Draft) claimWritten(ctx context.Context, parts []Part) (*partCheck, error) {
	if len(parts) == 0 {
		return nil, nil
	}
	if err := d.claim(ctx, parts); err != nil {
		return nil, err
	}
	return d.cache.newPartCheck(ctx, parts)
}

// adopt lets the draft publish parts that it has claimed, unless one is damaged.
func (d *Draft) adopt(ctx context.Context, c *partCheck, parts []Part, checkedAt time.Time) (anySuspect bool, _ error) {
	for _, p := range parts {
		wasSuspect, err := c.check(ctx, p, checkedAt)
		if err != nil {
			return false, err
		}
		anySuspect = anySuspect || wasSuspect
		d.markStored(p)
	}
	return anySuspect, nil
}

// Share lets the draft publish parts that a dataset lists, without reading them. It fails if one is damaged.
func (d *Draft) Share(ctx context.Context, parts []Part) error {
	check, err := d.claimWritten(ctx, parts)
	if check == nil {
		return err
	}
	return parallel.Requests(ctx, len(parts), func(ctx context.Context, i int) error {
		_, err := d.adopt(ctx, check, parts[i:i+1], time.Time{})
		return err
	})
}

// verifySuspectParts fails if the dataset that a key points at has a part that is missing, or is suspect and damaged.
func (c *Cache) verifySuspectParts(ctx context.Context, key Key, d *Dataset) error {
	recorded, err := c.store.Stat(ctx, keyFile(key))
	if err != nil {
		return err
	}
	parts, err := c.fileRecords(ctx, d)
	if err != nil {
		return err
	}
	check, err := c.newPartCheck(ctx, parts)
	if err != nil {
		return err
	}
	var anySuspect atomic.Bool
	err = parallel.Requests(ctx, len(parts), func(ctx context.Context, i int) error {
		wasSuspect, err := check.check(ctx, parts[i], recorded.Modified)
		anySuspect.CompareAndSwap(false, wasSuspect)
		return err
	})
	if err == nil && anySuspect.Load() {
		_ = c.store.Save(ctx, keyFile(key), pointerTo(d.ID)) // renews the key's time, so that they are read only once
	}
	return err
}
