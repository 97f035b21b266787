package convert

import (
	"context"
	"errors"
	"runtime"
	"slices"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
	"github.com/flightsrv/flightsrv/internal/ui/progress"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
	"github.com/flightsrv/flightsrv/shapeinfer"
)

const smallFile = 1 << 20

// errRestart stops a pass whose rows have turned out to need another storage.
var errRestart = errors.New("the rows need another storage")

// pass is one attempt to write all units in one layout.
type pass struct {
	*plan
	known    *shapeinfer.Summary // what earlier passes and conversions saw
	storages []schema.Storage
	layout   *part.Layout
	draft    *cache.Draft
	isLocal  bool // the staged files will be synced, not uploaded
	meter    *progress.Meter
}

// outcome is what a conversion has found or published.
type outcome struct {
	*cache.Dataset
	cached bool // all of it was in the cache
	reused int  // files
}

// write returns the parts of all the units, in the storages that their rows settle on.
//
// How an array of small integers is stored depends on all its rows. A pass hopes for the
// smallest storage that the rows seen so far allow, and is repeated if it meets others.
func (c *Converter) write(ctx context.Context, draft *cache.Draft, p *plan) (result, error) {
	var known shapeinfer.Summary // of every pass, so it counts some rows twice
	for _, u := range p.units {
		if u.saved != nil {
			known.Merge(&u.saved.Summary)
		}
	}
	for {
		hoped := p.rules.Fields(&known)
		pass := &pass{plan: p, known: &known, storages: storages(hoped), layout: part.NewLayout(hoped),
			draft: draft, isLocal: !c.cache.IsRemote(), meter: progress.Start(p.progress, protocol.Converting, p.size)}
		results, err := c.run(ctx, pass)
		if err != nil && !errors.Is(err, errRestart) {
			return result{}, err
		}
		all := result{Storages: pass.storages}
		for _, r := range results {
			all.add(r)
		}
		if err == nil && slices.Equal(storages(p.rules.Fields(&all.Summary)), pass.storages) {
			return all, nil
		}
		known.Merge(&all.Summary)
		if slices.Equal(storages(p.rules.Fields(&known)), pass.storages) {
			return result{}, errors.New("the source changed while it was being read; try again once it is written")
		}
		draft.DropParts()
	}
}

// publish makes all the rows a dataset.
func (p *plan) publish(ctx context.Context, draft *cache.Draft, all result, origin protocol.Origin) (made outcome, err error) {
	fields := p.rules.Fields(&all.Summary)
	if len(all.parts) == 0 { // it gets a file all the same, so that Parquet readers see its columns
		w := partWriter{draft: draft, layout: part.NewLayout(fields), compression: p.compression}
		if err = w.begin(); err == nil {
			err = w.end(ctx)
		}
		all.parts = w.parts
	}
	if err = errors.Join(err, all.Sightings.settleVectors(fields, p.warn), all.Sightings.checkIDs(fields)); err == nil {
		made.reused = all.reused
		made.Dataset, made.cached, err = draft.Publish(ctx, fields, all.parts, origin)
	}
	return made, err
}

// run returns a result for each unit. It converts as many segments at once as the cores and the
// memory allow. Even after an error, the summaries hold the rows that were seen.
func (c *Converter) run(ctx context.Context, p *pass) ([]result, error) {
	results := p.reuse()
	var tasks []func(context.Context) error
	for i, u := range p.units {
		if results[i].reused > 0 {
			continue
		}
		w := &unitWriter{pass: p, unit: u, segments: make([]segmentWriter, u.Segments)}
		defer func() {
			results[i] = w.result()
			w.release()
		}()
		for j := range u.Segments {
			tasks = append(tasks, func(ctx context.Context) error { return c.writeSegment(ctx, w, j) })
		}
	}
	atOnce := runtime.GOMAXPROCS(0)
	if p.size/int64(len(p.units)) < smallFile { // their time goes on waiting for the store
		atOnce *= 4
	}
	return results, parallel.Limit(ctx, atOnce, len(tasks), func(ctx context.Context, i int) error { return tasks[i](ctx) })
}
