package cache

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
)

const (
	// deletionsAtOnce is how many files are deleted between two checks of the collector's lease.
	deletionsAtOnce = 128
	// After so many plans that outgrew their scopes, a collector announces none, and all users wait for it.
	maxScopes = 4
)

// collector holds a lease that allows deletion.
type collector struct {
	*Cache
	lease *lease.Lease
}

// company says whether a collector may work while others do.
type company bool

const (
	// Two that delete datasets at once would each leave the parts that those share, and both evict for one limit.
	alone     company = false
	alongside company = true // with those whose scopes do not overlap its own
)

// asCollector calls work under a collector's lease. Users that need something in the turn's scope wait
// meanwhile, or all of them if it is nil.
func (c *Cache) asCollector(ctx context.Context, turn lease.Turn, work func(context.Context, *collector) error) error {
	if turn.Scope != nil {
		id, withdraw, err := lease.Announce(ctx, c.store, turn.Scope)
		defer withdraw()
		if errors.Is(err, fault.Outage) {
			return err
		} else if err == nil { // deletion has to work on a full disk too
			turn.ScopeID = id
		}
	}
	l, err := lease.TakeCollector(ctx, c.store, &c.leases.scopes, turn)
	if fault.IsDenied(err) {
		return fault.Denied.Errorf("nothing can be removed from this cache, which is read-only here: %w", err)
	} else if err != nil {
		return err
	}
	defer l.Release()
	guarded, stop := l.Guard(ctx)
	defer stop()
	if err = work(guarded, &collector{c, l}); errors.Is(err, context.Canceled) && ctx.Err() == nil {
		return lease.ErrLapsed
	}
	return err
}

// withNameLocked calls work while no other process moves a name, or deletes or begins to use a dataset.
func (c *Cache) withNameLocked(ctx context.Context, name string, id ID, work func(context.Context) error) error {
	turn := lease.Turn{Scope: lease.SetOf(nameHash(name), string(id)), Shared: true, Subject: nameHash(name)}
	return c.asCollector(ctx, turn, func(ctx context.Context, _ *collector) error { return work(ctx) })
}

// planAndDelete returns the plan that it has carried out.
//
// A first plan, made without a lease, gives the scope. Only a plan that is made under the lease is safe,
// and only if the scope covers it, since other users have not waited. If it does not, the scope is widened.
func (c *Cache) planAndDelete(ctx context.Context, with company, makePlan func(context.Context, clock) (*deletePlan, error)) (*deletePlan, error) {
	p, err := makePlan(ctx, ownClock)
	if err != nil || p.isEmpty() {
		return p, err
	}
	turn := lease.Turn{Scope: lease.Set{}, Shared: bool(with)}
	for attempt, done := 1, false; !done && err == nil; attempt++ {
		if turn.Scope = lease.NewSet(append(turn.Scope, p.scope...)); attempt > maxScopes {
			turn.Scope = nil
		}
		p = nil // a large cache's plan takes much memory
		err = c.asCollector(ctx, turn, func(ctx context.Context, col *collector) (err error) {
			if p, err = makePlan(ctx, col.lease.Now); err != nil {
				return err
			}
			if done = turn.Scope == nil || turn.Scope.Covers(lease.NewSet(slices.Clone(p.scope))); !done {
				return nil
			}
			return col.execute(ctx, p)
		})
	}
	return p, err
}

func (col *collector) execute(ctx context.Context, p *deletePlan) error {
	// Another collector may have deleted pointers or manifests without syncing.
	for _, folder := range []string{namesDir, keysDir, pinsDir, manifestsDir} {
		if err := col.store.Sync(ctx, folder); err != nil {
			return err
		}
	}
	for _, id := range p.interrupted { // the lease is the only record of that stream
		if !p.dropped[id] && col.CheckCached(ctx, id) == nil {
			col.noteStreamed(ctx, id)
			_ = col.store.Touch(ctx, useFile(id, usedSuffix))
		}
	}
	for _, file := range p.uploads {
		if err := col.checkLease(); err != nil {
			return err
		}
		if err := col.store.AbortUploads(ctx, file); errors.Is(err, fault.Outage) { // the claims stay, so the next collection tries again
			return err
		} else if err != nil { // the store or its policy may forbid it for good
			col.log.Warn("unfinished uploads may be left; give the bucket a rule that aborts them", "error", err)
			break
		}
	}
	for _, files := range p.steps() {
		if err := col.remove(ctx, files); err != nil {
			return fault.Errorf("the deletion stopped half-way, and %s with the same limits will finish it: %w", fault.Action(protocol.GCAction), err)
		}
	}
	return nil
}

func (col *collector) remove(ctx context.Context, files []string) error {
	byFolder := make(map[string][]string)
	for _, file := range files {
		byFolder[path.Dir(file)] = append(byFolder[path.Dir(file)], file)
	}
	for _, folder := range slices.Sorted(maps.Keys(byFolder)) {
		for some := range slices.Chunk(byFolder[folder], deletionsAtOnce) {
			if err := col.checkLease(); err != nil {
				return err
			}
			if err := col.store.Remove(ctx, some...); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkLease notices a lapse sooner than the guard's timer does, as after the machine has slept.
func (col *collector) checkLease() error {
	if !col.lease.NeverLapsed() {
		return lease.ErrLapsed
	}
	return nil
}
