package cache

import (
	"context"
	"maps"
	"slices"
	"sort"

	"github.com/flightsrv/flightsrv/cache/internal/page"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/sys/budget"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// PageCache keeps the record pages that were used last, for any number of datasets.
type PageCache struct {
	cache *Cache
	pages *budget.LRU[string, *page.Records]
}

// NewPageCache takes a limit in bytes.
func (c *Cache) NewPageCache(limit int64) *PageCache {
	return &PageCache{c, budget.NewLRU[string](limit, func(*page.Records) {})}
}

func (pc *PageCache) load(ctx context.Context, sha256 string) (page.Records, error) {
	if records, ok := pc.pages.Get(sha256); ok {
		return *records, nil
	}
	data, err := pc.cache.loadPage(ctx, sha256)
	if err == nil {
		pc.pages.Add(sha256, new(page.Records(data)), int64(cap(data)))
	}
	return data, err
}

// PartIndex finds the part of any block of a group. It is safe for concurrent use.
type PartIndex struct {
	cache *PageCache
	parts []Part   // if the manifest has them all
	pages []string // or else, the hashes of the record pages
	ends  []int    // the blocks up to the end of each of those parts or pages
}

// Index returns a group's PartIndex. Meanwhile it calls visit for each block, in order. It reads no record page.
func (pc *PageCache) Index(ctx context.Context, g *StoredGroup, visit func(rows, bytes int64)) (*PartIndex, error) {
	x, blocks := &PartIndex{cache: pc, parts: g.parts}, 0
	for _, p := range g.parts {
		for _, b := range p.Blocks {
			visit(b.Rows, b.Bytes)
		}
		blocks += len(p.Blocks)
		x.ends = append(x.ends, blocks)
	}
	err := pc.cache.walkIndex(ctx, g.index, func(indexPage string, e page.Entry) error {
		blocks += e.Blocks
		x.pages, x.ends = append(x.pages, e.SHA256), append(x.ends, blocks)
		if err := e.Sizes(visit); err != nil {
			return damagedPage(indexPage, err)
		}
		return nil
	})
	return x, err
}

// walkIndex calls visit for the entries of index pages in order, while it loads the next few pages.
func (c *Cache) walkIndex(ctx context.Context, index []string, visit func(indexPage string, e page.Entry) error) error {
	visited := make([]chan struct{}, len(index))
	for i := range visited {
		visited[i] = make(chan struct{})
	}
	return parallel.Requests(ctx, len(index), func(ctx context.Context, i int) error {
		entries, err := parsePage(ctx, c, index[i], page.Index.Entries)
		if err != nil {
			return err
		}
		if i > 0 {
			select {
			case <-visited[i-1]:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		for _, e := range entries {
			if err := visit(index[i], e); err != nil {
				return err
			}
		}
		close(visited[i])
		return nil
	})
}

// place returns the part or the page that has a block, and the block's index in it.
func (x *PartIndex) place(block int) (at, within int) {
	if at = sort.SearchInts(x.ends, block+1); at > 0 {
		block -= x.ends[at-1]
	}
	return at, block
}

// Find returns where each of some blocks is stored. It loads their pages together, and each once.
func (x *PartIndex) Find(ctx context.Context, blocks ...int) ([]part.BlockRef, error) {
	refs, byPage := make([]part.BlockRef, len(blocks)), make(map[int][]int)
	for i, block := range blocks {
		at, within := x.place(block)
		if refs[i].Index = within; x.pages == nil {
			refs[i].Part = &x.parts[at]
		} else {
			byPage[at] = append(byPage[at], i)
		}
	}
	if len(byPage) == 0 {
		return refs, nil
	}
	pages, each := slices.Collect(maps.Keys(byPage)), parallel.Each
	if x.cache.cache.IsRemote() {
		each = parallel.Requests
	}
	return refs, each(ctx, len(pages), func(ctx context.Context, p int) error {
		sha256 := x.pages[pages[p]]
		records, err := x.cache.load(ctx, sha256)
		if err != nil {
			return err
		}
		for _, i := range byPage[pages[p]] {
			if refs[i], err = records.Find(refs[i].Index); err != nil {
				return damagedPage(sha256, err)
			}
		}
		return nil
	})
}

// Footprint estimates the memory that the index and its group's records take, in bytes.
func (x *PartIndex) Footprint() int64 {
	const bytesPerPart, bytesPerBlock, bytesPerPage = 200, 64, 100
	bytes := bytesPerPage * len(x.pages)
	for _, p := range x.parts {
		bytes += bytesPerPart + bytesPerBlock*len(p.Blocks)
	}
	return int64(bytes)
}
