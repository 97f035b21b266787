package cache

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
)

// HoldFor keeps a dataset in the cache for protocol.HoldLife, for the reader whose UUID is holder.
// The hold outlives this process, and any other may renew or release it.
// It reports false if the dataset is gone, or no lease can be written.
func (c *Cache) HoldFor(ctx context.Context, holder string, id ID) (held bool, _ error) {
	l, err := c.readerLease(holder, id)
	if err != nil {
		return false, err
	}
	if err = c.CheckCached(ctx, id); err == nil { // first, so that a wrong id writes nothing
		if err = l.WaitForCollectors(ctx); err == nil {
			err = c.CheckCached(ctx, id)
		}
	}
	if errors.Is(err, fault.NotFound) {
		l.Release()
	} else if err != nil && ctx.Err() == nil && !fault.IsDenied(err) {
		c.log.Warn("a reader has no lease, so a collection may delete its dataset", "id", id, "error", err)
	}
	return err == nil, ctx.Err()
}

// ReleaseFor ends a hold of HoldFor, and reports whether the dataset was then deleted.
func (c *Cache) ReleaseFor(ctx context.Context, holder string, id ID) (deleted bool, _ error) {
	l, err := c.readerLease(holder, id)
	if err != nil {
		return false, err
	}
	l.Release()
	return c.finishRemoval(ctx, id), nil
}

func (c *Cache) readerLease(holder string, id ID) (*lease.Lease, error) {
	if !lease.IsID(holder) {
		return nil, fault.Invalid.Errorf("the holder %.60q is not a UUID; give a random one, in lower case and with its hyphens", holder)
	} else if !isHash(string(id)) {
		return nil, fault.Invalid.Errorf("%.80q is not a whole id; give the one that %s shows", id, fault.Action(protocol.InspectAction))
	}
	return lease.ForReader(c.store, holder, string(id)), nil
}

// ExpireHolds deletes the leases of readers that have died, and then the removed datasets that nothing holds.
func (c *Cache) ExpireHolds(ctx context.Context) error {
	users, err := lease.List(ctx, c.store, lease.Users, ownClock)
	if err == nil && len(expiredHolds(users)) > 0 {
		err = c.asCollector(ctx, "", func(ctx context.Context, col *collector) (err error) {
			if users, err = lease.List(ctx, c.store, lease.Users, col.lease.Now); err != nil {
				return err
			}
			return col.remove(ctx, expiredHolds(users))
		})
	}
	if err != nil {
		return err
	}
	removed, err := c.listHashes(ctx, removedDir, "")
	for _, id := range slices.Sorted(maps.Keys(removed)) {
		if !slices.ContainsFunc(users, func(u lease.Holder) bool { return u.Live && strings.HasPrefix(u.Subject, id) }) {
			c.finishRemoval(ctx, ID(id))
		}
	}
	return err
}

func expiredHolds(users []lease.Holder) (files []string) {
	for _, u := range users {
		if id, isReader := strings.CutSuffix(u.Subject, lease.ReaderSuffix); isReader && isHash(id) && !u.Live {
			files = append(files, u.Name)
		}
	}
	return files
}
