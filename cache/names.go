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

// SetName adds or moves a name.
func (c *Cache) SetName(n Name) error {
	if err := CheckName(n.Name); err != nil {
		return err
	}
	if held, _ := c.ReadName(n.Name); held != nil && held.ID != n.ID {
		c.log.Info("a name moves to another dataset", "name", n.Name, "from", held.ID, "to", n.ID)
	} else if held != nil && slices.Equal(held.Sources, n.Sources) {
		return nil // so a repeated warm works on a cache that is read-only
	}
	return c.point(n.ID, func() error { return c.store.Save(nameFile(n.Name), encode(n)) })
}
