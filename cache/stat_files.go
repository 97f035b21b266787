package cache

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

const (
	filesPerPage = 1000 // of a bucket's listing
	pageCost     = 8    // a page takes about as long, and costs about as much, as so many requests for one file
)

// statFiles describes those of the named files that exist. They lie in a folder whose files are named by hashes.
// It lists a bucket's folder, unless that holds so many other files that a request for each is cheaper.
func (c *Cache) statFiles(ctx context.Context, folder string, names []string) (found map[string]storage.Entry, wasListed bool, _ error) {
	found = make(map[string]storage.Entry, len(names))
	var mu sync.Mutex
	add := func(e storage.Entry) {
		mu.Lock()
		defer mu.Unlock()
		found[e.Name] = e
	}
	prefixes, err := c.listingPrefixes(ctx, folder, len(names))
	if err != nil {
		return nil, false, err
	} else if prefixes == nil {
		return found, false, parallel.Requests(ctx, len(names), func(ctx context.Context, i int) error {
			e, err := c.store.Stat(ctx, names[i])
			if err == nil {
				add(e)
			} else if !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return nil
		})
	}
	isWanted := make(map[string]bool, len(names))
	for _, name := range names {
		isWanted[name] = true
	}
	return found, true, parallel.Requests(ctx, len(prefixes), func(ctx context.Context, i int) error {
		entries, err := c.store.(storage.Remote).ListPrefix(ctx, prefixes[i])
		for _, e := range entries {
			if isWanted[e.Name] {
				add(e)
			}
		}
		return err
	})
}

// listingPrefixes returns prefixes that cover a folder and can be listed side by side, or nil if listing does not pay.
func (c *Cache) listingPrefixes(ctx context.Context, folder string, wanted int) (prefixes []string, _ error) {
	bucket, isBucket := c.store.(storage.Remote)
	if !isBucket || wanted < pageCost {
		return nil, nil
	}
	sample, err := bucket.ListPrefix(ctx, folder+"00") // hashes are spread evenly
	pages := 1 + 256*len(sample)/filesPerPage
	if err != nil || pages*pageCost > wanted {
		return nil, err
	} else if pages < parallel.RequestsAtOnce {
		return []string{folder}, nil
	}
	count, format := 16, "%s%x"
	if pages > 256 { // this also limits the memory of each listing
		count, format = 256, "%s%02x"
	}
	for i := range count {
		prefixes = append(prefixes, fmt.Sprintf(format, folder, i))
	}
	return prefixes, nil
}
