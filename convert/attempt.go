package convert

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
	"github.com/flightsrv/flightsrv/internal/ui/progress"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
	"github.com/flightsrv/flightsrv/shapeinfer"
)

// errRestart stops an attempt whose rows have turned out to need another storage.
var errRestart = errors.New("the rows need another storage")

// attempt writes all units in one layout.
type attempt struct {
	*conversion
	converter *Converter
	known     *shapeinfer.Summary // what earlier attempts and conversions saw
	storages  []schema.Storage
	media     []mediaColumn // nil unless rows with bad files are left out
	layout    *part.Layout
	draft     *cache.Draft
	meter     *progress.Meter

	pending     int64     // the size of the units that are not reused
	spareBlocks sync.Pool // of *blockPair, from the segments that have ended
}

// outcome is what a conversion has found or published.
type outcome struct {
	*cache.Dataset
	cached bool // all of it was in the cache
	reused int  // files
}

// write returns the parts of all the units, in the storages that suit all their rows.
//
// How an array of small integers is stored depends on all its rows. Each attempt uses the most compact
// storage that the rows so far allow, and restarts if a row does not fit. So it is with which columns hold media.
func (c *Converter) write(ctx context.Context, draft *cache.Draft, conv *conversion) (result, error) {
	var known shapeinfer.Summary // merged from all attempts, so it counts some rows twice
	var saved skips
	for _, u := range conv.units {
		if u.saved != nil {
			known.Merge(&u.saved.Summary)
			saved.add(u.saved.Skips)
		}
	}
	media := chooseMedia(conv.columnsToCheck(), saved)
	for {
		fields := conv.rules.Fields(&known)
		a := &attempt{conversion: conv, converter: c, known: &known, storages: storages(fields), layout: part.NewLayout(fields),
			media: media, draft: draft, meter: progress.Start(conv.progress, protocol.Converting, conv.size)}
		results, err := a.run(ctx)
		if err != nil && !errors.Is(err, errRestart) {
			return result{}, err
		}
		all := result{Storages: a.storages}
		for _, r := range results {
			all.add(r)
		}
		if err == nil {
			if media = chooseMedia(media, all.Skips); !all.Skips.agreesWith(media) {
				known = shapeinfer.Summary{} // it is of other rows than will be kept
				draft.DropParts()
				continue
			}
		}
		if err == nil && slices.Equal(conv.storagesFor(&all.Summary), a.storages) {
			conv.warnIfNoMedia(media)
			return all, nil
		}
		known.Merge(&all.Summary)
		if slices.Equal(conv.storagesFor(&known), a.storages) {
			return result{}, errors.New("the source changed while it was being read; try again once it is written")
		}
		draft.DropParts()
	}
}

// publish stores the manifest of all the parts.
func (c *conversion) publish(ctx context.Context, draft *cache.Draft, all result, origin protocol.Origin) (made outcome, err error) {
	fields := c.rules.Fields(&all.Summary)
	all.parts, err = c.atLeastOnePart(ctx, draft, fields, all.parts)
	if err = errors.Join(err, all.CellStats.setVectorSizes(fields, c.warn), all.CellStats.checkIDs(fields)); err != nil {
		return made, err
	}
	manifest := cache.NewManifest(schema.Names(fields), cache.Group{Fields: fields, Parts: all.parts})
	if err = all.Skips.record(&manifest, &origin); err == nil {
		made.reused = all.reused
		made.Dataset, made.cached, err = draft.PublishManifest(ctx, manifest, origin)
	}
	return made, err
}

// atLeastOnePart writes an empty part if there are no others, so that Parquet readers see the columns.
func (c *conversion) atLeastOnePart(ctx context.Context, draft *cache.Draft, fields []schema.Field, parts []cache.Part) ([]cache.Part, error) {
	if len(parts) > 0 {
		return parts, nil
	}
	w := partWriter{draft: draft, layout: part.NewLayout(fields), compression: c.compression}
	err := w.begin()
	if err == nil {
		err = w.end(ctx)
	}
	return w.parts, err
}

// run returns a result for each unit. It converts as many segments at once as the cores and the
// memory allow. Even after an error, the summaries hold the rows that were seen.
func (a *attempt) run(ctx context.Context) ([]result, error) {
	results := a.reuse()
	var tasks []func(context.Context) error
	for i, u := range a.units {
		if results[i].reused > 0 {
			continue
		}
		a.pending += u.Size
		w := &unitWriter{attempt: a, unit: u, segments: make([]segmentWriter, u.Segments)}
		defer func() {
			results[i] = w.result()
			w.release()
		}()
		for j := range u.Segments {
			tasks = append(tasks, func(ctx context.Context) error { return w.writeSegment(ctx, j) })
		}
	}
	atOnce := runtime.GOMAXPROCS(0)
	if a.size/int64(len(a.units)) < 4<<20 { // small units spend most of their time waiting for the store
		if atOnce *= 4; a.converter.cache.IsRemote() {
			atOnce = max(atOnce, 4*parallel.RequestsAtOnce)
		}
	}
	return results, parallel.Limit(ctx, atOnce, len(tasks), func(ctx context.Context, i int) error { return tasks[i](ctx) })
}
