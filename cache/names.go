package cache

import (
	"context"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/flightsrv/flightsrv/internal/fault"
)

const maxNameBytes = 200

// namePointer is a name as it is stored.
type namePointer struct {
	Name    string   `json:"name"`
	ID      ID       `json:"id"`
	Sources []string `json:"sources,omitempty"` // what was converted under it; none for an upload
	Options string   `json:"options,omitempty"` // the digest of that conversion's options
	Pinned  bool     `json:"-"`                 // whatever it points at is pinned

	isVariant bool // it moves to the same source under other options, which is no newer version
}

// nameFile hashes the name, so that no name escapes the folder, or collides with another on a file
// system that ignores case.
func nameFile(name string) string { return namesDir + nameHash(name) }

func nameHash(name string) string { return hash([]byte(name)) }

// CheckName fails if a name is not valid.
func CheckName(name string) error {
	forbidden := func(r rune) bool { return r == '/' || r == '\\' || unicode.IsControl(r) }
	switch {
	case strings.Trim(name, ". ") == "", len(name) > maxNameBytes, !utf8.ValidString(name), strings.ContainsFunc(name, forbidden):
		return fault.Invalid.Errorf("%.60q cannot be a name; use 1 to %d bytes of text, with no slash or control character", name, maxNameBytes)
	case isHash(name): // it would redirect the tickets that use that id
		return fault.Invalid.Errorf("%q cannot be a name, because it looks like an id; choose another", name)
	}
	return nil
}

// readNameAndPin is readName, but also sets Pinned.
func (c *Cache) readNameAndPin(ctx context.Context, name string) (*namePointer, error) {
	n, err := c.readName(ctx, name)
	if n != nil {
		if n.Pinned, err = c.exists(ctx, namePinFile(name)); err != nil {
			return nil, err
		}
	}
	return n, err
}

// readName returns nil if there is no such name.
func (c *Cache) readName(ctx context.Context, name string) (*namePointer, error) {
	data, found, err := c.loadIfExists(ctx, nameFile(name))
	if !found {
		return nil, err
	}
	return parseName(nameHash(name), data)
}

func parseName(stem string, data []byte) (*namePointer, error) {
	var n namePointer
	if !decodeChecked(stem, data, &n) || nameHash(n.Name) != stem || !isHash(string(n.ID)) {
		return nil, damagedName(stem)
	}
	return &n, nil
}

func damagedName(stem string) error {
	return fault.Damaged.Errorf("%s is damaged; warm its source again with %s, or delete the file", namesDir+stem, fault.Option("name"))
}

// setName adds or moves a name. A pinned name stays pinned.
func (c *Cache) setName(ctx context.Context, n namePointer) error {
	isSet := func(current *namePointer) bool {
		return current != nil && current.ID == n.ID && slices.Equal(current.Sources, n.Sources) && c.optionsOf(ctx, *current) == n.Options
	}
	if current, _ := c.readNameAndPin(ctx, n.Name); isSet(current) && (current.Pinned || !n.Pinned) {
		return nil // no write, so this works on a read-only cache
	}
	return c.writeName(ctx, n, func() error {
		current, _ := c.readNameAndPin(ctx, n.Name)
		if isSet(current) {
			return nil
		}
		if current != nil && current.Pinned {
			c.noteStreamed(ctx, current.ID)
			c.noteStreamed(ctx, n.ID)
		}
		if err := c.store.Save(ctx, nameFile(n.Name), encodeChecked(nameHash(n.Name), n)); err != nil {
			return err
		}
		if current != nil && current.ID != n.ID {
			c.log.Info("a name moves to another dataset", "name", n.Name, "from", current.ID, "to", n.ID)
			if !n.isVariant {
				c.noteSuperseded(ctx, current.ID)
			}
		}
		return nil
	})
}

// writeName leases the name as well as its new dataset. Otherwise a collector that deletes the
// name's old dataset could delete the name.
func (c *Cache) writeName(ctx context.Context, n namePointer, write func() error) error {
	if err := CheckName(n.Name); err != nil {
		return err
	}
	return c.writePointer(ctx, n.ID, func() error {
		release, err := c.shareLease(ctx, nameHash(n.Name), nil)
		if err != nil {
			return err
		}
		defer release()
		if err := write(); err != nil || !n.Pinned {
			return err
		}
		c.noteStreamed(ctx, n.ID)
		return c.store.Save(ctx, namePinFile(n.Name), nil)
	})
}

// namesByID holds the names of each dataset.
type namesByID map[ID][]namePointer

// of returns a dataset's names, in order.
func (all namesByID) of(id ID) (names []string) {
	for _, n := range all[id] {
		names = append(names, n.Name)
	}
	slices.Sort(names)
	return names
}

// isPinned reports whether one of a dataset's names pins it.
func (all namesByID) isPinned(id ID) bool {
	return slices.ContainsFunc(all[id], func(n namePointer) bool { return n.Pinned })
}

// names returns all names. It logs and skips damaged ones.
func (c *Cache) names(ctx context.Context) (namesByID, error) {
	return c.readNames(ctx, func(_ string, err error) { c.log.Warn("a name is left out of the list", "error", err) })
}

func (c *Cache) readNames(ctx context.Context, damaged func(file string, _ error)) (namesByID, error) {
	entries, err := c.listHashes(ctx, namesDir, "")
	if err != nil {
		return nil, err
	}
	pins, err := c.listHashes(ctx, pinsDir, namePinSuffix)
	if err != nil {
		return nil, err
	}
	names := make(namesByID)
	return names, c.loadEach(ctx, entries, func(stem string, data []byte) {
		if n, err := parseName(stem, data); err != nil {
			damaged(namesDir+stem, err)
		} else {
			_, n.Pinned = pins[stem]
			names[n.ID] = append(names[n.ID], *n)
		}
	})
}
