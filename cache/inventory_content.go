package cache

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

func (s *surveyor) listAllContent(ctx context.Context, inv *inventory) (err error) {
	for _, folder := range contentFolders {
		entries, err := s.store.List(ctx, folder.name)
		if err != nil {
			return err
		}
		for _, e := range entries {
			inv.addContent(e.Name, e.Size)
		}
	}
	if inv.damaged, err = s.listHashes(ctx, damagedDir, ""); err != nil {
		return err
	}
	return s.listUnits(ctx, inv, func(int) bool { return true })
}

// How many more units a deletion of some content reads than it deletes files, in a bucket and in a directory.
const spareUnitsRemote, spareUnitsLocal = 32, 10_000

// listContent is listAllContent for some files. Only reading every unit shows which ones list them. If that would
// cost much more than the deletion, the units are left to Collect; one whose parts are gone does no harm.
// They are read in any case if the files may be the pieces of a map that is running.
func (s *surveyor) listContent(ctx context.Context, inv *inventory, files []string, hasPieces func() bool) (err error) {
	for _, name := range files {
		inv.addContent(name, 0)
	}
	if inv.damaged, err = s.listHashes(ctx, damagedDir, ""); err != nil {
		return err
	}
	mayBeOwner := func(subject string) bool { return subject != "" && inv.datasets[ID(subject)] == nil }
	if slices.ContainsFunc(slices.Collect(maps.Keys(inv.leased)), mayBeOwner) && hasPieces() {
		return s.listUnits(ctx, inv, func(int) bool { return true })
	}
	limit := 2*len(files) + spareUnitsLocal
	if s.IsRemote() {
		limit = 2*len(files) + spareUnitsRemote
	}
	if inv.hasMoreContentThan(limit) { // then even listing the units costs too much
		return nil
	}
	return s.listUnits(ctx, inv, func(units int) bool { return units <= limit })
}

func (inv *inventory) hasMoreContentThan(limit int) bool {
	seen := make(map[ref]bool)
	for _, d := range inv.datasets {
		for _, l := range d.lists {
			for _, r := range l.refs {
				if seen[r] = true; len(seen) > limit {
					return true
				}
			}
		}
	}
	return false
}

// listUnits reads the units if wanted accepts their number, and claims the pieces of running maps.
func (s *surveyor) listUnits(ctx context.Context, inv *inventory, wanted func(units int) bool) error {
	entries, err := s.store.List(ctx, unitsDir)
	if err != nil || !wanted(len(entries)) {
		return err
	}
	inv.units = make(map[digest]*unitState, len(entries))
	var unread []digest
	for _, e := range entries {
		if stem := e.Name[len(unitsDir):]; isHash(stem) {
			key := digestOf(stem)
			if inv.units[key] = s.units[key]; s.units[key] == nil || !s.units[key].modified.Equal(e.Modified) {
				inv.units[key], unread = &unitState{modified: e.Modified}, append(unread, key)
			}
		}
	}
	s.units = inv.units
	var mu sync.Mutex
	err = parallel.Requests(ctx, len(unread), func(ctx context.Context, i int) error {
		key := Key(unread[i].String())
		data, found, err := s.loadIfExists(ctx, unitFile(key))
		u := parseUnit(key, data)
		mu.Lock()
		defer mu.Unlock()
		if state := inv.units[unread[i]]; !found {
			delete(inv.units, unread[i])
		} else if u != nil {
			state.parts, state.keeps, state.owner = lease.SetOf(hashesOf(u.Parts)...), lease.SetOf(u.Keeps...), u.Owner
		}
		return err
	})
	for _, u := range inv.units {
		if u.owner != "" && inv.leased[string(u.owner)] {
			for _, part := range u.parts {
				inv.claimed[part] = true
			}
		}
	}
	return err
}
