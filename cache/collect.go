package cache

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/storage/local"
	"github.com/flightsrv/flightsrv/internal/sys/workdir"
	"github.com/flightsrv/flightsrv/protocol"
)

// Size returns the bytes of all content, and of the files that writers have staged in the cache.
func (c *Cache) Size(ctx context.Context) (bytes int64, _ error) {
	for _, folder := range append(slices.Clip(contentFolders), contentFolder{name: local.StagingDir}) {
		entries, err := c.store.List(ctx, folder.name)
		if err != nil {
			return 0, err
		}
		for _, e := range entries {
			bytes += e.Size
		}
	}
	return bytes, nil
}

// Preview returns what Collect would do, and writes nothing.
func (c *Cache) Preview(ctx context.Context, policy Policy) (protocol.Collection, error) {
	p, err := c.newSurveyor(ctx).planCollection(ctx, policy, ownClock)
	if err != nil {
		return protocol.Collection{}, err
	}
	p.report.DryRun = true
	return p.report, nil
}

// retakeTime is how long Collect waits before it deletes a dataset whose reader's hold or stream's lease has run out.
// The bucket may just have come back from an outage, and both are then taken again.
const retakeTime = 10 * time.Second

// Collect deletes what crashed processes have left, the datasets that were removed, and those that
// the policy evicts. After a failure, every remaining dataset is complete.
func (c *Cache) Collect(ctx context.Context, policy Policy) (protocol.Collection, error) {
	if c.IsRemote() {
		workdir.Clean(c.stagingDirs())
	}
	s := c.newSurveyor(ctx)
	mayWait := c.IsRemote() // only before the lease is taken
	p, err := c.planAndDelete(ctx, alone, func(ctx context.Context, now clock) (p *deletePlan, err error) {
		p, err = s.planCollection(ctx, policy, now)
		if err == nil && mayWait && slices.ContainsFunc(slices.Concat(p.lapsedHolds, p.interrupted), func(id ID) bool { return p.dropped[id] }) {
			select {
			case <-ctx.Done():
				err = ctx.Err()
			case <-time.After(retakeTime):
			}
		}
		mayWait = false
		return p, err
	})
	if err != nil {
		return protocol.Collection{}, err
	}
	for _, id := range p.unrecorded {
		c.noteStreamed(ctx, id)
	}
	s.index.save(ctx, p.dropped)
	return p.report, nil
}

// tidyPatience is how long Tidy waits for a process that has stopped to come back. Nobody has asked for its work to be deleted.
const tidyPatience = time.Hour

// Tidy deletes the small files that would pile up in a cache that is never collected: the leases, claims and
// staged files of dead processes, old records of jobs, and old plans. It reads no manifest, and deletes no part.
func (c *Cache) Tidy(ctx context.Context) error {
	_, err := c.planAndDelete(ctx, alongside, func(ctx context.Context, now clock) (*deletePlan, error) {
		inv, err := c.beginInventory(ctx, now, tidyPatience)
		if err != nil {
			return nil, err
		}
		p := inv.newDeletePlan()
		if inv.hasFormat {
			err = c.listExpired(ctx, inv)
			p.dropLeftovers(tidyPatience)
		}
		return p, err
	})
	return err
}

// ExpireHolds deletes the leases of readers that have died, and then the removed datasets that nothing holds.
func (c *Cache) ExpireHolds(ctx context.Context) error {
	var users []lease.Holder
	_, err := c.planAndDelete(ctx, alongside, func(ctx context.Context, now clock) (_ *deletePlan, err error) {
		users, err = lease.List(ctx, c.store, lease.Users, now)
		p := &deletePlan{}
		for _, u := range users {
			if id, isReader := strings.CutSuffix(u.Subject, lease.ReaderSuffix); isReader && isHash(id) && !u.Live {
				p.otherFiles = append(p.otherFiles, u.Name)
				p.announce(u.ID)
			}
		}
		return p, err
	})
	if err != nil {
		return err
	}
	removed, err := c.listHashes(ctx, removedDir, "")
	for _, id := range slices.Sorted(maps.Keys(removed)) {
		if !slices.ContainsFunc(users, func(u lease.Holder) bool { return u.Live && strings.HasPrefix(u.Subject, id) }) {
			c.finishRemoval(ctx, ID(id))
		}
	}
	return err
}
