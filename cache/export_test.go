package cache

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"

	"github.com/flightsrv/flightsrv/internal/index"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/storage/local"
	"github.com/flightsrv/flightsrv/internal/storage/storagetest"
)

// OpenOn returns a cache on any store, which it treats as a bucket.
func OpenOn(s storage.Store, diskDir string) *Cache {
	log := slog.New(slog.DiscardHandler)
	return &Cache{options: Options{DiskDir: diskDir}, store: s, paging: defaultPaging, log: log, index: index.New(filepath.Join(diskDir, "index"), log)}
}

// Hook has all further calls to the store go through hook.
func (c *Cache) Hook(hook func(op, name string, call func() error) error) {
	c.store = storagetest.Hooked{Store: c.store, Hook: hook}
}

func (c *Cache) Store() storage.Store { return c.store }
func (c *Cache) Local() *local.Store  { return c.local }

func (c *Cache) ReadName(ctx context.Context, name string) (*namePointer, error) {
	return c.readNameAndPin(ctx, name)
}

// PartsOf returns the parts of all of a dataset's groups, without their blocks.
func (c *Cache) PartsOf(d *Dataset) ([]Part, error) { return c.fileRecords(context.Background(), d) }

// SaveRefIndex saves the index of references, however few datasets the cache has.
func (c *Cache) SaveRefIndex(ctx context.Context) error {
	x := c.loadRefIndex(ctx)
	_, _, err := x.updateManifests(ctx)
	if err = errors.Join(err, x.updateNames(ctx), x.updateKeys(ctx)); err == nil {
		x.isSaved = true
		x.save(ctx, nil)
	}
	return err
}
