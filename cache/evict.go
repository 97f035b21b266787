package cache

import (
	"maps"
	"slices"
	"time"

	"github.com/flightsrv/flightsrv/protocol"
)

// DefaultGrace is how long a dataset is safe from eviction after a server's last stream of it. That
// covers the gap between two epochs of a client that takes no hold.
const DefaultGrace = 2 * time.Minute

// Policy says which datasets a collection evicts. With the zero Policy, it deletes only removed
// datasets, superseded ones that were never streamed, and what crashed processes have left.
type Policy struct {
	MaxSize     *int64         // evict the least recently used until the parts take no more bytes
	OlderThan   *time.Duration // evict those that have not been used for so long
	Superseded  *time.Duration // evict those that have been superseded, and not used, for so long
	Grace       time.Duration  // see DefaultGrace
	SpareNewest bool           // never evict the most recently used dataset

	// Treat readers' holds that have run out as live, because the readers have had no server to renew them through.
	SpareLapsedHolds bool
}

// evict drops datasets, starting with the least recently used.
func (p *deletePlan) evict(byUse []*datasetState, policy Policy) {
	var free []*datasetState
	var protected []protocol.Collected
	for _, d := range byUse {
		why := d.protection(p.now, policy.Grace)
		if why == "" && policy.SpareNewest && d.used.Equal(byUse[len(byUse)-1].used) { // a bucket's times may be whole seconds
			why = protocol.Recent
		}
		switch old := policy.OlderThan != nil && p.now.Sub(d.used) >= *policy.OlderThan; {
		case why != "" && old:
			p.keep(d.entry(why))
		case why != "":
			protected = append(protected, d.entry(why))
		case old:
			p.drop(d, protocol.Unused)
		default:
			free = append(free, d)
		}
	}
	if policy.MaxSize == nil {
		return
	}

	// Evicting a dataset whose parts all stay, such as an older version of a grown folder, frees nothing.
	// So a trial run first finds which parts would go.
	trial := &deletePlan{inventory: p.inventory, users: maps.Clone(p.users), refs: maps.Clone(p.refs), size: p.size}
	n := 0
	for ; n < len(free) && trial.size > *policy.MaxSize; n++ {
		trial.unref(free[n])
	}
	frees := func(l *refList) bool {
		return trial.users[l] == 0 && slices.ContainsFunc(l.refs, func(r ref) bool { return !trial.needs(r) })
	}
	for _, d := range free[:n] {
		if slices.ContainsFunc(d.lists, frees) {
			p.drop(d, protocol.Evicted)
		}
	}
	if p.size > *policy.MaxSize {
		p.keep(protected...)
	}
}

// protection says why a dataset cannot be evicted, if it cannot.
func (d *datasetState) protection(now time.Time, grace time.Duration) protocol.Reason {
	switch {
	case d.pinned:
		return protocol.Pinned
	case d.inUse:
		return protocol.InUse
	case grace > 0 && now.Sub(d.served) < grace:
		return protocol.Recent
	}
	return ""
}
