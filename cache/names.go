package cache

import (
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/flightsrv/flightsrv/internal/fault"
)

const maxNameBytes = 200

// Name is a pointer that users choose, and that can move.
type Name struct {
	Name    string   `json:"name"`
	ID      ID       `json:"id"`
	Sources []string `json:"sources,omitempty"` // what was converted under it; none for an upload
	Pinned  bool     `json:"pinned,omitzero"`   // whatever it points at is pinned
}

// nameFile hashes the name, so that no name leaves the folder or meets another on a file system
// that ignores case.
func nameFile(name string) string { return namesDir + hash([]byte(name)) }

// CheckName says why a name cannot be used, if it cannot.
func CheckName(name string) error {
	forbidden := func(r rune) bool { return r == '/' || r == '\\' || unicode.IsControl(r) }
	switch {
	case strings.Trim(name, ". ") == "", len(name) > maxNameBytes, !utf8.ValidString(name), strings.ContainsFunc(name, forbidden):
		return fault.Invalid.Errorf("%.60q cannot be a name; use 1 to %d bytes of text, with no slash or control character", name, maxNameBytes)
	case isHash(name): // it would capture the tickets that are pinned to that id
		return fault.Invalid.Errorf("%q cannot be a name, because it looks like an id; choose another", name)
	}
	return nil
}

// ReadName returns nil if there is no such name.
func (c *Cache) ReadName(name string) (*Name, error) { return c.readName(nameFile(name)) }

func (c *Cache) readName(file string) (*Name, error) {
	data, err := c.store.Load(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var n Name
	if json.Unmarshal(data, &n) != nil || nameFile(n.Name) != file || !isHash(string(n.ID)) {
		return nil, fault.Damaged.Errorf("%s is damaged; warm its source again with --name", file)
	}
	return &n, nil
}

// CreateName adds a name, or fails with fs.ErrExist.
func (c *Cache) CreateName(n Name) error {
	if err := CheckName(n.Name); err != nil {
		return err
	}
	return c.point(n.ID, func() error { return c.store.Create(nameFile(n.Name), encode(n)) })
}

// SetName adds or moves a name. One that is pinned stays so.
func (c *Cache) SetName(n Name) error {
	if err := CheckName(n.Name); err != nil {
		return err
	}
	return c.point(n.ID, func() error {
		if held, _ := c.ReadName(n.Name); held != nil {
			n.Pinned = n.Pinned || held.Pinned
			if held.ID != n.ID {
				c.log.Info("a name moves to another dataset", "name", n.Name, "from", held.ID, "to", n.ID)
			} else if held.Pinned == n.Pinned && slices.Equal(held.Sources, n.Sources) {
				return nil // so a repeated warm works on a cache that is read-only
			}
		}
		return c.store.Save(nameFile(n.Name), encode(n))
	})
}

// namesByID holds the names of each dataset.
type namesByID map[ID][]Name

// of returns a dataset's names, in order.
func (all namesByID) of(id ID) (names []string) {
	for _, n := range all[id] {
		names = append(names, n.Name)
	}
	slices.Sort(names)
	return names
}

func (c *Cache) names() (namesByID, error) {
	files, err := c.store.List(namesDir)
	if err != nil {
		return nil, err
	}
	names := make(namesByID)
	for _, file := range files {
		if !isHash(file) {
			continue
		}
		switch n, err := c.readName(namesDir + file); {
		case errors.Is(err, fault.Damaged):
			c.log.Warn("a name is left out of the list", "error", err)
		case err != nil:
			return nil, err
		case n != nil:
			names[n.ID] = append(names[n.ID], *n)
		}
	}
	return names, nil
}
