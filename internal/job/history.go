package job

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/protocol"
)

// A running job is recorded again and again, so that other processes see its progress, and can
// tell when its own has died.
const (
	recordEvery = time.Second
	lostAfter   = 15 * time.Second
)

// history keeps the cache up to date with a runner's jobs.
type history struct {
	cache           *cache.Cache
	onlyConversions bool
	close           func()

	mu       sync.Mutex      // held while writing, so that an older record never follows a newer one
	recorded map[string]bool // the jobs that the index has as running
}

func newHistory(c *cache.Cache, onlyConversions bool, running func() []*Task) *history {
	h := &history{cache: c, onlyConversions: onlyConversions, recorded: make(map[string]bool), close: func() {}}
	if onlyConversions {
		return h
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	h.close = sync.OnceFunc(func() {
		close(stop)
		<-stopped
	})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stop:
				return
			case <-time.After(recordEvery):
				h.refresh(running())
			}
		}
	}()
	return h
}

func (h *history) refresh(tasks []*Task) {
	h.mu.Lock()
	defer h.mu.Unlock()
	records := make(map[string]*cache.JobRecord)
	for _, t := range tasks {
		if job := t.Status(); job.State == protocol.Running && job.ID == t.Handle() {
			records[job.ID], h.recorded[job.ID] = &cache.JobRecord{Job: job, Recorded: time.Now()}, true
		}
	}
	if len(records) > 0 {
		h.cache.RecordJobs(context.Background(), records)
	}
}

// settle records how a task ended. One that joined another job leaves no record of its own.
func (h *history) settle(t *Task) {
	job, id := t.Status(), t.Handle()
	if h.onlyConversions && (job.State != protocol.Done || job.Cached) {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if job.ID == id {
		h.cache.RecordJobs(context.Background(), map[string]*cache.JobRecord{id: {Job: job, Recorded: time.Now()}})
	} else if h.recorded[id] {
		h.cache.RecordJobs(context.Background(), map[string]*cache.JobRecord{id: nil})
	}
	delete(h.recorded, id)
}

// List returns up to limit jobs of the cache whose ids start with prefix, newest first.
func (r *Runner) List(ctx context.Context, prefix string, limit int) []protocol.Job {
	live := r.listed() // first, so that a job which ends meanwhile is in one or the other
	byID := make(map[string]protocol.Job)
	for _, record := range r.history.cache.Jobs(ctx, prefix, limit) {
		if record.State == protocol.Running && time.Since(record.Recorded) > lostAfter {
			record.State, record.Ended, record.Error = protocol.Lost, record.Recorded.UTC(), errStopped.Error()
		}
		byID[record.ID] = record.Job
	}
	for _, t := range live {
		if job := t.Status(); job.ID == t.Handle() && strings.HasPrefix(job.ID, prefix) {
			byID[job.ID] = job
		}
	}
	jobs := slices.AppendSeq([]protocol.Job{}, maps.Values(byID))
	slices.SortFunc(jobs, func(a, b protocol.Job) int { return cmp.Compare(b.ID, a.ID) })
	return jobs[:min(len(jobs), limit)]
}
