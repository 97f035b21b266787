package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
)

// Naming says how a dataset is to be kept. The zero Label gives it neither a name nor a pin.
type Naming struct {
	Name    string
	Sources []string // what was converted under the name; none for an upload
	Default bool     // the user did not choose the name, so it moves only for the sources that hold it
	Pin     bool     // pin whatever the name points at, or the dataset itself if there is no name

	Options protocol.Origin // those of the conversion; only its Shapes, DType and Reading count
	Force   bool            // move the name even to an empty dataset, or to other columns under the same options
}

// ApplyNaming gives a dataset a label, and calls off its deletion if it was removed while a stream or a pin
// held it. It writes nothing that is already so, and so may be repeated on a cache that is read-only.
func (c *Cache) ApplyNaming(ctx context.Context, id ID, l Naming) error {
	if l.Name == "" && l.Pin {
		return c.Pin(ctx, id)
	}
	if err := c.restoreRemoved(ctx, id); err != nil || l.Name == "" {
		return err
	}
	n := l.pointerTo(id)
	if !l.Force {
		if err := c.checkMove(ctx, n); err != nil {
			return cmp.Or(c.CheckNaming(ctx, id, l), err) // Force would not help with a name that is another source's
		}
	}
	if l.Default {
		return c.setDefaultName(ctx, n)
	}
	return c.setName(ctx, n)
}

// CheckNaming fails if Keep would now find the name taken. The id is empty if it is not known yet.
func (c *Cache) CheckNaming(ctx context.Context, id ID, l Naming) (err error) {
	if l.Default {
		_, err = c.checkOwner(ctx, l.pointerTo(id))
	}
	return err
}

func (l Naming) pointerTo(id ID) namePointer {
	return namePointer{l.Name, id, l.Sources, optionsDigest(l.Options), l.Pin}
}

// checkOwner returns the pointer that now has a default name, or nil. It fails if that is a rival's.
func (c *Cache) checkOwner(ctx context.Context, wanted namePointer) (*namePointer, error) {
	held, err := c.readNameAndPin(ctx, wanted.Name)
	if err != nil || held == nil || held.ID == wanted.ID {
		return held, err
	}
	rival := "an upload"
	if len(held.Sources) > 0 {
		// Only the first source counts, which gave the name: a shell's glob may add others.
		if held.Sources[0] == cmp.Or(wanted.Sources...) {
			return held, nil
		}
		rival = fmt.Sprintf("the source %q", held.Sources[0])
	}
	return nil, fault.NameTaken.Errorf("the name %q belongs to %s; pass --name with another name, or with this one to move it", held.Name, rival)
}

// setDefaultName is setName, for a default name.
func (c *Cache) setDefaultName(ctx context.Context, n namePointer) error {
	held, err := c.checkOwner(ctx, n)
	if err == nil && held == nil {
		if err := c.createName(ctx, n); !errors.Is(err, fs.ErrExist) {
			return err
		}
		held, err = c.checkOwner(ctx, n) // another process was quicker
	}
	switch {
	case err != nil, held == nil:
		return err
	case held.ID != n.ID:
		return c.setName(ctx, n)
	case cmp.Or(held.Sources...) == cmp.Or(n.Sources...) && c.optionsOf(ctx, *held) != n.Options:
		return c.setName(ctx, n)
	case n.Pinned: // the name stays with the sources that hold it
		held.Options, held.Pinned = c.optionsOf(ctx, *held), true
		return c.setName(ctx, *held)
	}
	return nil
}
