package cache

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"sync"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
	"github.com/flightsrv/flightsrv/internal/ui/progress"
	"github.com/flightsrv/flightsrv/protocol"
)

// verifier gathers the findings of one Verify.
type verifier struct {
	*Cache
	names  namesByID
	parts  map[string]Part
	usedBy map[string][]ID

	mu     sync.Mutex
	result protocol.Verification
}

// Verify reads every byte of a dataset, or of the whole cache if reference is empty. It records the
// damage that it finds, so that the next conversion repairs it. It fails if nothing was ever
// published at the location. report may be nil.
//
// It takes no lease, and does not count as a use. A file that is deleted meanwhile is not damage.
func (c *Cache) Verify(ctx context.Context, reference string, report func(protocol.Progress)) (protocol.Verification, error) {
	v := &verifier{Cache: c, parts: make(map[string]Part), usedBy: make(map[string][]ID)}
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
	for _, p := range d.Parts {
		if !slices.Contains(v.usedBy[p.SHA256], id) {
			v.parts[p.SHA256], v.usedBy[p.SHA256] = p, append(v.usedBy[p.SHA256], id)
		}
	}
	return nil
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
		present := slices.DeleteFunc(v.usedBy[p.SHA256], func(id ID) bool { return errors.Is(v.CheckCached(ctx, id), fault.NotFound) })
		if len(present) > 0 {
			v.ReportDamage(ctx, err)
			v.addDamage(partFile(p.SHA256), err.Error(), present...)
		}
		return nil
	})
}
