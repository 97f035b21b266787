package cache

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage"
)

// inventory is a collector's snapshot of the cache. It leaves out files that flightsrv does not name.
type inventory struct {
	now time.Time

	// From the leases and claims.
	held        map[string]bool // the subjects of live leases, and the parts that live drafts claim
	deadStreams []lease.Holder  // the leases of servers that died during a stream
	abandoned   []string        // the parts that dead drafts claimed
	leftovers   []storage.Entry // the other files of dead processes

	datasets    map[ID]*datasetState
	pointers    map[ID][]storage.Entry // keys, origins and times of use, also of deleted datasets
	removed     map[string]storage.Entry
	parts       map[string]storage.Entry
	damaged     map[string]storage.Entry // the reports of damaged parts
	units       map[string]unitState
	jobs        map[string]storage.Entry
	damagedName error
}

// datasetState is a dataset in an inventory.
type datasetState struct {
	id                     ID
	parts                  []string
	unreadable             error // why its parts are not known
	names                  []string
	removed, pinned, inUse bool
	used, served           time.Time
}

type unitState struct {
	storage.Entry
	parts []string // none if it is damaged
}

// takeInventory is complete, or else fails. It reuses the manifests and units that earlier, if not nil,
// has parsed. Users wait while a collector holds its lease, so a collector takes earlier beforehand.
//
// The order of listing matters. A process takes its lease before it writes claims and staged files, and
// releases it after it has published. So those files are listed before the leases, and all others after.
func (c *Cache) takeInventory(ctx context.Context, clock func(context.Context) (time.Time, error), earlier *inventory) (*inventory, error) {
	s := &inventory{held: make(map[string]bool), datasets: make(map[ID]*datasetState), pointers: make(map[ID][]storage.Entry), units: make(map[string]unitState)}
	if earlier == nil {
		earlier = &inventory{}
	}
	hasFormat, err := c.checkFormat(ctx)
	if err != nil {
		return nil, err
	}
	if s.now, err = clock(ctx); err != nil {
		return nil, err
	}
	if err := c.listUsers(ctx, s); err != nil {
		return nil, err
	}
	if err := c.listDatasets(ctx, s, earlier); err != nil {
		return nil, err
	}
	if !hasFormat && len(s.datasets) == 0 { // it may be another program's folder
		s.leftovers = slices.DeleteFunc(s.leftovers, func(e storage.Entry) bool {
			return !strings.HasSuffix(e.Name, stagedSuffix) && c.store.ProcessState(e.Name) != storage.Dead
		})
		s.deadStreams, s.abandoned = nil, nil
		return s, nil
	}
	if err := c.listPointers(ctx, s); err != nil {
		return nil, err
	}
	return s, c.listParts(ctx, s, earlier)
}

func (c *Cache) listDatasets(ctx context.Context, s, earlier *inventory) error {
	manifests, err := c.listHashes(ctx, manifestsDir, ".json")
	if err != nil {
		return err
	}
	unread := maps.Clone(manifests)
	for stem, e := range manifests {
		if known := earlier.datasets[ID(stem)]; known != nil && known.unreadable == nil {
			s.datasets[known.id] = &datasetState{id: known.id, parts: known.parts, used: e.Modified}
			delete(unread, stem)
		}
	}
	return c.loadEach(ctx, unread, func(stem string, data []byte) {
		d := &datasetState{id: ID(stem), used: manifests[stem].Modified}
		if manifest, err := parseManifest(d.id, data); err != nil {
			d.unreadable = err
		} else {
			d.parts = hashesOf(manifest.Parts)
		}
		s.datasets[d.id] = d
	})
}

func hashesOf(parts []Part) (hashes []string) {
	for _, p := range parts {
		hashes = append(hashes, p.SHA256)
	}
	return slices.Compact(slices.Sorted(slices.Values(hashes)))
}

func (c *Cache) listPointers(ctx context.Context, s *inventory) error {
	names, err := c.readNames(ctx, func(_ string, err error) {
		s.damagedName = fault.Damaged.Errorf("no dataset is deleted while a name, which may be one of its own, cannot be read: %w", err)
	})
	list := func(folder, suffix string) (found map[string]storage.Entry) {
		if err == nil {
			found, err = c.listHashes(ctx, folder, suffix)
		}
		return found
	}
	pins, keys, origins := list(pinsDir, ""), list(keysDir, ""), list(originsDir, ".json")
	used, served := list(usesDir, ""), list(usesDir, servedSuffix)
	s.removed = list(removedDir, "")
	if err != nil {
		return err
	}
	for _, byID := range []map[string]storage.Entry{origins, used, served} {
		for id, e := range byID {
			s.pointers[ID(id)] = append(s.pointers[ID(id)], e)
		}
	}

	for id, d := range s.datasets {
		stem := string(id)
		_, d.removed = s.removed[stem]
		_, d.pinned = pins[stem]
		d.names, d.pinned = names.of(id), d.pinned || names.isPinned(id)
		d.inUse = s.held[stem] || slices.ContainsFunc(d.names, func(name string) bool { return s.held[nameHash(name)] })
		d.served = served[stem].Modified
		for _, u := range s.deadStreams {
			if u.Subject == stem+servedSuffix {
				d.served = latest(d.served, u.Modified)
			}
		}
		d.used = latest(d.used, used[stem].Modified, d.served)
	}
	return c.loadEach(ctx, keys, func(key string, data []byte) {
		id := parsePointer(data)
		s.pointers[id] = append(s.pointers[id], keys[key])
	})
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

func (c *Cache) listParts(ctx context.Context, s, earlier *inventory) (err error) {
	if s.parts, err = c.listHashes(ctx, partsDir, partSuffix); err != nil {
		return err
	}
	if s.damaged, err = c.listHashes(ctx, damagedDir, ""); err != nil {
		return err
	}
	if s.jobs, err = c.listJobs(ctx); err != nil {
		return err
	}
	units, err := c.listHashes(ctx, unitsDir, "")
	if err != nil {
		return err
	}
	for key, e := range units {
		if known, ok := earlier.units[key]; ok && known.Modified.Equal(e.Modified) {
			s.units[key] = known
			delete(units, key)
		}
	}
	return c.loadEach(ctx, units, func(key string, data []byte) {
		unit := unitState{Entry: units[key]}
		if u := parseUnit(Key(key), data); u != nil {
			unit.parts = hashesOf(u.Parts)
		}
		s.units[key] = unit
	})
}
