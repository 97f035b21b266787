package jobs

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/internal/wire/failure"
	"github.com/flightsrv/flightsrv/protocol"
)

const (
	maxWarnings  = 20
	pollInterval = 100 * time.Millisecond
)

// Task is one request's part in a job.
type Task struct {
	runner      *Runner
	request     protocol.Warm
	cancel      context.CancelCauseFunc
	markStarted func()
	started     chan struct{} // closed once it is known whether the task joins another's job
	done        chan struct{}

	job     protocol.Job // its ID never changes
	leader  *Task        // the task that it joined
	waiting bool         // for that task
	result  protocol.Description
	err     error
}

// claim is one task's exclusive right to convert a key.
type claim struct {
	holder *Task
	over   chan struct{}
	err    error // for those who waited
}

// Claim takes the work on key. If another task has claimed it, Claim waits for that task instead.
// If that one fails, Claim returns its error when the requests are equal, and otherwise claims again.
func (t *Task) Claim(ctx context.Context, key cache.Key) error {
	for {
		held := t.claimOrJoin(key)
		if held == nil {
			return nil
		}
		select {
		case <-held.over:
		case <-ctx.Done():
			return ctx.Err()
		}
		if held.err == nil {
			t.follow(held.holder, false)
			return nil
		}
		if errors.Is(held.err, fault.Canceled) || errors.Is(held.err, fault.Stopped) || reflect.DeepEqual(t.request, held.holder.request) {
			return held.err
		}
	}
}

// claimOrJoin returns the claim of another task, or nil if this task has taken the key.
func (t *Task) claimOrJoin(key cache.Key) *claim {
	defer t.markStarted()
	r := t.runner
	r.mu.Lock()
	defer r.mu.Unlock()
	if held := r.claims[key]; held != nil {
		t.leader, t.waiting = held.holder, true
		return held
	}
	t.leader, t.waiting, r.claims[key] = nil, false, &claim{holder: t, over: make(chan struct{})}
	return nil
}

func (t *Task) follow(leader *Task, waiting bool) {
	t.runner.mu.Lock()
	defer t.runner.mu.Unlock()
	t.leader, t.waiting = leader, waiting
}

// Detach releases the task's claims, so that waiting tasks go on. The rest of its work is a job of its own.
func (t *Task) Detach() {
	t.releaseClaims(nil)
	t.follow(nil, false)
}

func (t *Task) releaseClaims(err error) {
	r := t.runner
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, held := range r.claims {
		if held.holder == t {
			held.err = err
			close(held.over)
			delete(r.claims, key)
		}
	}
}

func (t *Task) hasStarted() bool {
	select {
	case <-t.started:
		return true
	default:
		return false
	}
}

// Report notes how far the task has come.
func (t *Task) Report(p protocol.Progress) {
	defer t.markStarted()
	t.runner.mu.Lock()
	defer t.runner.mu.Unlock()
	t.job.Progress = p
}

// Warn adds a warning to the job.
func (t *Task) Warn(text fault.Text) {
	t.runner.mu.Lock()
	defer t.runner.mu.Unlock()
	if len(t.job.Warnings) == maxWarnings {
		text = fault.Textf("more warnings are left out")
	}
	if text = fault.SpellSettings(text, t.runner.options.SpellSetting); len(t.job.Warnings) <= maxWarnings {
		t.job.Warnings, t.job.WarningTexts = append(t.job.Warnings, display.Message(text.String())), append(t.job.WarningTexts, text)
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
	if !t.waiting { // the task has failed by itself, not with the job that it joined
		t.leader = nil
	}
	_, f := failure.Of(err, t.runner.options.SpellSetting)
	t.job.Error, t.job.Failure = f.Text.String(), &f
	switch {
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
	job.Warnings, job.WarningTexts = slices.Clip(job.Warnings), slices.Clip(job.WarningTexts)
	if t.leader != nil {
		shared := t.leader.status()
		job.ID, job.Started = shared.ID, shared.Started
		if t.waiting {
			job.Progress = shared.Progress
		}
	}
	return job
}

// Cancel ends the task's job, for all who wait on it.
func (t *Task) Cancel() {
	t.runner.mu.Lock()
	defer t.runner.mu.Unlock()
	for t.waiting {
		t = t.leader
	}
	t.cancel(fault.Canceled.Errorf("job %s was canceled", t.Handle()))
}

// First returns the status once it is known which job the task starts as.
func (t *Task) First(ctx context.Context) (protocol.Job, error) {
	select {
	case <-t.started:
		return t.Status(), nil
	case <-ctx.Done():
		return protocol.Job{}, ctx.Err()
	}
}

// Next returns the status once it differs from seen, at most ten times a second, or once it is final.
func (t *Task) Next(ctx context.Context, seen protocol.Job) (protocol.Job, error) {
	for {
		select {
		case <-ctx.Done():
			return seen, ctx.Err()
		case <-t.done:
			return t.Status(), nil
		case <-time.After(pollInterval):
		}
		if now := t.Status(); now.State == protocol.Running && (now.ID != seen.ID || now.Progress != seen.Progress) {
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
