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

// Naming says how to name and pin a dataset. The zero Naming does neither.
type Naming struct {
	Name    string
	Sources []string // what was converted under the name; none for an upload
	Default bool     // the name comes from the first source, so no other source may take it
	Pin     bool     // pin whatever the name points at, or the dataset itself if there is no name

	Options protocol.Origin // those of the conversion; only its Shapes, DType and Reading count
	Force   bool            // move the name even to an empty dataset, or to other columns under the same options
}

// ApplyNaming names and pins a dataset, and cancels its pending deletion, if any. It writes only what
// changes, so repeating it works on a read-only cache.
func (c *Cache) ApplyNaming(ctx context.Context, id ID, naming Naming) error {
	if naming.Name == "" && naming.Pin {
		return c.Pin(ctx, id)
	}
	if err := c.restoreRemoved(ctx, id); err != nil || naming.Name == "" {
		return err
	}
	n := naming.pointerTo(id)
	if !naming.Force {
		if err := c.checkMove(ctx, n); err != nil {
			return cmp.Or(c.CheckNaming(ctx, id, naming), err) // Force would not help if the name is another source's
		}
	}
	if naming.Default {
		return c.setDefaultName(ctx, n)
	}
	return c.setName(ctx, n)
}

// CheckNaming fails if the name is taken. The id is empty if it is not known yet.
func (c *Cache) CheckNaming(ctx context.Context, id ID, naming Naming) (err error) {
	if naming.Default {
		_, err = c.checkOwner(ctx, naming.pointerTo(id))
	}
	return err
}

func (naming Naming) pointerTo(id ID) namePointer {
	return namePointer{naming.Name, id, naming.Sources, optionsDigest(naming.Options), naming.Pin}
}

// checkOwner returns the current pointer of a default name, or nil. It fails if another source owns the name.
func (c *Cache) checkOwner(ctx context.Context, wanted namePointer) (*namePointer, error) {
	current, err := c.readNameAndPin(ctx, wanted.Name)
	if err != nil || current == nil || current.ID == wanted.ID {
		return current, err
	}
	owner := "an upload"
	if len(current.Sources) > 0 {
		// Only the first source, which gave the name, counts: a shell's glob may add others.
		if current.Sources[0] == cmp.Or(wanted.Sources...) {
			return current, nil
		}
		owner = fmt.Sprintf("the source %q", current.Sources[0])
	}
	return nil, fault.NameTaken.Errorf("the name %q belongs to %s; pass %s with another name, or with this one to move it", current.Name, owner, fault.Option("name"))
}

// setDefaultName is setName, for a default name.
func (c *Cache) setDefaultName(ctx context.Context, n namePointer) error {
	current, err := c.checkOwner(ctx, n)
	if err == nil && current == nil {
		create := func() error { return c.store.Create(ctx, nameFile(n.Name), encodeChecked(nameHash(n.Name), n)) }
		if err := c.writeName(ctx, n, create); !errors.Is(err, fs.ErrExist) {
			return err
		}
		current, err = c.checkOwner(ctx, n) // another process was quicker
	}
	switch {
	case err != nil, current == nil:
		return err
	case current.ID != n.ID, cmp.Or(current.Sources...) == cmp.Or(n.Sources...) && c.optionsOf(ctx, *current) != n.Options:
		return c.setName(ctx, n)
	case n.Pinned: // pin it, but keep its sources
		current.Options, current.Pinned = c.optionsOf(ctx, *current), true
		return c.setName(ctx, *current)
	}
	return nil
}
