package cache

import (
	"context"
	"strings"

	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/protocol"
)

// A pin is an empty file, for an id or for a name. The second holds whatever the name points at, so
// a scheduled job keeps its newest dataset pinned and not all that it ever made.

const namePinSuffix = ".name"

func pinFile(id ID) string { return pinsDir + string(id) }

func namePinFile(name string) string { return pinsDir + nameHash(name) + namePinSuffix }

// Pin keeps a dataset in the cache until Unpin, even if it loses its names.
func (c *Cache) Pin(ctx context.Context, id ID) error {
	if pinned, _ := c.exists(ctx, pinFile(id)); pinned {
		return c.restoreRemoved(ctx, id) // so a repeated warm works on a cache that is read-only
	}
	return c.writePointer(ctx, id, func() error { return c.store.Save(ctx, pinFile(id), nil) })
}

// Unpin drops all of a dataset's pins. If it was removed meanwhile, it now goes.
func (c *Cache) Unpin(ctx context.Context, reference string) (r protocol.Removal, _ error) {
	id, err := c.resolveKnown(ctx, reference)
	if err != nil {
		return r, err
	}
	names, err := c.names(ctx)
	if err != nil {
		return r, err
	}
	r.ID, r.KeptBy = string(id), names.of(id)
	for _, n := range names[id] {
		if n.Pinned {
			if err := c.unpinName(ctx, n); err != nil {
				return r, err
			}
		}
	}
	if err := c.store.Remove(ctx, pinFile(id)); err != nil {
		return r, err
	}
	r.Deleted, err = c.tryDeleteRemoved(ctx, id)
	return r, err
}

// unpinName keeps out those who would move the name, so that it unpins no other dataset.
func (c *Cache) unpinName(ctx context.Context, n namePointer) error {
	return c.asCollector(ctx, nameHash(n.Name), func(ctx context.Context, _ *collector) error {
		if now, err := c.readName(ctx, n.Name); now == nil || now.ID != n.ID {
			return err
		}
		return c.store.Remove(ctx, namePinFile(n.Name))
	})
}

// isPinned is for descriptions, so it takes trouble for a no. It reads only pinned names, and
// none if name, which is one of the dataset's, is among them.
func (c *Cache) isPinned(ctx context.Context, id ID, name string) (pinned bool) {
	pins, _ := c.store.List(ctx, pinsDir)
	others := make(map[string]storage.Entry)
	for _, e := range pins {
		if e.Name == pinFile(id) || e.Name == namePinFile(name) {
			return true
		} else if stem, ok := strings.CutSuffix(e.Name[len(pinsDir):], namePinSuffix); ok && isHash(stem) {
			others[stem] = storage.Entry{Name: namesDir + stem}
		}
	}
	_ = c.loadEach(ctx, others, func(stem string, data []byte) {
		n, _ := parseName(stem, data)
		pinned = pinned || (n != nil && n.ID == id)
	})
	return pinned
}
