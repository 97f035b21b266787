// Package jobs runs conversions apart from the calls that ask for them, and remembers them.
//
// Every request is a Task. If another task is already converting the same key, it waits for that one,
// and is shown as the same job. Then it hashes its own files and finds the result in the cache. So
// sharing saves time, but no request depends on what another one read.
package jobs

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/dburl"
	"github.com/flightsrv/flightsrv/protocol"
)

const (
	maxEnded   = 1024 // tasks whose results can still be polled
	maxSources = 10   // shown of a job
)

var errStopped = fault.Stopped.Errorf("its server stopped before the job ended; warm the sources again")

// Work is what a task does.
type Work func(ctx context.Context, t *Task) (protocol.Description, error)

// Runner runs the jobs of one process. It is safe for concurrent use.
type Runner struct {
	history *history
	options Options
	ctx     context.Context
	stop    context.CancelCauseFunc
	working sync.WaitGroup

	mu      sync.Mutex // also guards every task's fields
	closed  bool
	running map[string]*Task
	ended   *simplelru.LRU[string, *Task]
	claims  map[cache.Key]*claim
}

// Options set up a Runner.
type Options struct {
	Log             *slog.Logger
	OnlyConversions bool              // record only jobs that converted something, so that a cache hit writes nothing
	SpellSetting    protocol.Spelling // for warnings and errors; may be nil
}

// NewRunner returns a Runner that records jobs in the cache. The caller must Shutdown.
func NewRunner(c *cache.Cache, o Options) *Runner {
	r := &Runner{options: o, running: make(map[string]*Task), claims: make(map[cache.Key]*claim)}
	r.ended, _ = simplelru.NewLRU[string, *Task](maxEnded, nil) // fails only for a size below 1
	r.ctx, r.stop = context.WithCancelCause(context.Background())
	r.history = newHistory(c, o.OnlyConversions, r.ownJobs)
	return r
}

// Start runs work in the background. After Shutdown it still calls work, with a canceled context, so
// that work can free what it owns.
func (r *Runner) Start(request protocol.Warm, work Work) *Task {
	ctx, cancel := context.WithCancelCause(r.ctx)
	request.Progress = false
	t := &Task{runner: r, request: request, cancel: cancel, started: make(chan struct{}), done: make(chan struct{})}
	t.job = protocol.Job{
		ID: uuid.Must(uuid.NewV7()).String(), State: protocol.Running, Started: time.Now().UTC(),
		Sources: append([]string{}, request.Sources[:min(len(request.Sources), maxSources)]...), Name: request.Name,
	}
	for i, source := range t.job.Sources {
		t.job.Sources[i] = dburl.Redact(source)
	}
	t.markStarted = sync.OnceFunc(func() { close(t.started) })
	r.mu.Lock()
	r.running[t.job.ID] = t
	if r.closed {
		r.mu.Unlock()
		cancel(errStopped)
		r.run(ctx, t, work)
		return t
	}
	r.working.Go(func() { r.run(ctx, t, work) })
	r.mu.Unlock()
	return t
}

func (r *Runner) run(ctx context.Context, t *Task, work Work) {
	defer t.cancel(nil)
	log := r.options.Log.With("job", t.Handle())
	log.Info("warming", "sources", t.Status().Sources)
	var d protocol.Description
	err := fault.Recover(func() (err error) {
		d, err = work(ctx, t)
		return err
	})
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	t.releaseClaims(err)
	if err != nil {
		log.Info("not warmed", "error", err)
	} else {
		log.Info("warmed", "name", d.Name, "id", d.ID, "cached", d.Cached)
	}

	t.end(d, err)
	r.history.recordEnd(t) // before waiters wake, so that the next command finds it
	r.mu.Lock()
	delete(r.running, t.job.ID)
	r.ended.Add(t.job.ID, t)
	r.mu.Unlock()
	t.markStarted()
	close(t.done)
}

// Find returns the task that has this handle, or nil if it is not this runner's or ended long ago.
func (r *Runner) Find(handle string) *Task {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t, ok := r.ended.Get(handle); ok {
		return t
	}
	return r.running[handle]
}

// ownJobs returns the running tasks that are jobs of their own.
func (r *Runner) ownJobs() (tasks []*Task) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.running {
		if t.leader == nil && t.hasStarted() {
			tasks = append(tasks, t)
		}
	}
	return tasks
}

// Shutdown lets the jobs go on until ctx ends. Then it cancels them, and waits until they have
// cleared away their files.
func (r *Runner) Shutdown(ctx context.Context) {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	defer context.AfterFunc(ctx, func() { r.stop(errStopped) })()
	r.working.Wait()
	r.history.close()
}
