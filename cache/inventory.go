package cache

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/storage/local"
)

// inventory is a collector's snapshot of the cache. It leaves out files that flightsrv does not name.
type inventory struct {
	now time.Time

	// From the leases and claims.
	held        map[string]bool // the subjects of live leases, and the parts that live drafts and running maps need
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
	owner Key
	keeps []string
}

// clock returns the time by which the ages of files are measured.
type clock = func(context.Context) (time.Time, error)

func ownClock(context.Context) (time.Time, error) { return time.Now(), nil }

// takeInventory is complete, or else fails. It reuses the manifests and units of an earlier inventory,
// if given. A collector takes that one before its lease, because users wait while it holds the lease.
//
// The order of listing matters. A process takes its lease before it writes claims and staged files, and
// releases it after it has published. So those files are listed before the leases, and all others after.
func (c *Cache) takeInventory(ctx context.Context, now clock, earlier *inventory) (*inventory, error) {
	inv := &inventory{held: make(map[string]bool), datasets: make(map[ID]*datasetState), pointers: make(map[ID][]storage.Entry), units: make(map[string]unitState)}
	if earlier == nil {
		earlier = &inventory{}
	}
	hasFormat, err := c.checkFormat(ctx)
	if err != nil {
		return nil, err
	}
	if inv.now, err = now(ctx); err != nil {
		return nil, err
	}
	if err := c.listUsers(ctx, inv); err != nil {
		return nil, err
	}
	if err := c.listDatasets(ctx, inv, earlier); err != nil {
		return nil, err
	}
	if !hasFormat && len(inv.datasets) == 0 { // it may be another program's folder
		inv.leftovers = slices.DeleteFunc(inv.leftovers, func(e storage.Entry) bool {
			return !strings.HasSuffix(e.Name, stagedSuffix) && c.store.ProcessState(e.Name) != storage.Dead
		})
		inv.deadStreams, inv.abandoned = nil, nil
		return inv, nil
	}
	if err := c.listPointers(ctx, inv); err != nil {
		return nil, err
	}
	if err := c.listParts(ctx, inv, earlier); err != nil {
		return nil, err
	}
	for _, u := range inv.units {
		for _, part := range u.parts {
			inv.held[part] = inv.held[part] || (u.owner != "" && inv.held[string(u.owner)])
		}
	}
	return inv, nil
}

func (c *Cache) listDatasets(ctx context.Context, inv, earlier *inventory) error {
	manifests, err := c.listHashes(ctx, manifestsDir, ".json")
	if err != nil {
		return err
	}
	unread := maps.Clone(manifests)
	for stem, e := range manifests {
		if known := earlier.datasets[ID(stem)]; known != nil && known.unreadable == nil {
			inv.datasets[known.id] = &datasetState{id: known.id, parts: known.parts, used: e.Modified}
			delete(unread, stem)
		}
	}
	var failure error
	err = c.loadEach(ctx, unread, func(stem string, data []byte) {
		d := &datasetState{id: ID(stem), used: manifests[stem].Modified}
		manifest, err := parseManifest(d.id, data)
		if err == nil {
			if d.parts, err = c.filesOf(ctx, manifest); !errors.Is(err, fault.Damaged) {
				failure = errors.Join(failure, err)
			}
		}
		d.unreadable, inv.datasets[d.id] = err, d
	})
	return errors.Join(err, failure)
}

func hashesOf(parts []Part) (hashes []string) {
	for _, p := range parts {
		hashes = append(hashes, p.SHA256)
	}
	return slices.Compact(slices.Sorted(slices.Values(hashes)))
}

func (c *Cache) listPointers(ctx context.Context, inv *inventory) error {
	names, err := c.readNames(ctx, func(_ string, err error) {
		inv.damagedName = fault.Damaged.Errorf("no dataset is deleted while a name, which may be one of its own, cannot be read: %w", err)
	})
	list := func(folder, suffix string) (found map[string]storage.Entry) {
		if err == nil {
			found, err = c.listHashes(ctx, folder, suffix)
		}
		return found
	}
	pins, keys, origins := list(pinsDir, ""), list(keysDir, ""), list(originsDir, ".json")
	used, served := list(usesDir, ""), list(usesDir, servedSuffix)
	inv.removed = list(removedDir, "")
	if err != nil {
		return err
	}
	for _, byID := range []map[string]storage.Entry{origins, used, served} {
		for id, e := range byID {
			inv.pointers[ID(id)] = append(inv.pointers[ID(id)], e)
		}
	}

	for id, d := range inv.datasets {
		stem := string(id)
		_, d.removed = inv.removed[stem]
		_, d.pinned = pins[stem]
		d.names, d.pinned = names.of(id), d.pinned || names.isPinned(id)
		d.inUse = inv.held[stem] || slices.ContainsFunc(d.names, func(name string) bool { return inv.held[nameHash(name)] })
		d.served = served[stem].Modified
		for _, u := range inv.deadStreams {
			if u.Subject == stem+servedSuffix {
				d.served = latest(d.served, u.Modified)
			}
		}
		d.used = latest(d.used, used[stem].Modified, d.served)
	}
	return c.loadEach(ctx, keys, func(key string, data []byte) {
		id := parsePointer(data)
		inv.pointers[id] = append(inv.pointers[id], keys[key])
	})
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

func (c *Cache) listParts(ctx context.Context, inv, earlier *inventory) (err error) {
	if inv.parts, err = c.listHashes(ctx, partsDir, partSuffix); err != nil {
		return err
	}
	pages, err := c.listHashes(ctx, pagesDir, "")
	if err != nil {
		return err
	}
	maps.Copy(inv.parts, pages)
	if inv.damaged, err = c.listHashes(ctx, damagedDir, ""); err != nil {
		return err
	}
	if inv.jobs, err = c.listJobs(ctx); err != nil {
		return err
	}
	units, err := c.listHashes(ctx, unitsDir, "")
	if err != nil {
		return err
	}
	for key, e := range units {
		if known, ok := earlier.units[key]; ok && known.Modified.Equal(e.Modified) {
			inv.units[key] = known
			delete(units, key)
		}
	}
	return c.loadEach(ctx, units, func(key string, data []byte) {
		unit := unitState{Entry: units[key]}
		if u := parseUnit(Key(key), data); u != nil {
			unit.parts, unit.owner, unit.keeps = hashesOf(u.Parts), u.Owner, u.Keeps
		}
		inv.units[key] = unit
	})
}

// listUsers records what live processes hold, and what dead ones have left.
func (c *Cache) listUsers(ctx context.Context, inv *inventory) error {
	staged, stagedErr := c.store.List(ctx, local.StagingDir)
	claims, claimsErr := c.store.List(ctx, claimsDir)
	began := func(context.Context) (time.Time, error) { return inv.now, nil }
	users, usersErr := lease.List(ctx, c.store, lease.Users, began)
	collectors, err := lease.List(ctx, c.store, lease.Collectors, began)
	if err := errors.Join(stagedErr, claimsErr, usersErr, err); err != nil {
		return err
	}

	live := make(map[string]bool)
	for _, u := range users {
		subject, served := strings.CutSuffix(strings.TrimSuffix(u.Subject, lease.ReaderSuffix), servedSuffix)
		switch {
		case subject != "" && !isHash(subject):
		case u.Live:
			live[u.ID], inv.held[subject] = true, true
		case served:
			inv.deadStreams = append(inv.deadStreams, u)
		default:
			inv.leftovers = append(inv.leftovers, u.Entry)
		}
	}
	for _, other := range collectors {
		if !other.Live && other.Subject == "" {
			inv.leftovers = append(inv.leftovers, other.Entry)
		}
	}
	for _, e := range claims {
		if err := c.listClaim(ctx, inv, e, live); err != nil {
			return err
		}
	}
	for _, e := range staged {
		id, rest, ok := lease.Parse(e.Name)
		// The temporary file of a Save has no lease, and normally exists only for a moment.
		stale := "."+rest == local.TempSuffix && inv.now.Sub(e.Modified) > lease.Life
		if ok && (stale || (strings.HasSuffix(rest, stagedSuffix) && !live[id])) {
			inv.leftovers = append(inv.leftovers, e)
		}
	}
	return nil
}

func (c *Cache) listClaim(ctx context.Context, inv *inventory, e storage.Entry, live map[string]bool) error {
	id, rest, ok := lease.Parse(e.Name)
	parts := []string{rest}
	switch {
	case ok && strings.HasSuffix(rest, listSuffix):
		data, _, err := c.loadIfExists(ctx, e.Name) // if it is missing, its draft has ended
		if err != nil {
			return err
		}
		parts = slices.DeleteFunc(strings.Fields(string(data)), func(part string) bool { return !isHash(part) })
	case ok && isUnitFile(rest): // its parts have claims of their own
		parts = nil
	case !ok || !isHash(rest):
		return nil
	}
	if !live[id] {
		inv.leftovers, inv.abandoned = append(inv.leftovers, e), append(inv.abandoned, parts...)
		return nil
	}
	for _, part := range parts {
		inv.held[part] = true
	}
	return nil
}
