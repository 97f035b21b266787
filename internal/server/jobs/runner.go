// Package jobs runs conversions apart from the calls that ask for them, and remembers them.
//
// Every request is a Task. One that finds another at work on its key joins it: it waits, is shown
// as that job, and then goes on to find the work done. So sharing only saves time. What a request
// gets never rests on another's view of the files.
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
	"github.com/flightsrv/flightsrv/internal/source/discover"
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
	log     *slog.Logger
	ctx     context.Context
	stop    context.CancelCauseFunc
	working sync.WaitGroup

	mu      sync.Mutex // also guards every task's fields
	closed  bool
	running map[string]*Task
	ended   *simplelru.LRU[string, *Task]
	turns   map[cache.Key]*turn
}

// NewRunner returns a Runner that records jobs in the cache. With onlyConversions it
// records a job only once that has converted something, and so writes to no cache that it leaves
// as it was. The caller must Shutdown.
func NewRunner(c *cache.Cache, onlyConversions bool, log *slog.Logger) *Runner {
	r := &Runner{log: log, running: make(map[string]*Task), turns: make(map[cache.Key]*turn)}
	r.ended, _ = simplelru.NewLRU[string, *Task](maxEnded, nil) // fails only for a size below 1
	r.ctx, r.stop = context.WithCancelCause(context.Background())
	r.history = newHistory(c, onlyConversions, r.listed)
	return r
}

// Start runs work, whatever becomes of the caller. Even after Shutdown, work is called once, and
// so can free what it owns.
func (r *Runner) Start(request protocol.Warm, work Work) *Task {
	ctx, cancel := context.WithCancelCause(r.ctx)
	request.Progress = false
	t := &Task{runner: r, request: request, cancel: cancel, placed: make(chan struct{}), done: make(chan struct{})}
	t.job = protocol.Job{
		ID: uuid.Must(uuid.NewV7()).String(), State: protocol.Running, Started: time.Now().UTC(),
		Sources: append([]string{}, request.Sources[:min(len(request.Sources), maxSources)]...), Name: request.Name,
	}
	for i, source := range t.job.Sources {
		t.job.Sources[i] = discover.Redact(source)
	}
	t.place = sync.OnceFunc(func() { close(t.placed) })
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
	log := r.log.With("job", t.Handle())
	log.Info("warming", "sources", t.Status().Sources)
	var d protocol.Description
	err := fault.Recover(func() (err error) {
		d, err = work(ctx, t)
		return err
	})
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	t.endTurns(err)
	if err != nil {
		log.Info("not warmed", "error", err)
	} else {
		log.Info("warmed", "name", d.Name, "id", d.ID, "cached", d.Cached)
	}

	t.end(d, err)
	r.history.settle(t) // before anyone is told, so that the next command finds it
	r.mu.Lock()
	delete(r.running, t.job.ID)
	r.ended.Add(t.job.ID, t)
	r.mu.Unlock()
	t.place()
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

// listed returns the running tasks that are jobs of their own.
func (r *Runner) listed() (tasks []*Task) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.running {
		if t.leader == nil && t.isPlaced() {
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
