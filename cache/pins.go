package cache

import (
	"context"
	"strings"

	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/protocol"
)

// A pin is an empty file, for an id or for a name. A name's pin follows the name, so a scheduled job
// keeps only its newest dataset pinned.

const namePinSuffix = ".name"

func pinFile(id ID) string { return pinsDir + string(id) }

func namePinFile(name string) string { return pinsDir + nameHash(name) + namePinSuffix }

// Pin keeps a dataset in the cache until Unpin, even if it loses its names.
func (c *Cache) Pin(ctx context.Context, id ID) error {
	if pinned, _ := c.exists(ctx, pinFile(id)); pinned {
		return c.restoreRemoved(ctx, id) // no write, so this works on a read-only cache
	}
	return c.writePointer(ctx, id, func() error {
		c.noteStreamed(ctx, id)
		return c.store.Save(ctx, pinFile(id), nil)
	})
}

// Unpin drops all of a dataset's pins, and deletes the dataset if it was removed meanwhile.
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

// unpinName blocks moves of the name while it works, so that it never unpins another dataset.
func (c *Cache) unpinName(ctx context.Context, n namePointer) error {
	return c.withNameLocked(ctx, n.Name, n.ID, func(ctx context.Context) error {
		if now, err := c.readName(ctx, n.Name); now == nil || now.ID != n.ID {
			return err
		}
		return c.store.Remove(ctx, namePinFile(n.Name))
	})
}

// isPinned returns false on an error, because only descriptions use it. name is one of the dataset's
// names. If that is pinned, no name has to be read.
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
