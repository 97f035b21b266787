package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

const (
	refsDir      = "refs/"
	refIndexFile = refsDir + "index"

	// A publisher updates the saved index once it lacks this many datasets, and reads at most maxCatchUp files of a folder for that.
	indexEvery, maxCatchUp = 8, 256

	manifestBytesAtOnce = 64 << 20
	pagesAtOnce         = 2 // each index page has its own requests for its record pages
)

// unindexedFile is an empty file that counts a dataset which the saved index lacks.
func unindexedFile(id ID) string { return refsDir + string(id) }

// refIndex remembers what manifests, names and keys refer to, so that a deletion need not read them all.
// In a bucket it is saved. It is never taken for complete or current: each use lists the folders, and reads
// every file that the index lacks, or has in another version. So writers need not know of it.
type refIndex struct {
	*Cache
	manifests   map[ID][]*refList   // a manifest's own list, and those of its pages
	pages       map[string]*refList // by their hashes
	pagesMu     sync.Mutex
	names, keys map[string]knownPointer

	limit   int // the most files that it reads in a folder; below their number, it cannot decide a deletion
	reads   int
	isSaved bool
}

// refList is the content that a manifest or a page lists. Versions of a dataset share those of their pages.
type refList struct {
	page string // empty for a manifest's own
	refs refSet
}

// knownPointer is a name or a key.
type knownPointer struct {
	Version string `json:"version"` // of its file; empty if it has to be read each time
	ID      ID     `json:"id"`      // empty if it is damaged
	Name    string `json:"name,omitzero"`
}

// storedRefIndex is the saved form of a refIndex.
type storedRefIndex struct {
	Lists     []storedRefList         `json:"lists"`
	Manifests map[ID][]int            `json:"manifests"` // indexes in Lists
	Names     map[string]knownPointer `json:"names"`
	Keys      map[string]knownPointer `json:"keys"`
}

type storedRefList struct {
	Page string `json:"page,omitzero"`
	Refs []byte `json:"refs"`
}

// loadRefIndex returns an empty index if none is saved, or it cannot be read.
func (c *Cache) loadRefIndex(ctx context.Context) *refIndex {
	x := &refIndex{Cache: c, limit: math.MaxInt, manifests: make(map[ID][]*refList), pages: make(map[string]*refList),
		names: make(map[string]knownPointer), keys: make(map[string]knownPointer)}
	if !c.IsRemote() {
		return x
	}
	var data []byte
	var stored storedRefIndex
	if data, x.isSaved, _ = c.loadIfExists(ctx, refIndexFile); !decodeChecked(refIndexFile, data, &stored) {
		return x
	}
	lists := make([]*refList, len(stored.Lists))
	for i, l := range stored.Lists {
		if lists[i] = (&refList{l.Page, lease.DecodeSet(l.Refs)}); l.Page != "" {
			x.pages[l.Page] = lists[i]
		}
	}
	for id, indexes := range stored.Manifests {
		if !slices.ContainsFunc(indexes, func(i int) bool { return i < 0 || i >= len(lists) }) {
			for _, i := range indexes {
				x.manifests[id] = append(x.manifests[id], lists[i])
			}
		}
	}
	maps.Copy(x.names, stored.Names)
	maps.Copy(x.keys, stored.Keys)
	return x
}

// save leaves out the datasets that are gone. An error only costs later deletions some requests.
func (x *refIndex) save(ctx context.Context, gone map[ID]bool) {
	if !x.IsRemote() || (!x.isSaved && x.reads < indexEvery) || (x.reads == 0 && len(gone) == 0) {
		return
	}
	stored, places := storedRefIndex{Manifests: make(map[ID][]int), Names: x.names, Keys: x.keys}, make(map[*refList]int)
	maps.DeleteFunc(x.manifests, func(id ID, _ []*refList) bool { return gone[id] })
	for id, lists := range x.manifests {
		for _, l := range lists {
			if _, added := places[l]; !added {
				places[l], stored.Lists = len(stored.Lists), append(stored.Lists, storedRefList{l.page, l.refs.Encode()})
			}
			stored.Manifests[id] = append(stored.Manifests[id], places[l])
		}
	}
	for _, pointers := range []map[string]knownPointer{x.names, x.keys} {
		maps.DeleteFunc(pointers, func(_ string, p knownPointer) bool { return p.Version == "" || gone[p.ID] })
	}
	if len(stored.Manifests) == 0 {
		_ = x.store.Remove(ctx, refIndexFile)
	} else {
		_ = x.store.Save(ctx, refIndexFile, encodeChecked(refIndexFile, stored))
	}
}

// indexPublished counts a new dataset, and updates the saved index if enough have gathered. Errors are ignored, as in save.
func (c *Cache) indexPublished(ctx context.Context, id ID) {
	if !c.IsRemote() || c.store.Touch(ctx, unindexedFile(id)) != nil {
		return
	}
	unindexed, err := c.listHashes(ctx, refsDir, "")
	if err != nil || len(unindexed) < indexEvery {
		return
	}
	var files []string
	for _, e := range unindexed {
		files = append(files, e.Name)
	}
	if c.store.RemoveNoSync(ctx, files...) != nil { // first, so that other publishers do not start the same work
		return
	}
	x := c.loadRefIndex(ctx)
	x.limit = maxCatchUp
	if _, _, err := x.updateManifests(ctx); err == nil && x.updateNames(ctx) == nil && x.updateKeys(ctx) == nil {
		x.save(ctx, nil)
	}
}

// updateManifests lists the manifests, and reads those that are new. Each one that it returns is then either
// in x.manifests or in unreadable.
func (x *refIndex) updateManifests(ctx context.Context) (listed map[string]storage.Entry, unreadable map[ID]error, err error) {
	if listed, err = x.listHashes(ctx, manifestsDir, ".json"); err != nil {
		return nil, nil, err
	}
	maps.DeleteFunc(x.manifests, func(id ID, _ []*refList) bool { return listed[string(id)].Name == "" })
	unread := slices.DeleteFunc(idsOf(listed), func(id ID) bool { return x.manifests[id] != nil })
	unread = unread[:min(len(unread), x.limit)]
	x.reads += len(unread)

	lists, problems := make([][]*refList, len(unread)), make([]error, len(unread))
	memory := semaphore.NewWeighted(manifestBytesAtOnce)
	err = parallel.Requests(ctx, len(unread), func(ctx context.Context, i int) error {
		size := min(listed[string(unread[i])].Size, manifestBytesAtOnce)
		if err := memory.Acquire(ctx, size); err != nil {
			return err
		}
		defer memory.Release(size)
		lists[i], problems[i] = x.listsOf(ctx, unread[i])
		if isUnreadable(problems[i]) || errors.Is(problems[i], fault.NotFound) {
			return nil
		}
		return problems[i]
	})
	if err != nil {
		return nil, nil, err
	}
	unreadable = make(map[ID]error)
	for i, id := range unread {
		switch {
		case problems[i] == nil:
			x.manifests[id] = lists[i]
		case isUnreadable(problems[i]):
			unreadable[id] = problems[i]
		default: // it was deleted meanwhile
			delete(listed, string(id))
		}
	}
	return listed, unreadable, nil
}

func isUnreadable(err error) bool {
	return errors.Is(err, fault.Damaged) || errors.Is(err, fault.TooNew)
}

// listsOf reads a manifest, and those of its pages that are new.
func (x *refIndex) listsOf(ctx context.Context, id ID) ([]*refList, error) {
	d, err := x.Load(ctx, id)
	if err != nil {
		return nil, err
	}
	content, pages := d.listed()
	lists := make([]*refList, len(pages), len(pages)+1)
	x.pagesMu.Lock() // one manifest at a time, since the next one probably has the same pages
	defer x.pagesMu.Unlock()
	err = parallel.Limit(ctx, pagesAtOnce, len(pages), func(ctx context.Context, i int) (err error) {
		if lists[i] = x.pages[pages[i]]; lists[i] == nil {
			var content []string
			content, err = x.filesIn(ctx, pages[i])
			lists[i] = &refList{pages[i], lease.SetOf(append(content, pages[i])...)}
		}
		return err
	})
	if err != nil {
		return nil, cmp.Or(x.CheckCached(ctx, id), err) // its pages may have been deleted after it
	}
	for _, l := range lists {
		x.pages[l.page] = l
	}
	return append(lists, &refList{refs: lease.SetOf(content...)}), nil
}

func (x *refIndex) updateNames(ctx context.Context) error {
	return x.updatePointers(ctx, namesDir, x.names, func(stem string, data []byte) (p knownPointer) {
		if n, err := parseName(stem, data); err == nil {
			p.ID, p.Name = n.ID, n.Name
		}
		return p
	})
}

func (x *refIndex) updateKeys(ctx context.Context) error {
	return x.updatePointers(ctx, keysDir, x.keys, func(_ string, data []byte) knownPointer { return knownPointer{ID: parsePointer(data)} })
}

// updatePointers makes known match a folder.
func (x *refIndex) updatePointers(ctx context.Context, folder string, known map[string]knownPointer, parse func(stem string, data []byte) knownPointer) error {
	listed, err := x.listHashes(ctx, folder, "")
	if err != nil {
		return err
	}
	maps.DeleteFunc(known, func(stem string, p knownPointer) bool { return p.Version == "" || p.Version != versionOf(listed[stem]) })
	unread := slices.DeleteFunc(slices.Collect(maps.Keys(listed)), func(stem string) bool { return known[stem].Version != "" })
	unread = unread[:min(len(unread), x.limit)]
	x.reads += len(unread)
	var mu sync.Mutex
	return parallel.Requests(ctx, len(unread), func(ctx context.Context, i int) error {
		data, version, found, err := x.loadVersion(ctx, listed[unread[i]])
		if found {
			p := parse(unread[i], data)
			if p.ID != "" { // else the damage may have come about on the way
				p.Version = version
			}
			mu.Lock()
			defer mu.Unlock()
			known[unread[i]] = p
		}
		return err
	})
}

// versionOf is empty if the store has no versions.
func versionOf(e storage.Entry) string {
	if e.Version == "" {
		return ""
	}
	return fmt.Sprint(e.Version, " ", e.Modified.UnixNano())
}

// loadVersion loads a file that was listed. It returns a version only if the bytes are surely of that version.
func (c *Cache) loadVersion(ctx context.Context, e storage.Entry) (data []byte, version string, found bool, err error) {
	if e.Version != "" {
		var r io.ReadCloser
		if r, err = c.store.Open(ctx, e, 0, e.Size); err == nil {
			data, err = io.ReadAll(r)
			_ = r.Close()
		}
		if err == nil {
			return data, versionOf(e), true, nil
		} else if errors.Is(err, fault.Outage) {
			return nil, "", false, err
		}
	}
	data, found, err = c.loadIfExists(ctx, e.Name)
	return data, "", found, err
}
