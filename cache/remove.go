package cache

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
)

// removedFile marks a dataset to be deleted once no pin, reader or stream holds it.
func removedFile(id ID) string { return removedDir + string(id) }

// Remove drops a name. The dataset is deleted once no other name, pin, reader or stream holds it.
// Given an id, it drops no name.
func (c *Cache) Remove(ctx context.Context, reference string) (r protocol.Removal, _ error) {
	id, err := c.resolveKnown(ctx, reference) // first, so that a mistake writes nothing
	if err != nil {
		return r, err
	}
	s := c.newSurveyor(ctx)
	for err == nil && r.ID != string(id) {
		r.ID = string(id)
		err = c.withNameLocked(ctx, reference, id, func(ctx context.Context) (err error) {
			if id, err = c.resolveKnown(ctx, reference); err != nil || string(id) != r.ID { // the name has just moved
				return err
			}
			return s.markRemoved(ctx, reference, &r)
		})
	}
	if err == nil && len(r.KeptBy) == 0 {
		r.Deleted, err = s.deleteRemoved(ctx, id)
	}
	return r, err
}

// markRemoved drops a name of the dataset r.ID, and marks the dataset if no other is left.
func (s *surveyor) markRemoved(ctx context.Context, reference string, r *protocol.Removal) (err error) {
	id := ID(r.ID)
	if r.Name, err = s.dropName(ctx, reference); err != nil {
		return err
	}
	inv := &inventory{datasets: map[ID]*datasetState{id: {id: id}}}
	if err := s.listNames(ctx, inv); err != nil {
		return err
	}
	if r.KeptBy, r.Pinned = inv.datasets[id].names, inv.datasets[id].pinned; len(r.KeptBy) > 0 {
		return nil
	}
	return s.store.Save(ctx, removedFile(id), nil)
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
	return c.newSurveyor(ctx).deleteRemoved(ctx, id)
}

// deleteRemoved deletes a removed dataset, unless something holds it. It reports whether the dataset is gone.
// It reads nothing of the other datasets that the index has.
func (s *surveyor) deleteRemoved(ctx context.Context, id ID) (gone bool, _ error) {
	known := make(map[*refList][]string)
	hasPieces := sync.OnceValue(func() bool {
		o := s.Origin(ctx, id)
		return o == nil || o.Map != nil || o.Pieces > 0
	})
	p, err := s.planAndDelete(ctx, alone, func(ctx context.Context, now clock) (*deletePlan, error) {
		inv, err := s.listOwners(ctx, now)
		if err != nil {
			return nil, err
		}
		p, d := inv.newDeletePlan(), inv.datasets[id]
		switch gone = d == nil; {
		case d != nil && d.removed && len(d.names) > 0: // it was named just as it was removed
			p.pointerFiles = []string{removedFile(id)}
			p.announce(string(id))
			return p, nil
		case d == nil || !d.canDelete():
			return p, nil
		case inv.damagedName != nil:
			return nil, inv.damagedName
		}
		if err := s.listFilesOf(ctx, inv, id); err != nil {
			return nil, err
		}
		p.drop(d, protocol.Removed)
		p.dropMemos()
		if p.checkManifests() != nil {
			return p, nil
		}
		var files []string
		for _, l := range d.lists {
			if p.users[l] == 0 && known[l] == nil { // a page that another version has frees nothing
				if known[l], err = s.contentIn(ctx, id, l); err != nil && !isUnreadable(err) && !errors.Is(err, fault.NotFound) {
					return nil, err
				}
			}
			files = append(files, known[l]...)
		}
		err = s.listContent(ctx, inv, files, hasPieces)
		p.dropContent(false)
		return p, err
	})
	if err != nil {
		return false, err
	}
	if err := p.checkManifests(); err != nil && p.dropped[id] {
		s.log.Warn("the parts stay, since a manifest that may list them cannot be read", "error", err)
	}
	s.index.save(ctx, p.dropped)
	return gone || p.dropped[id], nil
}

// deleteUnlisted deletes the parts and pages with some hashes, unless a manifest lists them or a draft claims them.
func (c *Cache) deleteUnlisted(ctx context.Context, hashes []string) error {
	s := c.newSurveyor(ctx)
	_, err := c.planAndDelete(ctx, alongside, func(ctx context.Context, now clock) (*deletePlan, error) {
		inv, err := s.listOwners(ctx, now)
		if err != nil {
			return nil, err
		}
		p := inv.newDeletePlan()
		if err := p.checkManifests(); err != nil {
			return nil, err
		}
		files := slices.DeleteFunc(slices.Clone(hashes), func(hash string) bool { return p.needs(lease.RefOf(hash)) })
		if len(files) == 0 {
			return p, nil
		}
		pages, err := c.listHashes(ctx, pagesDir, "")
		if err != nil {
			return nil, err
		}
		for i, hash := range files {
			files[i] = cmp.Or(pages[hash].Name, partFile(hash))
		}
		err = s.listContent(ctx, inv, files, func() bool { return true })
		p.dropContent(false)
		return p, err
	})
	return err
}
