package job

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
)

const (
	maxWarnings = 20
	newsEvery   = 100 * time.Millisecond
)

// Task is one request's part in a job.
type Task struct {
	runner *Runner
	cancel context.CancelCauseFunc
	place  func()
	placed chan struct{} // closed once it is known whether the task starts as a job of its own
	done   chan struct{}

	job     protocol.Job // its ID never changes
	leader  *Task        // the task that it joined
	waiting bool         // for that task
	result  protocol.Description
	err     error
}

// turn is the right to work on a key.
type turn struct {
	holder *Task
	over   chan struct{}
	err    error // for those who waited
}

// Turn takes the work on key, until EndTurns. If another task has it, Turn waits for that instead,
// and fails if that does.
func (t *Task) Turn(ctx context.Context, key cache.Key) error {
	r := t.runner
	r.mu.Lock()
	held := r.turns[key]
	if t.leader = nil; held == nil {
		r.turns[key] = &turn{holder: t, over: make(chan struct{})}
	} else {
		t.leader, t.waiting = held.holder, true
	}
	r.mu.Unlock()
	if t.place(); held == nil {
		return nil
	}
	select {
	case <-held.over:
	case <-ctx.Done():
		return ctx.Err()
	}
	r.mu.Lock()
	t.waiting = false
	r.mu.Unlock()
	if errors.Is(held.err, fault.Own) { // the work is still to do
		return t.Turn(ctx, key)
	}
	return held.err
}

// EndTurns lets those who wait for this task go on, or fail with err.
func (t *Task) EndTurns(err error) {
	r := t.runner
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, held := range r.turns {
		if held.holder == t {
			held.err = err
			close(held.over)
			delete(r.turns, key)
		}
	}
}

func (t *Task) isPlaced() bool {
	select {
	case <-t.placed:
		return true
	default:
		return false
	}
}

// Report notes how far the task has come.
func (t *Task) Report(p protocol.Progress) {
	defer t.place()
	t.runner.mu.Lock()
	defer t.runner.mu.Unlock()
	t.job.Progress = p
}

// Warn notes something that the caller should hear of.
func (t *Task) Warn(message string) {
	t.runner.mu.Lock()
	defer t.runner.mu.Unlock()
	if len(t.job.Warnings) == maxWarnings {
		message = "more warnings are left out"
	}
	if len(t.job.Warnings) <= maxWarnings {
		t.job.Warnings = append(t.job.Warnings, message)
	}
}

func (t *Task) end(d protocol.Description, err error) {
	t.runner.mu.Lock()
	defer t.runner.mu.Unlock()
	t.result, t.err, t.job.Ended = d, err, time.Now().UTC()
	if err == nil {
		t.job.State, t.job.Name, t.job.Dataset, t.job.Cached = protocol.Done, d.Name, d.ID, d.Cached
		return
	}
	switch t.job.Error = err.Error(); {
	case errors.Is(err, fault.Canceled):
		t.job.State = protocol.Canceled
	case errors.Is(err, fault.Stopped):
		t.job.State = protocol.Lost
	default:
		t.job.State = protocol.Failed
	}
}

// Handle finds the task again. It is the id of its job, unless it has joined another.
func (t *Task) Handle() string { return t.job.ID }

// Status returns the task's job, with the task's own name and outcome.
func (t *Task) Status() protocol.Job {
	t.runner.mu.Lock()
	defer t.runner.mu.Unlock()
	return t.status()
}

func (t *Task) status() protocol.Job {
	job := t.job
	job.Warnings = slices.Clip(job.Warnings)
	if t.leader != nil {
		shared := t.leader.status()
		job.ID, job.Started = shared.ID, shared.Started
		if t.waiting {
			job.Progress = shared.Progress
		}
	}
	return job
}

// Cancel ends the task, and those who wait for it.
func (t *Task) Cancel() { t.cancel(fault.Canceled.Errorf("job %s was canceled", t.Handle())) }

// Next returns the status once it differs from seen, or is final. It answers at most ten times a
// second, except that the first status and the final one come at once.
func (t *Task) Next(ctx context.Context, seen protocol.Job) (protocol.Job, error) {
	var first <-chan struct{}
	if seen.ID == "" {
		first = t.placed
	}
	ticker := time.NewTicker(newsEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return seen, ctx.Err()
		case <-t.done:
			return t.Status(), nil
		case <-first:
			first, seen.ID = nil, "none"
		case <-ticker.C:
		}
		now := t.Status()
		isNews := now.ID != seen.ID || now.Progress != seen.Progress
		if first == nil && isNews && now.State == protocol.Running {
			return now, nil
		}
	}
}

// Result waits for the task to end.
func (t *Task) Result(ctx context.Context) (protocol.Description, error) {
	select {
	case <-t.done:
		return t.result, t.err
	case <-ctx.Done():
		return protocol.Description{}, ctx.Err()
	}
}
