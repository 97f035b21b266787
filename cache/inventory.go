package cache

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage"
)

// inventory is a collector's snapshot of the cache. It leaves out files that flightsrv does not name.
//
// The order of listing matters. A process takes its lease before it writes claims and staged files, and
// releases it after it has published. So those files are listed before the leases, and all others after.
type inventory struct {
	now       time.Time
	hasFormat bool

	// From the leases and claims.
	leased      map[string]bool // the subjects of live leases
	claimed     map[ref]bool    // the content that live drafts and running maps need
	scopes      map[string]bool // for each scope that a lease names, whether its collector lives
	deadStreams []lease.Holder  // the leases of servers that died during a stream
	lapsedHolds []ID            // the datasets of readers' leases that have run out
	abandoned   []string        // the parts that dead drafts claimed
	leftovers   []storage.Entry // the other files of dead processes

	datasets    map[ID]*datasetState
	manifests   map[string]storage.Entry
	names       namesByID
	damagedName error
	removed     map[string]storage.Entry

	// The files of each dataset, also of deleted ones.
	pointers map[ID][]string // those that go before its manifest
	records  map[ID][]string // those that go after it, so that a deletion that stops loses no evidence of its use
	memos    []memoFile

	unrecorded []ID // the datasets that were streamed by a process that cannot write

	content map[ref]contentFile
	damaged map[string]storage.Entry // the reports of damaged parts
	units   map[digest]*unitState
	expired []string // files that are only kept for a time
}

// datasetState is a dataset in an inventory.
type datasetState struct {
	id                     ID
	lists                  []*refList // of its content
	unreadable             error      // why that is not known
	names                  []string
	removed, pinned, inUse bool

	// Only a whole inventory has these.
	unstreamed                       bool // it is known never to have been streamed
	used, served, opened, superseded time.Time
}

type unitState struct {
	modified     time.Time
	parts, keeps refSet // no parts if it is damaged
	owner        Key
}

// clock returns the time by which the ages of files are measured.
type clock = func(context.Context) (time.Time, error)

func ownClock(context.Context) (time.Time, error) { return time.Now(), nil }

// surveyor takes the inventories of one deletion. Each reads only the files that have changed since the last.
type surveyor struct {
	*Cache
	index    *refIndex
	units    map[digest]*unitState
	versions map[ID]version
}

func (c *Cache) newSurveyor(ctx context.Context) *surveyor {
	return &surveyor{Cache: c, index: c.loadRefIndex(ctx), versions: make(map[ID]version)}
}

// beginInventory lists only the users of the cache. For patience, see listUsers.
func (c *Cache) beginInventory(ctx context.Context, now clock, patience time.Duration) (_ *inventory, err error) {
	inv := &inventory{leased: make(map[string]bool), claimed: make(map[ref]bool), scopes: make(map[string]bool), datasets: make(map[ID]*datasetState),
		pointers: make(map[ID][]string), records: make(map[ID][]string), content: make(map[ref]contentFile)}
	if inv.hasFormat, err = c.checkFormat(ctx); err != nil {
		return nil, err
	}
	if inv.now, err = now(ctx); err != nil {
		return nil, err
	}
	return inv, c.listUsers(ctx, inv, patience)
}

// listOwners begins an inventory with all that can keep a dataset or its content: users, manifests, names and pins.
func (s *surveyor) listOwners(ctx context.Context, now clock) (*inventory, error) {
	inv, err := s.beginInventory(ctx, now, 0)
	if err != nil {
		return nil, err
	}
	var unreadable map[ID]error
	if inv.manifests, unreadable, err = s.index.updateManifests(ctx); err != nil {
		return nil, err
	}
	for _, id := range idsOf(inv.manifests) {
		inv.datasets[id] = &datasetState{id: id, lists: s.index.manifests[id], unreadable: unreadable[id]}
	}
	if err := s.listNames(ctx, inv); err != nil {
		return nil, err
	}
	inv.removed, err = s.listHashes(ctx, removedDir, "")
	for id, d := range inv.datasets {
		_, d.removed = inv.removed[string(id)]
		d.inUse = inv.leased[string(id)] || slices.ContainsFunc(d.names, func(name string) bool { return inv.leased[nameHash(name)] })
	}
	return inv, err
}

// listNames gives the inventory's datasets their names and pins.
func (s *surveyor) listNames(ctx context.Context, inv *inventory) error {
	if err := s.index.updateNames(ctx); err != nil {
		return err
	}
	entries, err := s.store.List(ctx, pinsDir)
	pins := make(map[string]bool)
	for _, e := range entries {
		pins[e.Name] = true
	}
	inv.names = make(namesByID)
	for stem, n := range s.index.names {
		if n.ID == "" {
			inv.damagedName = fault.Damaged.Errorf("no dataset is deleted while a name, which may be one of its own, cannot be read: %w", damagedName(stem))
		} else {
			inv.names[n.ID] = append(inv.names[n.ID], namePointer{Name: n.Name, ID: n.ID, Pinned: pins[namePinFile(n.Name)]})
		}
	}
	for id, d := range inv.datasets {
		d.names, d.pinned = inv.names.of(id), pins[pinFile(id)] || inv.names.isPinned(id)
	}
	return err
}

// takeInventory lists the whole cache. It is complete, or else fails.
func (s *surveyor) takeInventory(ctx context.Context, now clock) (*inventory, error) {
	inv, err := s.listOwners(ctx, now)
	if err != nil {
		return nil, err
	}
	if !inv.hasFormat && len(inv.datasets) == 0 { // it may be another program's folder
		inv.leftovers = slices.DeleteFunc(inv.leftovers, func(e storage.Entry) bool {
			return !strings.HasSuffix(e.Name, stagedSuffix) && s.store.ProcessState(e.Name) != storage.Dead
		})
		inv.deadStreams, inv.abandoned, inv.removed = nil, nil, nil
		return inv, nil
	}
	for _, list := range []func(context.Context, *inventory) error{s.listAttached, s.listRecords, s.listAllContent, s.listExpired} {
		if err := list(ctx, inv); err != nil {
			return nil, err
		}
	}
	return inv, nil
}

// listAttached lists those files of datasets whose names do not follow from an id alone.
func (s *surveyor) listAttached(ctx context.Context, inv *inventory) error {
	if err := s.index.updateKeys(ctx); err != nil {
		return err
	}
	for key, p := range s.index.keys {
		inv.pointers[p.ID] = append(inv.pointers[p.ID], keyFile(Key(key)))
	}
	plans, err := s.listPlans(ctx)
	if err != nil {
		return err
	}
	for id, entries := range plans {
		for _, e := range entries {
			inv.records[id] = append(inv.records[id], e.Name)
		}
	}
	inv.memos, err = s.listMemos(ctx)
	return err
}

// listFilesOf is listAttached and listRecords for one dataset. It gives records that may not exist, to save listing them.
func (s *surveyor) listFilesOf(ctx context.Context, inv *inventory, id ID) error {
	inv.records[id] = []string{originFile(id), unindexedFile(id)}
	for _, suffix := range useSuffixes {
		inv.records[id] = append(inv.records[id], useFile(id, suffix))
	}
	return s.listAttached(ctx, inv)
}

// listRecords lists the files that are named by ids, and finds from them how each dataset has been used.
func (s *surveyor) listRecords(ctx context.Context, inv *inventory) error {
	for folder, suffix := range map[string]string{originsDir: ".json", refsDir: ""} {
		entries, err := s.listHashes(ctx, folder, suffix)
		if err != nil {
			return err
		}
		for id, e := range entries {
			inv.records[ID(id)] = append(inv.records[ID(id)], e.Name)
		}
	}
	uses, err := s.listUses(ctx)
	if err != nil {
		return err
	}
	for id, times := range uses {
		for suffix := range times {
			inv.records[id] = append(inv.records[id], useFile(id, suffix))
		}
	}
	superseded, err := s.findSuperseded(ctx, inv.manifests, inv.names, uses, s.versions)
	for id, d := range inv.datasets {
		d.served, d.opened, d.superseded = uses[id][servedSuffix], uses[id][openedSuffix], superseded[id]
		for _, u := range inv.deadStreams {
			if u.Subject == string(id)+servedSuffix {
				d.served = latest(d.served, u.Modified)
			}
		}
		d.used = latest(inv.manifests[string(id)].Modified, uses[id][usedSuffix], d.served)
		d.unstreamed = uses[id].has(unstreamedSuffix) && d.served.IsZero() // an older release's server leaves the mark
		if d.unstreamed && s.isMarkLocked(id) {
			d.unstreamed, inv.unrecorded = false, append(inv.unrecorded, id)
		}
	}
	return err
}

// planLife is how long a saved plan is kept while nothing uses its dataset. Some are saved for each epoch.
const planLife = 30 * 24 * time.Hour

func (c *Cache) listExpired(ctx context.Context, inv *inventory) error {
	jobs, err := c.oldJobs(ctx, inv.now)
	if inv.expired = append(inv.expired, jobs...); err != nil {
		return err
	}
	plans, err := c.listPlans(ctx)
	if err != nil {
		return err
	}
	for id, entries := range plans {
		for _, e := range entries {
			if inv.now.Sub(e.Modified) > planLife && !inv.leased[string(id)] {
				inv.expired = append(inv.expired, e.Name)
			}
		}
	}
	return c.listScopes(ctx, inv)
}
