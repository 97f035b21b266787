package cache

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/filelock"
	"github.com/flightsrv/flightsrv/protocol"
)

// Remove drops a name. The dataset goes too, once no other name, pin or stream holds it.
// Given an id, it drops no name.
func (c *Cache) Remove(reference string) (protocol.Removal, error) {
	return c.loosen(reference, func(id ID, r *protocol.Removal) error {
		if n, _ := c.ReadName(reference); n != nil {
			if err := c.dropName(*n); err != nil {
				return err
			}
			r.Name = reference
		}
		names, err := c.names()
		r.KeptBy, r.Pinned = names.of(id), c.isPinned(id, names)
		if err != nil || len(r.KeptBy) > 0 {
			return err
		}
		if err := c.store.Save(doomedDir+string(id), nil); err != nil {
			return err
		}
		r.Deleted, err = c.deleteIfUnheld(id)
		return err
	})
}

// dropName leaves the name's pin behind, on the id.
func (c *Cache) dropName(n Name) error {
	if n.Pinned {
		if err := c.store.Save(pinFile(n.ID), nil); err != nil {
			return err
		}
	}
	return c.store.Remove(nameFile(n.Name))
}

// loosen calls drop, which may delete the dataset, with all writers kept out.
func (c *Cache) loosen(reference string, drop func(ID, *protocol.Removal) error) (r protocol.Removal, _ error) {
	if _, err := c.resolveKnown(reference); err != nil { // an empty cache has no file to lock
		return r, err
	}
	lock, err := filelock.Exclusive(c.store.Path(formatFile))
	if err != nil {
		return r, fmt.Errorf("nothing can be removed from this cache: %w", err)
	}
	defer lock.Close()
	id, err := c.resolveKnown(reference)
	if err != nil {
		return r, err
	}
	r.ID = string(id)
	err = drop(id, &r)
	return r, err
}

// resolveKnown is Resolve, but takes neither an id on trust, nor a short prefix: a name such as "a"
// that is removed twice must not stand for another dataset the second time.
func (c *Cache) resolveKnown(reference string) (ID, error) {
	const shortestPrefix = 6
	id, err := c.Resolve(reference)
	if n, _ := c.ReadName(reference); err == nil && n == nil && len(reference) < shortestPrefix {
		return "", fault.NotFound.Errorf("no dataset has the name %q; if you mean the id %s, give at least %d digits of it", reference, id, shortestPrefix)
	}
	if err == nil && isHash(reference) {
		err = c.Has(id)
	}
	return id, errors.Join(err, c.checkFormat())
}

// Has fails if the dataset is not in the cache.
func (c *Cache) Has(id ID) error {
	_, err := os.Stat(c.store.Path(manifestFile(id)))
	if errors.Is(err, fs.ErrNotExist) {
		return notCached(id)
	}
	return err
}

// Hold keeps a dataset from being deleted until release, which reports whether it then was.
func (c *Cache) Hold(id ID) (release func() (deleted bool), err error) {
	unlock, err := c.share(context.Background(), manifestFile(id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, notCached(id)
	} else if err != nil {
		return nil, err
	}
	return func() bool {
		unlock()
		deleted, err := c.deleteIfDoomed(id)
		if err != nil {
			c.log.Warn("a removed dataset is still there; remove it again", "id", id, "error", err)
		}
		return deleted
	}, nil
}

// share goes on without the lock on a file system that has none. Remove fails there.
func (c *Cache) share(ctx context.Context, file string) (unlock func(), err error) {
	lock, err := filelock.Shared(ctx, c.store.Path(file))
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.ENOLCK) {
		return func() {}, nil
	}
	return func() { _ = lock.Close() }, err
}

// point writes a pointer while its dataset cannot be deleted, and calls off a pending deletion.
func (c *Cache) point(id ID, write func() error) error {
	unlock, err := c.share(context.Background(), formatFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // without that file, Remove fails too
		return err
	}
	defer unlock()
	if err := errors.Join(c.checkFormat(), c.Has(id)); err != nil {
		return err
	}
	if err := c.reprieve(id); err != nil {
		return err
	}
	return write()
}

// Keep calls off the deletion of a dataset that was removed while a stream or a pin held it.
func (c *Cache) Keep(id ID) error { return c.point(id, func() error { return nil }) }

func (c *Cache) reprieve(id ID) error {
	if !c.isDoomed(id) {
		return nil
	}
	return c.store.Remove(doomedDir + string(id))
}

func (c *Cache) isDoomed(id ID) bool {
	_, err := os.Stat(c.store.Path(doomedDir + string(id)))
	return err == nil
}

func (c *Cache) deleteIfDoomed(id ID) (bool, error) {
	if !c.isDoomed(id) {
		return false, nil
	}
	lock, err := filelock.Exclusive(c.store.Path(formatFile))
	if err != nil {
		return false, err
	}
	defer lock.Close()
	if !c.isDoomed(id) {
		return false, nil
	}
	return c.deleteIfUnheld(id)
}

// deleteIfUnheld deletes in the reverse order of publishing. The caller keeps writers out.
func (c *Cache) deleteIfUnheld(id ID) (bool, error) {
	if pinned, err := c.hasPinFile(id); pinned || err != nil {
		return false, err
	}
	lock, err := filelock.TryExclusive(c.store.Path(manifestFile(id)))
	switch {
	case err == nil:
		defer lock.Close()
	case errors.Is(err, filelock.ErrHeld):
		return false, nil
	case !errors.Is(err, fs.ErrNotExist):
		return false, err
	}
	keys, err := c.keysOf(id)
	if err != nil {
		return false, err
	}
	parts, err := c.partsOnlyOf(id)
	if err != nil {
		return false, err
	}
	for _, files := range [][]string{keys, {originFile(id)}, {manifestFile(id)}, parts, {doomedDir + string(id)}} {
		if err := c.store.Remove(files...); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (c *Cache) keysOf(id ID) (files []string, err error) {
	keys, err := c.store.List(keysDir)
	for _, key := range keys {
		if isHash(key) && c.target(Key(key)) == id {
			files = append(files, keysDir+key)
		}
	}
	return files, err
}

// partsOnlyOf returns the parts that no other dataset lists. While any manifest cannot be read,
// that is none.
func (c *Cache) partsOnlyOf(id ID) (files []string, err error) {
	ids, err := c.ids()
	if err != nil {
		return nil, err
	}
	var own []Part
	shared := make(map[string]bool)
	for _, other := range ids {
		d, err := c.Load(other)
		if err != nil {
			c.log.Warn("the parts stay, since a manifest that may list them cannot be read", "error", err)
			return nil, nil
		}
		if other == id {
			own = d.Parts
			continue
		}
		for _, p := range d.Parts {
			shared[p.SHA256] = true
		}
	}
	for _, p := range own {
		if !shared[p.SHA256] && isHash(p.SHA256) {
			files = append(files, partsDir+p.FileName())
		}
	}
	return files, nil
}
