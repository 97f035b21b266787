package cache

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"sync"

	"github.com/flightsrv/flightsrv/cache/internal/page"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
	"github.com/flightsrv/flightsrv/internal/ui/progress"
	"github.com/flightsrv/flightsrv/protocol"
)

// verifier gathers the findings of one Verify.
type verifier struct {
	*Cache
	names namesByID
	parts map[string]Part
	lists map[ID][][]string // the hashes of each dataset's parts and pages, in sorted lists that its versions share

	underIndex   map[string][]string // such a list for each index page
	damagedPages map[string]error

	mu     sync.Mutex
	result protocol.Verification
}

// Verify reads every byte of a dataset, or of the whole cache if reference is empty. It records the
// damage that it finds, so that the next conversion repairs it. It fails if nothing was ever
// published at the location. report may be nil.
//
// It takes no lease, and does not count as a use. A file that is deleted meanwhile is not damage.
func (c *Cache) Verify(ctx context.Context, reference string, report func(protocol.Progress)) (protocol.Verification, error) {
	v := &verifier{Cache: c, parts: make(map[string]Part), lists: make(map[ID][][]string), underIndex: make(map[string][]string), damagedPages: make(map[string]error)}
	v.result.Damage = []protocol.Damage{}
	hasFormat, err := c.checkFormat(ctx)
	if err != nil {
		return protocol.Verification{}, err
	}
	v.names, err = c.readNames(ctx, func(file string, err error) {
		if reference == "" {
			v.addDamage(file, err.Error())
		}
	})
	if err != nil {
		return protocol.Verification{}, err
	}
	if reference == "" {
		err = v.checkAll(ctx)
	} else {
		err = v.checkDataset(ctx, reference)
	}
	if err == nil && !hasFormat && v.result.Datasets == 0 {
		err = c.errNoCache()
	} else if err == nil {
		err = v.readParts(ctx, report)
	}
	for sha256, damage := range v.damagedPages {
		if present := v.usersOf(ctx, sha256); len(present) > 0 {
			v.addDamage(pageFile(sha256), damage.Error(), present...)
		}
	}
	slices.SortFunc(v.result.Damage, func(a, b protocol.Damage) int { return cmp.Compare(a.File, b.File) })
	return v.result, err
}

func (v *verifier) addDamage(file, problem string, ids ...ID) {
	v.mu.Lock()
	defer v.mu.Unlock()
	damage := protocol.Damage{File: file, Problem: problem}
	for _, id := range ids {
		damage.Datasets, damage.Names = append(damage.Datasets, string(id)), append(damage.Names, v.names.of(id)...)
	}
	v.result.Damage = append(v.result.Damage, damage)
}

func (v *verifier) checkDataset(ctx context.Context, reference string) error {
	id, err := v.Resolve(ctx, reference)
	if err != nil {
		return err
	}
	return v.readManifest(ctx, id)
}

func (v *verifier) checkAll(ctx context.Context) error {
	ids, err := v.ids(ctx)
	if err != nil {
		return err
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(ids, maps.Keys(v.names))))) {
		if err := v.readManifest(ctx, id); err != nil && !errors.Is(err, fault.NotFound) {
			return err
		}
	}
	for folder, isValid := range map[string]func(stem string, data []byte) bool{
		keysDir:  func(_ string, data []byte) bool { return parsePointer(data) != "" },
		unitsDir: func(key string, data []byte) bool { return parseUnit(Key(key), data) != nil },
	} {
		entries, err := v.listHashes(ctx, folder, "")
		if err != nil {
			return err
		}
		err = v.loadEach(ctx, entries, func(stem string, data []byte) {
			if !isValid(stem, data) {
				v.addDamage(folder+stem, folder+stem+" is damaged, which costs a conversion but no row; garbage collection deletes it")
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (v *verifier) readManifest(ctx context.Context, id ID) error {
	d, err := v.Load(ctx, id)
	if errors.Is(err, fault.NotFound) && v.isStillNamed(ctx, id) {
		err = fault.Damaged.Errorf("%s is missing; warm its source again, or remove its name", manifestFile(id))
	}
	if errors.Is(err, fault.Damaged) {
		v.result.Datasets++
		v.addDamage(manifestFile(id), err.Error(), id)
		return nil
	} else if err != nil {
		return err
	}
	v.result.Datasets++
	for _, g := range d.Groups {
		v.lists[id] = append(v.lists[id], hashesOf(g.parts))
		v.addParts(g.parts)
		for _, sha256 := range g.index {
			files, err := v.readIndex(ctx, sha256)
			if err != nil {
				return err
			}
			v.lists[id] = append(v.lists[id], files)
		}
	}
	return nil
}

func (v *verifier) addParts(parts []Part) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, p := range withoutBlocks(parts) {
		v.parts[p.SHA256] = p
	}
}

// readIndex checks an index page and its record pages, unless another dataset has had them checked. It returns the
// sorted hashes of them all, and of their parts.
func (v *verifier) readIndex(ctx context.Context, sha256 string) ([]string, error) {
	if files, ok := v.underIndex[sha256]; ok {
		return files, nil
	}
	entries, err := parsePage(ctx, v.Cache, sha256, page.Index.Entries)
	if err = v.noteDamagedPage(sha256, err); err != nil {
		return nil, err
	}
	found := make([][]string, len(entries))
	err = parallel.Requests(ctx, len(entries), func(ctx context.Context, i int) error {
		parts, err := parsePage(ctx, v.Cache, entries[i].SHA256, page.Records.Parts)
		v.addParts(parts)
		found[i] = append(hashesOf(parts), entries[i].SHA256)
		return v.noteDamagedPage(entries[i].SHA256, err)
	})
	files := append(slices.Concat(found...), sha256)
	slices.Sort(files)
	v.underIndex[sha256] = files
	return files, err
}

// noteDamagedPage returns err unless it is damage.
func (v *verifier) noteDamagedPage(sha256 string, err error) error {
	if !errors.Is(err, fault.Damaged) {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.damagedPages[sha256] = err
	return nil
}

// usersOf returns the datasets that list a part or a page, and are still in the cache.
func (v *verifier) usersOf(ctx context.Context, sha256 string) (ids []ID) {
	has := func(list []string) bool {
		_, found := slices.BinarySearch(list, sha256)
		return found
	}
	for id, lists := range v.lists {
		if slices.ContainsFunc(lists, has) && !errors.Is(v.CheckCached(ctx, id), fault.NotFound) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

func (v *verifier) isStillNamed(ctx context.Context, id ID) bool {
	return slices.ContainsFunc(v.names.of(id), func(name string) bool {
		n, _ := v.readNameAndPin(ctx, name)
		return n != nil && n.ID == id && errors.Is(v.CheckCached(ctx, id), fault.NotFound)
	})
}

func (v *verifier) readParts(ctx context.Context, report func(protocol.Progress)) error {
	parts := slices.Collect(maps.Values(v.parts))
	for _, p := range parts {
		v.result.Parts, v.result.Bytes = v.result.Parts+1, v.result.Bytes+p.Size
	}
	reported, err := v.listHashes(ctx, damagedDir, "")
	if err != nil {
		return err
	}
	read := progress.Start(report, protocol.Verifying, v.result.Bytes)
	return parallel.Limit(ctx, max(runtime.GOMAXPROCS(0), 4), len(parts), func(ctx context.Context, i int) error {
		p := parts[i]
		err := v.hashPart(ctx, p, read.AddBytes)
		if mark, ok := reported[p.SHA256]; ok && err == nil {
			_ = v.store.Remove(ctx, mark.Name) // a stale report only costs one more read
		}
		if !errors.Is(err, fault.Damaged) {
			return err
		}
		if present := v.usersOf(ctx, p.SHA256); len(present) > 0 {
			v.ReportDamage(ctx, err)
			v.addDamage(partFile(p.SHA256), err.Error(), present...)
		}
		return nil
	})
}
