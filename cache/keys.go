package cache

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
)

// NewKey returns the key of a recipe: the bytes that say how a dataset or a unit is made.
func NewKey(recipe []byte) Key { return Key(hash(recipe)) }

func keyFile(key Key) string { return keysDir + string(key) }

func pointerTo(id ID) []byte { return []byte(id + "\n") }

// parsePointer returns "" for a damaged one.
func parsePointer(data []byte) ID {
	if id := strings.TrimSuffix(string(data), "\n"); isHash(id) {
		return ID(id)
	}
	return ""
}

// Lookup returns the dataset that was made under key, and holds it until Discard. It returns nil if
// there is none, or if it is damaged, which converting again repairs.
func (d *Draft) Lookup(ctx context.Context, key Key) (*Dataset, error) {
	dataset, err := d.lookup(ctx, key)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fault.NotFound) || errors.Is(err, fault.Damaged) {
		return nil, nil
	}
	return dataset, err
}

func (d *Draft) lookup(ctx context.Context, key Key) (*Dataset, error) {
	c := d.cache
	pointer, err := c.store.Load(ctx, keyFile(key))
	id := parsePointer(pointer)
	if id == "" {
		return nil, err
	}
	release, err := c.holdBestEffort(ctx, id, "")
	if err != nil {
		return nil, err
	}
	d.keepUntilDiscard(release)
	dataset, err := c.Load(ctx, id)
	if err != nil {
		return nil, err
	}
	d.memo.keepWith(id)
	return dataset, c.verifySuspectParts(ctx, key, dataset)
}

// SaveKey points key at a dataset, unless a racing writer got there first. It returns the winner's dataset.
func (d *Draft) SaveKey(ctx context.Context, key Key, own *Dataset) (*Dataset, error) {
	c, file := d.cache, keyFile(key)
	if err := c.writePointer(ctx, own.ID, func() error { return c.store.Create(ctx, file, pointerTo(own.ID)) }); !errors.Is(err, fs.ErrExist) {
		return own, err
	}
	if winner, err := d.Lookup(ctx, key); winner != nil || err != nil {
		return winner, err
	}
	return own, c.writePointer(ctx, own.ID, func() error { return c.store.Save(ctx, file, pointerTo(own.ID)) })
}
