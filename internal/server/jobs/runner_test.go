package jobs

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"go.uber.org/goleak"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/protocol"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fixture runs conversions of one key, each of which ends as the test says on outcome.
type fixture struct {
	*Runner
	t       *testing.T
	outcome chan error
	cached  atomic.Bool
}

func newFixture(t *testing.T, dir string) *fixture {
	log := slog.New(slog.DiscardHandler)
	f := &fixture{Runner: NewRunner(must.Get(cache.Open(t.Context(), dir, cache.Options{})), Options{Log: log}), t: t, outcome: make(chan error)}
	t.Cleanup(func() { f.Shutdown(t.Context()) })
	return f
}

// request returns once the task has taken its turn, or joined another.
func (f *fixture) request(name string) *Task {
	task := f.Start(protocol.Warm{Sources: []string{"a.csv"}, Name: name}, func(ctx context.Context, t *Task) (d protocol.Description, err error) {
		if err := t.Claim(ctx, "key"); err != nil {
			return d, err
		}
		if d = (protocol.Description{ID: "id", Name: name, Cached: f.cached.Load()}); d.Cached {
			return d, nil
		}
		t.Report(protocol.Progress{Stage: protocol.Converting, Done: 1, Total: 2})
		select {
		case err = <-f.outcome:
		case <-ctx.Done():
			err = ctx.Err()
		}
		f.cached.Store(err == nil)
		return d, err
	})
	must.Get(task.First(f.t.Context()))
	return task
}

func TestRequestsForOneKeyShareAJob(t *testing.T) {
	f := newFixture(t, t.TempDir())
	first, second := f.request("a"), f.request("b")
	gone, leave := context.WithCancel(t.Context())
	leave()
	if _, err := first.Result(gone); !errors.Is(err, context.Canceled) {
		t.Errorf("a caller that leaves gets %v", err)
	}
	if seen := must.Get(second.Next(t.Context(), protocol.Job{ID: first.Handle()})); seen.ID != first.Handle() || seen.Progress.Done != 1 {
		t.Errorf("the second request sees %+v", seen)
	}
	f.outcome <- nil
	a, b := must.Get(first.Result(t.Context())), must.Get(second.Result(t.Context()))
	if jobs := f.List(t.Context(), "", 9); a.Cached || !b.Cached || b.Name != "b" || len(jobs) != 1 || jobs[0].State != protocol.Done || uuid.Validate(jobs[0].ID) != nil {
		t.Errorf("got %+v and %+v, from %+v", a, b, jobs)
	}
}

func TestHowAJobEndsForThoseWhoWait(t *testing.T) {
	for _, c := range []struct {
		end   func(*fixture, *Task)
		kind  error
		state protocol.JobState
	}{
		{func(f *fixture, _ *Task) { f.outcome <- fault.Invalid.Errorf("line 3") }, fault.Invalid, protocol.Failed},
		{func(_ *fixture, task *Task) { task.Cancel() }, fault.Canceled, protocol.Canceled},
		{func(f *fixture, _ *Task) { f.stop(errStopped) }, fault.Stopped, protocol.Lost},
	} {
		dir := t.TempDir()
		f := newFixture(t, dir)
		first, second := f.request("a"), f.request("a")
		c.end(f, second)
		for _, task := range []*Task{first, second} {
			if _, err := task.Result(t.Context()); !errors.Is(err, c.kind) {
				t.Errorf("got %v, want %v", err, c.kind)
			}
		}
		if jobs := newFixture(t, dir).List(t.Context(), "", 9); len(jobs) != 1 || jobs[0].State != c.state || jobs[0].Error == "" {
			t.Errorf("another process lists %+v, want %s", jobs, c.state)
		}
	}
}

func TestAnotherRequestTriesForItself(t *testing.T) {
	f := newFixture(t, t.TempDir())
	first, second := f.request("taken"), f.request("free")
	f.outcome <- fault.NameTaken.Errorf("the name is taken")
	f.outcome <- nil
	_, err := first.Result(t.Context())
	if d := must.Get(second.Result(t.Context())); err == nil || d.Cached || len(f.List(t.Context(), "", 9)) != 2 {
		t.Errorf("got %v and %+v", err, d)
	}
}

func TestAJobThatIsNoLongerRecordedIsLost(t *testing.T) {
	dir := t.TempDir()
	f, other := newFixture(t, dir), newFixture(t, dir)
	f.history.close()
	task := f.request("a")
	f.history.refresh(f.ownJobs())
	if jobs := other.List(t.Context(), task.Handle(), 9); len(jobs) != 1 || jobs[0].State != protocol.Running {
		t.Errorf("while it is recorded: %+v", jobs)
	}
	f.history.cache.Index().Put(map[string][]byte{keyPrefix + task.Handle(): record{task.Status(), time.Now().Add(-2 * lostAfter)}.encode()})
	if theirs, ours := other.List(t.Context(), "", 9), f.List(t.Context(), "", 9); theirs[0].State != protocol.Lost || ours[0].State != protocol.Running {
		t.Errorf("later, others see %+v, and its own process %+v", theirs, ours)
	}
}
