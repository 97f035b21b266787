package cache

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage/local"
	"github.com/flightsrv/flightsrv/internal/sys/workdir"
	"github.com/flightsrv/flightsrv/protocol"
)

// deletionsAtOnce is how many files are deleted between two checks of the collector's lease.
const deletionsAtOnce = 128

// collector holds the lease that allows deletion. Only one process has it at a time.
type collector struct {
	*Cache
	lease *lease.Lease
}

// asCollector calls work under a collector's lease, during which new users wait. If a subject is
// given, it first waits until no user has a lease on that.
func (c *Cache) asCollector(ctx context.Context, subject string, work func(context.Context, *collector) error) error {
	l, err := lease.TakeCollector(ctx, c.store, subject)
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

// Size returns the bytes of all parts, and of the files that writers have staged in the cache.
func (c *Cache) Size(ctx context.Context) (bytes int64, _ error) {
	for _, folder := range []string{partsDir, local.StagingDir} {
		entries, err := c.store.List(ctx, folder)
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
	p, err := c.planCollection(ctx, policy, ownClock, nil)
	if err != nil {
		return protocol.Collection{}, err
	}
	p.report.DryRun = true
	return p.report, nil
}

// Collect deletes what crashed processes have left, the datasets that were removed, and those that
// the policy evicts. After a failure, every remaining dataset is complete.
func (c *Cache) Collect(ctx context.Context, policy Policy) (protocol.Collection, error) {
	if c.IsRemote() {
		workdir.Clean(c.stagingDirs())
	}
	p, err := c.planCollection(ctx, policy, ownClock, nil)
	if err == nil && len(slices.Concat(p.steps()...)) > 0 {
		err = c.asCollector(ctx, "", func(ctx context.Context, col *collector) (err error) {
			if p, err = c.planCollection(ctx, policy, col.lease.Now, p.inventory); err != nil {
				return err
			}
			return col.execute(ctx, p)
		})
	}
	if err != nil {
		return protocol.Collection{}, err
	}
	return p.report, nil
}

func (col *collector) execute(ctx context.Context, p *deletePlan) error {
	// A collector that died may have deleted pointers or manifests without syncing.
	for _, folder := range []string{namesDir, keysDir, pinsDir, manifestsDir} {
		if err := col.store.Sync(ctx, folder); err != nil {
			return err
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
