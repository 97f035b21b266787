package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/storage/local"
	"github.com/flightsrv/flightsrv/protocol"
)

// deletePlan lists what a collector will delete. Making one writes nothing.
type deletePlan struct {
	*inventory
	users   map[*refList]int // how many remaining datasets have each list
	refs    map[ref]int32    // for each file of content, how many of the lists that remain have it
	size    int64            // of the content that is listed or claimed
	dropped map[ID]bool
	spared  map[ref]bool // the parts of pieces that no dataset lists

	// In the order of deletion, which is the reverse of publishing.
	pointerFiles, manifestFiles, unitFiles, contentFiles, otherFiles []string

	uploads     []string // the parts whose uploads dead drafts may have begun
	interrupted []ID     // the datasets of dead streams whose leases go
	scope       []ref    // the datasets, names, content and leases that all those files belong to

	report protocol.Collection
}

func (inv *inventory) newDeletePlan() *deletePlan {
	p := &deletePlan{inventory: inv, users: make(map[*refList]int), refs: make(map[ref]int32), dropped: make(map[ID]bool)}
	p.report.Deleted, p.report.Kept = []protocol.Collected{}, []protocol.Collected{}
	for _, d := range inv.datasets {
		for _, l := range d.lists {
			if p.users[l]++; p.users[l] == 1 {
				for _, r := range l.refs {
					p.refs[r]++
				}
			}
		}
	}
	for r, f := range inv.content {
		if p.needs(r) {
			p.size += f.size
		}
	}
	return p
}

func (p *deletePlan) needs(r ref) bool { return p.refs[r] > 0 || p.claimed[r] || p.spared[r] }

// announce adds an id, a hash or a lease's id to the scope, so that a user who needs it waits.
func (p *deletePlan) announce(subject string) { p.scope = append(p.scope, lease.RefOf(subject)) }

// checkManifests fails if a remaining dataset's manifest cannot be read, since it might list any part.
func (p *deletePlan) checkManifests() error {
	for _, id := range slices.Sorted(maps.Keys(p.datasets)) {
		if d := p.datasets[id]; d.unreadable != nil && !p.dropped[id] {
			return d.unreadable
		}
	}
	return nil
}

// drop adds a dataset to the plan, but none of its content.
func (p *deletePlan) drop(d *datasetState, why protocol.Reason) {
	entry := d.entry(why)
	entry.Bytes = p.unref(d)
	p.dropped[d.id], p.report.Deleted = true, append(p.report.Deleted, entry)
	p.announce(string(d.id))
	for _, name := range d.names {
		p.pointerFiles = append(p.pointerFiles, nameFile(name))
		p.announce(nameHash(name))
	}
	p.pointerFiles = append(p.pointerFiles, p.pointers[d.id]...)
	p.manifestFiles = append(p.manifestFiles, manifestFile(d.id))
	p.otherFiles = append(p.otherFiles, p.records[d.id]...)
	if d.removed {
		p.otherFiles = append(p.otherFiles, removedFile(d.id))
	}
}

// keep reports datasets as standing in the way of a limit, each once.
func (p *deletePlan) keep(datasets ...protocol.Collected) {
	for _, d := range datasets {
		if !slices.ContainsFunc(p.report.Kept, func(kept protocol.Collected) bool { return kept.ID == d.ID }) {
			p.report.Kept = append(p.report.Kept, d)
		}
	}
}

// canDelete reports whether the dataset was removed, and nothing holds it any more.
func (d *datasetState) canDelete() bool {
	return d.removed && len(d.names) == 0 && !d.pinned && !d.inUse
}

func (d *datasetState) entry(why protocol.Reason) protocol.Collected {
	return protocol.Collected{ID: string(d.id), Names: d.names, LastUsed: d.used.UTC(), Reason: why}
}

// unref releases a dataset's content, and returns the bytes of what nothing else needs.
func (p *deletePlan) unref(d *datasetState) (freed int64) {
	for _, l := range d.lists {
		if p.users[l]--; p.users[l] > 0 {
			continue
		}
		for _, r := range l.refs {
			if p.refs[r]--; !p.needs(r) {
				freed += p.content[r].size
			}
		}
	}
	p.size -= freed
	return freed
}

// dropMemos adds the memos of sources that have no dataset left.
func (p *deletePlan) dropMemos() {
	remains := func(id ID) bool { return p.leased[string(id)] || (p.datasets[id] != nil && !p.dropped[id]) }
	p.otherFiles = append(p.otherFiles, orphanMemos(p.memos, remains)...)
}

// dropContent adds the inventory's content that nothing needs. It also adds the units and the reports of
// damage that are about such content, or, if the inventory has all content, about any that is missing.
func (p *deletePlan) dropContent(hasAll bool) {
	for r, f := range p.content {
		if !p.needs(r) {
			p.contentFiles, p.scope, p.report.Freed = append(p.contentFiles, f.name()), append(p.scope, r), p.report.Freed+f.size
		}
	}
	isGone := func(r ref) bool {
		_, known := p.content[r]
		return (known || hasAll) && !p.needs(r)
	}
	for part, e := range p.damaged {
		if isGone(lease.RefOf(part)) {
			p.otherFiles = append(p.otherFiles, e.Name)
			p.announce(part)
		}
	}
	for key, u := range p.units {
		if i := slices.IndexFunc(u.parts, isGone); i >= 0 {
			p.unitFiles, p.scope = append(p.unitFiles, unitFile(Key(key.String()))), append(p.scope, u.parts[i])
		}
	}
}

func (s *surveyor) planCollection(ctx context.Context, policy Policy, now clock) (*deletePlan, error) {
	inv, err := s.takeInventory(ctx, now)
	if err != nil {
		return nil, err
	}
	if policy.SpareLapsedHolds {
		inv.reviveHolds()
	}
	p := inv.newDeletePlan()
	p.sparePieces(policy)
	p.dropLeftovers(policy.Grace)
	p.dropOrphans()
	byUse := slices.SortedFunc(maps.Values(inv.datasets), func(a, b *datasetState) int { return cmp.Or(a.used.Compare(b.used), cmp.Compare(a.id, b.id)) })
	for _, d := range byUse {
		if d.canDelete() && !errors.Is(d.unreadable, fault.TooNew) {
			p.drop(d, protocol.Removed)
		}
	}
	if err := p.checkManifests(); err != nil {
		return nil, fmt.Errorf("nothing is collected while a manifest, which may list any part, cannot be read: %w", err)
	}
	p.dropSuperseded(byUse, policy)
	if policy.MaxSize != nil || policy.OlderThan != nil {
		p.evict(slices.DeleteFunc(byUse, func(d *datasetState) bool { return p.dropped[d.id] }), policy)
	}
	p.unspareOrphans()
	if inv.damagedName != nil && len(p.dropped) > 0 {
		return nil, inv.damagedName
	}

	p.dropMemos()
	p.dropContent(true)
	p.report.Bytes = p.size
	for r := range inv.claimed {
		if p.refs[r] == 0 {
			p.report.Claimed += inv.content[r].size
		}
	}
	for id, d := range inv.datasets {
		if !d.superseded.IsZero() && !p.dropped[id] {
			p.report.Superseded++
		}
	}
	return p, nil
}

// dropLeftovers adds the leases, claims and staged files of dead processes, and the files that have expired.
func (p *deletePlan) dropLeftovers(grace time.Duration) {
	leftover := func(e storage.Entry) {
		p.otherFiles, p.report.Leftovers = append(p.otherFiles, e.Name), p.report.Leftovers+1
		if strings.HasPrefix(e.Name, local.StagingDir) {
			p.report.Freed += e.Size
		}
		if id, _, _ := lease.Parse(e.Name); strings.HasPrefix(e.Name, lease.Users) || strings.HasPrefix(e.Name, claimsDir) {
			p.announce(id) // its holder may come back to life
		}
	}
	for _, e := range p.leftovers {
		leftover(e)
	}
	for _, u := range p.deadStreams {
		if p.now.Sub(u.Modified) >= grace { // until then, its trainer may resume
			leftover(u.Entry)
			p.interrupted = append(p.interrupted, ID(strings.TrimSuffix(u.Subject, servedSuffix)))
		}
	}
	for _, part := range p.abandoned {
		if !p.claimed[lease.RefOf(part)] {
			p.uploads = append(p.uploads, partFile(part))
			p.announce(part)
		}
	}
	p.otherFiles = append(p.otherFiles, p.expired...)
}

// dropOrphans adds the files that belong to no dataset. It only counts the content, which dropContent adds.
func (p *deletePlan) dropOrphans() {
	orphans := func(id ID, files ...string) {
		p.pointerFiles, p.report.Leftovers = append(p.pointerFiles, files...), p.report.Leftovers+len(files)
		p.announce(string(id))
	}
	for _, byID := range []map[ID][]string{p.pointers, p.records} {
		for id, files := range byID {
			if p.datasets[id] == nil && (id == "" || !p.leased[string(id)]) {
				orphans(id, files...)
			}
		}
	}
	for id, e := range p.removed {
		if d := p.datasets[ID(id)]; d == nil || len(d.names) > 0 {
			orphans(ID(id), e.Name)
		}
	}
	for key, u := range p.units {
		if len(u.parts) == 0 {
			p.unitFiles, p.report.Leftovers = append(p.unitFiles, unitFile(Key(key.String()))), p.report.Leftovers+1
		}
	}
	for r := range p.content {
		if !p.needs(r) {
			p.report.Leftovers++
		}
	}
}

func (p *deletePlan) steps() [][]string {
	return [][]string{p.pointerFiles, p.manifestFiles, p.unitFiles, p.contentFiles, p.otherFiles}
}

func (p *deletePlan) isEmpty() bool {
	return !slices.ContainsFunc(p.steps(), func(files []string) bool { return len(files) > 0 })
}
