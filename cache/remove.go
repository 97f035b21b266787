package cache

import (
	"cmp"
	"context"
	"errors"

	"github.com/flightsrv/flightsrv/protocol"
)

// removedFile marks a dataset to be deleted once no pin, reader or stream holds it.
func removedFile(id ID) string { return removedDir + string(id) }

// Remove drops a name. The dataset is deleted once no other name, pin, reader or stream holds it.
// Given an id, it drops no name.
func (c *Cache) Remove(ctx context.Context, reference string) (r protocol.Removal, _ error) {
	if _, err := c.resolveKnown(ctx, reference); err != nil { // first, so that a mistake writes nothing
		return r, err
	}
	earlier, err := c.takeInventory(ctx, ownClock, nil)
	if err != nil {
		return r, err
	}
	err = c.asCollector(ctx, nameHash(reference), func(ctx context.Context, col *collector) error {
		id, err := c.resolveKnown(ctx, reference)
		if err != nil {
			return err
		}
		r.ID = string(id)
		if r.Name, err = c.dropName(ctx, reference); err != nil {
			return err
		}
		names, err := c.names(ctx)
		pinned, pinErr := c.exists(ctx, pinFile(id))
		r.KeptBy, r.Pinned = names.of(id), pinned || names.isPinned(id)
		if err = cmp.Or(err, pinErr); err != nil || len(r.KeptBy) > 0 {
			return err
		}
		if err := c.store.Save(ctx, removedFile(id), nil); err != nil {
			return err
		}
		r.Deleted, err = col.deleteRemoved(ctx, id, earlier)
		return err
	})
	return r, err
}

// dropName returns the name if it existed. The name's pin, if any, moves to the id.
func (c *Cache) dropName(ctx context.Context, name string) (string, error) {
	n, err := c.readNameAndPin(ctx, name)
	if n == nil {
		return "", err
	}
	if n.Pinned {
		if err := c.store.Save(ctx, pinFile(n.ID), nil); err != nil {
			return "", err
		}
		if err := c.store.Remove(ctx, namePinFile(name)); err != nil {
			return "", err
		}
	}
	return name, c.store.Remove(ctx, nameFile(name))
}

// resolveKnown is Resolve, but checks that a whole id is in the cache.
func (c *Cache) resolveKnown(ctx context.Context, reference string) (ID, error) {
	id, err := c.Resolve(ctx, reference)
	if err == nil && isHash(reference) {
		err = c.CheckCached(ctx, id)
	}
	_, formatErr := c.checkFormat(ctx)
	return id, errors.Join(err, formatErr)
}

func (c *Cache) tryDeleteRemoved(ctx context.Context, id ID) (deleted bool, _ error) {
	if removed, err := c.exists(ctx, removedFile(id)); !removed {
		return false, err
	}
	if pinned, err := c.exists(ctx, pinFile(id)); pinned || err != nil {
		return false, err
	}
	earlier, err := c.takeInventory(ctx, ownClock, nil)
	if err != nil {
		return false, err
	}
	err = c.asCollector(ctx, "", func(ctx context.Context, col *collector) (err error) {
		deleted, err = col.deleteRemoved(ctx, id, earlier)
		return err
	})
	return deleted, err
}

// deleteRemoved deletes a removed dataset, unless something holds it.
func (col *collector) deleteRemoved(ctx context.Context, id ID, earlier *inventory) (bool, error) {
	inv, err := col.takeInventory(ctx, col.lease.Now, earlier)
	if err != nil {
		return false, err
	}
	p, d := inv.newDeletePlan(), inv.datasets[id]
	switch {
	case d != nil && len(d.names) > 0: // it was named just as it was removed
		return false, col.store.Remove(ctx, removedFile(id))
	case d == nil || !d.canDelete():
		return false, nil
	case inv.damagedName != nil:
		return false, inv.damagedName
	}
	p.drop(d, protocol.Removed)
	if err := p.checkManifests(); err != nil {
		col.log.Warn("the parts stay, since a manifest that may list them cannot be read", "error", err)
	} else {
		p.dropParts(d.parts)
	}
	return true, col.execute(ctx, p)
}

// deleteUnlisted deletes those of the parts that no manifest lists and no draft claims.
func (c *Cache) deleteUnlisted(ctx context.Context, parts []string) error {
	earlier, err := c.takeInventory(ctx, ownClock, nil)
	if err != nil {
		return err
	}
	return c.asCollector(ctx, "", func(ctx context.Context, col *collector) error {
		inv, err := c.takeInventory(ctx, col.lease.Now, earlier)
		if err != nil {
			return err
		}
		p := inv.newDeletePlan()
		if err := p.checkManifests(); err != nil {
			return err
		}
		p.dropParts(parts)
		return col.execute(ctx, p)
	})
}
