package cache

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"syscall"

	"github.com/flightsrv/flightsrv/cache/internal/page"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// A large manifest keeps the records of its parts in pages, which are named by their hashes. So a reader loads only
// those that it needs, and the versions of a dataset share most of theirs.

// Paging says which manifests have pages, and how large those are. A record is a part or a block.
type Paging struct {
	Above       int // the most records in a manifest without pages
	PageRecords int // in a record page, on average
	IndexPages  int // the record pages that an index page lists, on average
}

// defaultPaging decides datasets' ids. It pages a dataset from about 250 GB.
var defaultPaging = Paging{Above: 1 << 15, PageRecords: 1024, IndexPages: 32}

// SetPaging lets a test page small datasets. Call it before any other method.
func (c *Cache) SetPaging(p Paging) { c.paging = p }

func pageFile(sha256 string) string { return pagesDir + sha256 }

func damagedPage(sha256 string, cause error) error {
	return fault.Damaged.Errorf("%s, which is a page of a manifest, is damaged: %v; warm its source again, or run the map that made it", pageFile(sha256), cause)
}

// loadPage reads a page and checks it against its hash.
func (c *Cache) loadPage(ctx context.Context, sha256 string) ([]byte, error) {
	data, err := c.store.Load(ctx, pageFile(sha256))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, damagedPage(sha256, errMissing)
	case errors.Is(err, syscall.EIO):
		return nil, damagedPage(sha256, err)
	case err == nil && hash(data) != sha256:
		return nil, damagedPage(sha256, errors.New("it does not have the hash that names it"))
	}
	return data, err
}

// parsePage loads a page and decodes it.
func parsePage[P ~[]byte, T any](ctx context.Context, c *Cache, sha256 string, decode func(P) (T, error)) (decoded T, _ error) {
	data, err := c.loadPage(ctx, sha256)
	if err != nil {
		return decoded, err
	}
	if decoded, err = decode(data); err != nil {
		return decoded, damagedPage(sha256, err)
	}
	return decoded, nil
}

// readIndexPage returns the hashes of the record pages that an index page lists, and their parts.
func (c *Cache) readIndexPage(ctx context.Context, sha256 string) (pages []string, _ []Part, _ error) {
	entries, err := parsePage(ctx, c, sha256, page.Index.Entries)
	if err != nil {
		return nil, nil, err
	}
	pages, parts := make([]string, len(entries)), make([][]Part, len(entries))
	err = parallel.Requests(ctx, len(entries), func(ctx context.Context, i int) (err error) {
		pages[i] = entries[i].SHA256
		parts[i], err = parsePage(ctx, c, pages[i], page.Records.Parts)
		return err
	})
	return pages, slices.Concat(parts...), err
}

// walkParts calls visit with a group's parts, in row order and about a thousand at a time.
func (c *Cache) walkParts(ctx context.Context, g *StoredGroup, visit func([]Part) error) error {
	if g.index == nil {
		return visit(g.parts)
	}
	for _, sha256 := range g.index {
		_, parts, err := c.readIndexPage(ctx, sha256)
		if err == nil {
			err = visit(parts)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// fileRecords returns the parts of all groups, without their blocks.
func (c *Cache) fileRecords(ctx context.Context, d *Dataset) (all []Part, _ error) {
	for i := range d.Groups {
		err := c.walkParts(ctx, &d.Groups[i], func(parts []Part) error {
			all = append(all, withoutBlocks(parts)...)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func withoutBlocks(parts []Part) []Part {
	parts = slices.Clone(parts)
	for i := range parts {
		parts[i].Blocks = nil
	}
	return parts
}

// listed returns the hashes that are in the manifest's own file.
func (d *Dataset) listed() (parts, indexPages []string) {
	for _, g := range d.Groups {
		parts, indexPages = append(parts, hashesOf(g.parts)...), append(indexPages, g.index...)
	}
	return parts, indexPages
}

// filesIn returns the hashes of the record pages and the parts that are under an index page.
func (c *Cache) filesIn(ctx context.Context, indexPage string) ([]string, error) {
	pages, parts, err := c.readIndexPage(ctx, indexPage)
	return append(pages, hashesOf(parts)...), err
}

// pageWriter stores the pages of a manifest. It holds those of one index page at a time.
type pageWriter struct {
	draft   *Draft
	pending map[string][]byte // by hash
	stored  []Part            // all so far, with only their hashes, which is how a draft claims files
}

// writeGroup returns a group's entry in a paged manifest.
func (w *pageWriter) writeGroup(ctx context.Context, g Group) (groupEntry, error) {
	paging, entry := w.draft.cache.paging, groupEntry{Fields: g.Fields, Mapped: g.Mapped}
	recordCuts, indexCuts := page.Cutter{Mean: paging.PageRecords}, page.Cutter{Mean: paging.IndexPages}
	var records page.Records
	var index page.Index
	var inPage []Part
	for i, p := range g.Parts {
		p, err := p.Whole()
		if err != nil {
			return entry, err
		}
		entry.Totals.add(p)
		records, inPage = records.Append(p), append(inPage, p)
		isLast := i == len(g.Parts)-1
		if !recordCuts.Ends(p.SHA256, recordsOf(p)) && !isLast {
			continue
		}
		sha256 := w.add(records)
		index, records, inPage = index.Append(sha256, inPage), nil, inPage[:0]
		if !indexCuts.Ends(sha256, 1) && !isLast {
			continue
		}
		entry.Index, index = append(entry.Index, w.add(index)), nil
		if err := w.flush(ctx); err != nil {
			return entry, err
		}
	}
	return entry, nil
}

func recordsOf(p Part) int { return 1 + len(p.Blocks) }

func (w *pageWriter) add(data []byte) (sha256 string) {
	sha256 = hash(data)
	w.pending[sha256] = data
	return sha256
}

// flush claims the pending pages, and saves those that are missing or damaged.
func (w *pageWriter) flush(ctx context.Context) error {
	defer clear(w.pending)
	d, hashes := w.draft, slices.Sorted(maps.Keys(w.pending))
	for _, sha256 := range hashes {
		w.stored = append(w.stored, Part{SHA256: sha256})
	}
	if err := d.claim(ctx, w.stored[len(w.stored)-len(hashes):]); err != nil {
		return err
	}
	return parallel.Requests(ctx, len(hashes), func(ctx context.Context, i int) error {
		file, data := pageFile(hashes[i]), w.pending[hashes[i]]
		if found, _ := d.cache.store.Load(ctx, file); bytes.Equal(found, data) {
			return nil
		}
		d.mu.Lock()
		d.added[hashes[i]] = true
		d.mu.Unlock()
		return d.cache.store.Save(ctx, file, data)
	})
}

// encodeManifest returns a manifest's file. If that has pages, it stores them, and returns them too.
func (d *Draft) encodeManifest(ctx context.Context, m Manifest) (_ storedManifest, pages []Part, _ error) {
	if small, ok, err := m.ifAtMost(d.cache.paging.Above); err != nil {
		return storedManifest{}, nil, err
	} else if ok {
		return small.unpaged(), nil, nil
	}
	stored, w := m.root(pagedFormat), pageWriter{draft: d, pending: make(map[string][]byte)}
	for _, g := range m.Groups {
		entry, err := w.writeGroup(ctx, g)
		if err != nil {
			return stored, nil, err
		}
		stored.Groups = append(stored.Groups, entry)
	}
	return stored, w.stored, d.cache.store.Sync(ctx, pagesDir) // a writer that died may have saved some without syncing
}
