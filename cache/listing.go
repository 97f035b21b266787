package cache

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// exists returns an error only if it cannot tell.
func (c *Cache) exists(ctx context.Context, file string) (bool, error) {
	_, err := c.store.Stat(ctx, file)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// loadIfExists returns an error only if it cannot tell whether the file exists, or cannot read it.
func (c *Cache) loadIfExists(ctx context.Context, file string) (data []byte, found bool, _ error) {
	data, err := c.store.Load(ctx, file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	return data, err == nil, err
}

// listHashes returns the files of a folder that are named by a hash and the suffix, by that hash.
func (c *Cache) listHashes(ctx context.Context, folder, suffix string) (map[string]storage.Entry, error) {
	return c.listStems(ctx, folder, suffix, isHash)
}

func (c *Cache) listStems(ctx context.Context, folder, suffix string, valid func(stem string) bool) (map[string]storage.Entry, error) {
	entries, err := c.store.List(ctx, folder)
	found := make(map[string]storage.Entry)
	for _, e := range entries {
		if stem, ok := strings.CutSuffix(e.Name[len(folder):], suffix); ok && valid(stem) {
			found[stem] = e
		}
	}
	return found, err
}

// loadEach loads files in parallel, and calls take for one at a time. It skips those that have been deleted.
func (c *Cache) loadEach(ctx context.Context, entries map[string]storage.Entry, take func(stem string, data []byte)) error {
	stems := slices.Sorted(maps.Keys(entries))
	var mu sync.Mutex
	return parallel.Requests(ctx, len(stems), func(ctx context.Context, i int) error {
		data, found, err := c.loadIfExists(ctx, entries[stems[i]].Name)
		if !found {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		take(stems[i], data)
		return nil
	})
}
