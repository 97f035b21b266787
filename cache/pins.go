package cache

import (
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/flightsrv/flightsrv/protocol"
)

// A pin is an empty file named for the id, or a mark in a name. The mark moves with the name, in
// one step, so a scheduled job keeps its newest dataset pinned and not all that it ever made.

func pinFile(id ID) string { return pinsDir + string(id) }

// Pin keeps a dataset in the cache until Unpin, even if it loses its names.
func (c *Cache) Pin(id ID) error {
	return c.point(id, func() error {
		if pinned, err := c.hasPinFile(id); pinned || err != nil {
			return err // so a repeated warm works on a cache that is read-only
		}
		return c.store.Save(pinFile(id), nil)
	})
}

// Unpin drops all of a dataset's pins. If it was removed meanwhile, it now goes.
func (c *Cache) Unpin(reference string) (protocol.Removal, error) {
	return c.loosen(reference, func(id ID, r *protocol.Removal) error {
		names, err := c.names()
		if err != nil {
			return err
		}
		r.KeptBy = names.of(id)
		for _, n := range names[id] {
			if n.Pinned {
				n.Pinned = false
				if err := c.store.Save(nameFile(n.Name), encode(n)); err != nil {
					return err
				}
			}
		}
		if err := c.store.Remove(pinFile(id)); err != nil || !c.isDoomed(id) {
			return err
		}
		r.Deleted, err = c.deleteIfUnheld(id)
		return err
	})
}

func (c *Cache) hasPinFile(id ID) (bool, error) {
	_, err := os.Stat(c.store.Path(pinFile(id)))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// isPinned is for descriptions. Deletion asks hasPinFile, and stops at an error.
func (c *Cache) isPinned(id ID, names namesByID) bool {
	pinned, _ := c.hasPinFile(id)
	return pinned || slices.ContainsFunc(names[id], func(n Name) bool { return n.Pinned })
}
