package convert

import (
	"context"
	"errors"
	"slices"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert/internal/source"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/files"
	"github.com/flightsrv/flightsrv/internal/meter"
	"github.com/flightsrv/flightsrv/internal/parallel"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
	"github.com/flightsrv/flightsrv/shapeinfer"
)

// plan holds what is settled before any row is read.
type plan struct {
	fields   []schema.Field // as the source has them
	dtype    schema.DType
	rules    *shapeinfer.Rules
	progress func(protocol.Progress)
}

func newPlan(segments []source.Segment, o Options) (*plan, error) {
	p := &plan{dtype: schema.DType(o.DType), progress: o.Progress}
	for i, s := range segments {
		if i > 0 && s.Schema == segments[i-1].Schema {
			continue
		}
		fields, err := schema.FromArrow(s.Schema)
		if err != nil {
			return nil, files.Blame(s.Path, err)
		}
		if i == 0 {
			p.fields = fields
		} else if p.fields, err = schema.Unify(p.fields, fields); err != nil {
			return nil, fault.Invalid.Errorf("sources %q and %q do not match: %w; give them the same columns, or convert them apart",
				segments[0].Path, s.Path, err)
		}
	}
	cast := schema.Clone(p.fields)
	for _, f := range schema.All(cast) {
		if p.casts(f) {
			f.DType, f.Extension = p.dtype, nil
		}
	}
	var err error
	if p.rules, err = shapeinfer.NewRules(cast, o.Shapes); err != nil {
		return nil, fault.Invalid.Errorf("%w", err)
	}
	return p, nil
}

// errRestart stops a pass whose rows have turned out to need another storage.
var errRestart = errors.New("the rows need another storage")

// mayRestart reports whether any field starts out in a storage that its rows may not suit.
func (p *plan) mayRestart() bool {
	return slices.ContainsFunc(storages(p.rules.Fields(&shapeinfer.Summary{})), func(s schema.Storage) bool { return s != schema.Lists })
}

func storages(fields []schema.Field) (all []schema.Storage) {
	for _, f := range schema.All(fields) {
		all = append(all, f.Storage)
	}
	return all
}

// convert writes the segments, and publishes them if confirm then agrees.
//
// How an array of small integers is stored depends on all its rows. A pass hopes for the
// smallest storage that the rows seen so far allow, and is repeated if it meets others.
func (c *Converter) convert(ctx context.Context, draft *cache.Draft, p *plan, segments []source.Segment, confirm func() error) (*cache.Dataset, bool, error) {
	var size int64
	for _, s := range segments {
		size += s.Size
	}
	var known shapeinfer.Summary // of every pass, so it counts some rows twice
	for {
		hoped := p.rules.Fields(&known)
		pass := &pass{plan: p, known: &known, storages: storages(hoped), layout: part.NewLayout(hoped),
			draft: draft, meter: meter.Start(p.progress, protocol.Converting, size)}
		parts, summary, err := c.run(ctx, pass, segments)
		if err != nil && !errors.Is(err, errRestart) {
			return nil, false, err
		}
		if fields := p.rules.Fields(summary); err == nil && slices.Equal(storages(fields), pass.storages) {
			if len(parts) == 0 {
				parts, err = pass.emptyPart()
			}
			if err := errors.Join(err, confirm()); err != nil {
				return nil, false, err
			}
			return draft.Publish(ctx, fields, parts)
		}
		known.Merge(summary)
		if slices.Equal(storages(p.rules.Fields(&known)), pass.storages) {
			return nil, false, errors.New("the source changed while it was being read; try again once it is written")
		}
		draft.DropParts()
	}
}

// run converts as many segments at once as the cores and the memory allow.
// Even after an error, the summary holds the rows that were seen.
func (c *Converter) run(ctx context.Context, p *pass, segments []source.Segment) ([]cache.Part, *shapeinfer.Summary, error) {
	writers := make([]segmentWriter, len(segments))
	err := parallel.Each(ctx, len(segments), func(ctx context.Context, i int) error {
		s := segments[i]
		writers[i] = segmentWriter{pass: p, segment: s}
		if s.Path == "" { // an upload has its own allowance
			return writers[i].run(ctx, 0)
		}
		share := min(segmentMemory+s.Memory, c.budget)
		if err := c.memory.Acquire(ctx, share); err != nil {
			return err
		}
		defer c.memory.Release(share)
		return writers[i].run(ctx, share-segmentMemory)
	})
	var parts []cache.Part
	var summary shapeinfer.Summary
	for _, w := range writers {
		parts = append(parts, w.parts...)
		summary.Merge(&w.summary)
	}
	return parts, &summary, err
}
