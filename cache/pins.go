package cache

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/flightsrv/flightsrv/protocol"
)

// A pin is an empty file, named for the id. One that follows a name has that name's hash after a dot.

// Pin keeps a dataset in the cache until Unpin, even if it loses its names.
func (c *Cache) Pin(id ID) error { return c.pin(id, string(id)) }

// PinUnder is Pin, but takes the place of the pin that was last made under this name. So a
// scheduled job keeps its newest dataset, and not all that it ever made.
func (c *Cache) PinUnder(name string, id ID) error {
	suffix := "." + hash([]byte(name))
	if err := c.pin(id, string(id)+suffix); err != nil {
		return err
	}
	pins, err := c.store.List(pinsDir)
	for _, pin := range pins {
		if former, ok := strings.CutSuffix(pin, suffix); ok && isHash(former) && ID(former) != id {
			_, dropErr := c.dropPins(ID(former), []string{pinsDir + pin})
			err = errors.Join(err, dropErr)
		}
	}
	return err
}

func (c *Cache) pin(id ID, pin string) error {
	return c.point(id, func() error {
		if _, err := c.store.Load(pinsDir + pin); !errors.Is(err, fs.ErrNotExist) {
			return err // so a repeated warm works on a cache that is read-only
		}
		return c.store.Save(pinsDir+pin, nil)
	})
}

// Unpin drops all of a dataset's pins. If it was removed meanwhile, it now goes.
func (c *Cache) Unpin(reference string) (r protocol.Removal, err error) {
	id, err := c.resolveKnown(reference)
	if err != nil {
		return r, err
	}
	pins, err := c.pins()
	if err != nil {
		return r, err
	}
	names, err := c.names()
	if err != nil {
		return r, err
	}
	r.ID, r.KeptBy = string(id), names[id]
	r.Deleted, err = c.dropPins(id, pins[id])
	return r, err
}

func (c *Cache) dropPins(id ID, files []string) (deleted bool, err error) {
	if err := c.store.Remove(files...); err != nil {
		return false, err
	}
	return c.deleteIfDoomed(id)
}

// pins returns the files of each dataset's pins.
func (c *Cache) pins() (map[ID][]string, error) {
	files, err := c.store.List(pinsDir)
	pins := make(map[ID][]string)
	for _, file := range files {
		if id, name, follows := strings.Cut(file, "."); isHash(id) && (!follows || isHash(name)) {
			pins[ID(id)] = append(pins[ID(id)], pinsDir+file)
		}
	}
	return pins, err
}

func (c *Cache) isPinned(id ID) (bool, error) {
	pins, err := c.pins()
	return len(pins[id]) > 0, err
}
