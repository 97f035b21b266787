package flight

import (
	"context"
	"errors"

	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/internal/server/jobs"
	"github.com/flightsrv/flightsrv/protocol"
)

type conversion func(context.Context, convert.Options) (protocol.Description, error)

func warmOptions(w protocol.Warm) convert.Options {
	return convert.Options{Name: w.Name, OptionalName: w.OptionalName, Force: w.Force, Pin: w.Pin, Shapes: w.Shapes, DType: w.DType, Compression: w.Compression, Reading: w.Reading}
}

func (s *service) warm(ctx context.Context, w protocol.Warm, early reply) (any, error) {
	t, err := s.startFiles(ctx, w)
	if err != nil {
		return nil, err
	}
	return follow(ctx, t, w.Progress, early)
}

// startFiles starts a job on files that are here.
func (s *service) startFiles(ctx context.Context, w protocol.Warm) (*jobs.Task, error) {
	return s.start(ctx, w, func(ctx context.Context, o convert.Options) (protocol.Description, error) {
		if o.Connections = s.Connections; !s.private {
			o.Roots = &s.SourceRoots
		}
		return s.converter.Files(ctx, w.Sources, o)
	})
}

// start runs a conversion as a job. If it returns an error, run is never called. The job outlives ctx.
func (s *service) start(ctx context.Context, w protocol.Warm, run conversion) (*jobs.Task, error) {
	if err := s.jobSlots.take(); err != nil {
		return nil, err
	}
	t := s.jobs.Start(w, func(ctx context.Context, t *jobs.Task) (protocol.Description, error) {
		defer s.jobSlots.release()
		ctx = s.withJobPatience(ctx, t.Warn)
		o := warmOptions(w)
		o.Progress, o.Warn, o.Claim = t.Report, t.Warn, t.Claim
		d, err := run(ctx, o)
		s.janitor.nudge()
		if err == nil && w.Preload {
			t.Detach()
			err = s.preload(ctx, d, t.Report, t.Warn)
		}
		s.metrics.jobs.WithLabelValues(outcomeOf(d, err)).Inc()
		return d, explainDiskError(err)
	})
	callOf(ctx).note("job", t.Handle())
	return t, nil
}

func outcomeOf(d protocol.Description, err error) string {
	switch {
	case errors.Is(err, context.Canceled):
		return "canceled"
	case err != nil:
		return "failed"
	case d.Cached:
		return "cached"
	}
	return "converted"
}

// follow returns a task's description. If the caller leaves first, the task goes on.
func follow(ctx context.Context, t *jobs.Task, progress bool, send reply) (none protocol.Description, _ error) {
	if !progress {
		return t.Result(ctx)
	}
	for status, err := t.First(ctx); ; status, err = t.Next(ctx, status) {
		if err == nil {
			err = send(protocol.Update{Job: &status})
		}
		if err != nil {
			return none, err
		} else if status.State != protocol.Running {
			return t.Result(ctx)
		}
	}
}
