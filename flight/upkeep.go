package flight

import (
	"cmp"
	"context"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/machine"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/internal/ui/progress"
	"github.com/flightsrv/flightsrv/protocol"
)

const (
	progressEvery = 100 * time.Millisecond
	maxSeconds    = 9e9 // about the longest Duration
)

func (s *service) collect(ctx context.Context, c protocol.GC, _ reply) (_ any, err error) {
	duration := func(key string, seconds *float64) *time.Duration {
		if seconds == nil {
			return nil
		} else if *seconds < 0 {
			err = fault.Invalid.Errorf("gc action: %s is %g; it cannot be negative", fault.Option(key), *seconds)
		}
		return new(time.Duration(min(*seconds, maxSeconds) * float64(time.Second)))
	}
	policy := cache.Policy{MaxSize: c.MaxSize, OlderThan: duration("older_than", c.OlderThan), Superseded: duration("superseded", c.Superseded),
		Grace: *cmp.Or(duration("grace", c.Grace), s.Grace)}
	if c.MaxSize != nil && *c.MaxSize < 0 {
		err = fault.Invalid.Errorf("gc action: %s is %d; it cannot be negative", fault.Option("max_size"), *c.MaxSize)
	}
	if err != nil {
		return nil, err
	}
	if c.DryRun {
		return s.Cache.Preview(ctx, policy)
	}
	defer s.loader.UnmapDeleted()
	s.loader.TidyCopies()
	return s.Cache.Collect(ctx, policy)
}

func (s *service) verify(ctx context.Context, v protocol.Verify, early reply) (any, error) {
	return s.Cache.Verify(ctx, v.Dataset, updates(v.Progress, early))
}

func (s *service) preloadAction(ctx context.Context, p protocol.Preload, early reply) (any, error) {
	if p.Dataset == "" {
		return nil, invalid("preload action", errNoDataset)
	}
	d, err := s.Cache.Inspect(ctx, p.Dataset)
	if err != nil {
		return nil, err
	}
	return d, s.preload(ctx, d, updates(p.Progress, early), func(warning fault.Text) {
		if p.Progress {
			_ = early(protocol.Update{Warning: warning.Spell(s.SpellSetting)})
		}
	})
}

// updates returns a function that sends progress at most every progressEvery, if the caller wants it.
func updates(wanted bool, early reply) func(protocol.Progress) {
	var sent time.Time
	return func(p protocol.Progress) {
		if wanted && time.Since(sent) >= progressEvery {
			sent = time.Now()
			_ = early(protocol.Update{Progress: &p}) // a caller that has left ends the call's context
		}
	}
}

func (s *service) preload(ctx context.Context, d protocol.Description, report func(protocol.Progress), warn func(fault.Text)) error {
	if ram := machine.RAM(); d.Bytes > ram {
		warn(fault.Textf("the dataset's %s cannot all stay in %s of RAM", display.Size(d.Bytes), display.Size(ram)))
	}
	fits, err := s.loader.Preload(ctx, d.ID, progress.Start(report, protocol.Preloading, d.Bytes).AddBytes)
	if err == nil && !fits {
		warn(fault.Textf("the dataset is larger than %s, so only its start is preloaded", fault.Setting("disk")))
	}
	return err
}

func (s *service) mayDelete(drop func(context.Context, string) (protocol.Removal, error)) func(context.Context, string) (protocol.Removal, error) {
	return func(ctx context.Context, dataset string) (protocol.Removal, error) {
		defer s.loader.UnmapDeleted()
		return drop(ctx, dataset)
	}
}

func (s *service) pin(ctx context.Context, dataset string) (protocol.Description, error) {
	d, err := s.Cache.Inspect(ctx, dataset)
	if err != nil {
		return d, err
	}
	d.Pinned = true
	return d, s.Cache.Pin(ctx, cache.ID(d.ID))
}

func (s *service) list(ctx context.Context, _ struct{}, _ reply) (any, error) {
	entries, err := s.Cache.List(ctx)
	descriptions := make([]protocol.Description, len(entries))
	for i, e := range entries {
		descriptions[i] = e.Describe(e.Name)
		descriptions[i].Pinned, descriptions[i].Superseded = e.Pinned, e.Superseded.UTC()
	}
	return descriptions, err
}
