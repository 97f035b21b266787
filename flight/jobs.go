package flight

import (
	"cmp"
	"context"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/server/jobs"
	"github.com/flightsrv/flightsrv/protocol"
)

const defaultJobs = 20

func (s *service) listJobs(ctx context.Context, q protocol.JobQuery, _ reply) (any, error) {
	if q.Job != "" {
		status, _, err := s.findJob(ctx, q.Job)
		return []protocol.Job{status}, err
	}
	if q.Limit < 0 {
		return nil, fault.Invalid.Errorf("jobs action: %s is %d; it must be at least 1", fault.Option("limit"), q.Limit)
	}
	return s.jobs.List(ctx, "", cmp.Or(q.Limit, defaultJobs)), nil
}

// findJob takes an id or a unique prefix of one. The task is nil if only the cache knows the job.
func (s *service) findJob(ctx context.Context, id string) (status protocol.Job, _ *jobs.Task, _ error) {
	if t := s.jobs.Find(id); t != nil {
		return t.Status(), t, nil
	}
	if id == "" {
		return status, nil, fault.Invalid.Errorf(`"job" is missing; give a job's id`)
	} else if len(id) < cache.MinPrefix {
		return status, nil, fault.NotFound.Errorf("no job has the id %q; give at least %d digits of one", id, cache.MinPrefix)
	}
	switch found := s.jobs.List(ctx, id, 2); len(found) {
	case 0:
		return status, nil, fault.NotFound.Errorf("no job has the id %.60q; %s shows the recent ones", id, fault.Action(protocol.JobsAction))
	case 1:
		return found[0], s.jobs.Find(found[0].ID), nil
	}
	return status, nil, fault.Invalid.Errorf("several jobs have ids that start with %q; give more of the id", id)
}

// cancel returns once the job has cleared away its files. One that has ended stays as it is.
func (s *service) cancel(ctx context.Context, target protocol.JobTarget, _ reply) (any, error) {
	return s.cancelJob(ctx, target.Job)
}

func (s *service) cancelJob(ctx context.Context, id string) (protocol.Job, error) {
	status, t, err := s.findJob(ctx, id)
	if err != nil || status.State != protocol.Running {
		return status, err
	}
	if t == nil {
		return status, fault.Invalid.Errorf("job %s runs in another process; cancel it through the server that runs it", status.ID)
	}
	t.Cancel()
	_, _ = t.Result(ctx) // the status has the outcome
	return t.Status(), ctx.Err()
}
