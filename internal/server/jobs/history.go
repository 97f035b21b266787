package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
)

// A running job is recorded every second, so that other processes see its progress, and notice if
// its process dies.
const (
	recordEvery = time.Second
	lostAfter   = 15 * time.Second
)

// keyPrefix and a job's id make its key in the index. Ids sort by time, so the keys do.
const keyPrefix = "job "

// record is a job in the index.
type record struct {
	protocol.Job
	Recorded time.Time `json:"recorded"`
}

func (r record) encode() []byte {
	data, _ := json.Marshal(r) // nothing in it can fail to encode
	return data
}

// history records a runner's jobs: in the index while they run, and in the cache once they have ended.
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
	ctx, stop := context.WithCancel(context.Background())
	var refreshing sync.WaitGroup
	refreshing.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(recordEvery):
				h.refresh(running())
			}
		}
	})
	h.close = func() {
		stop()
		refreshing.Wait()
	}
	return h
}

func (h *history) refresh(tasks []*Task) {
	h.mu.Lock()
	defer h.mu.Unlock()
	records := make(map[string][]byte)
	for _, t := range tasks {
		if job := t.Status(); job.State == protocol.Running && job.ID == t.Handle() {
			records[keyPrefix+job.ID], h.recorded[job.ID] = record{job, time.Now()}.encode(), true
		}
	}
	h.cache.Index().Put(records)
}

// recordEnd records how a task ended. One that joined another job leaves no record of its own.
func (h *history) recordEnd(t *Task) {
	job, id := t.Status(), t.Handle()
	if h.onlyConversions && (job.State != protocol.Done || job.Cached) {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if job.ID == id {
		if err := h.cache.SaveJobRecord(context.Background(), id, record{job, time.Now()}.encode()); err != nil && !errors.Is(err, fault.TooNew) {
			h.cache.Index().Put(map[string][]byte{keyPrefix + id: record{job, time.Now()}.encode()})
		}
	} else if h.recorded[id] {
		h.cache.Index().Put(map[string][]byte{keyPrefix + id: nil})
	}
	delete(h.recorded, id)
}

// load returns at least the newest limit of the jobs whose ids start with prefix, by id.
func (h *history) load(ctx context.Context, prefix string, limit int) map[string]protocol.Job {
	byID := make(map[string]protocol.Job)
	// The cache's records come last, since the index still has those jobs as running.
	for _, data := range slices.Concat(h.cache.Index().Last(keyPrefix+prefix, limit), h.cache.JobRecords(ctx, prefix, limit)) {
		var r record
		if json.Unmarshal(data, &r) != nil {
			continue
		} else if r.State == protocol.Running && time.Since(r.Recorded) > lostAfter {
			r.State, r.Ended, r.Error = protocol.Lost, r.Recorded.UTC(), errStopped.Error()
		}
		byID[r.ID] = r.Job
	}
	return byID
}

// List returns up to limit jobs of the cache whose ids start with prefix, newest first.
func (r *Runner) List(ctx context.Context, prefix string, limit int) []protocol.Job {
	live := r.ownJobs() // first, so that a job which ends meanwhile is in one or the other
	byID := r.history.load(ctx, prefix, limit)
	for _, t := range live {
		if job := t.Status(); job.ID == t.Handle() && strings.HasPrefix(job.ID, prefix) {
			byID[job.ID] = job
		}
	}
	jobs := slices.AppendSeq([]protocol.Job{}, maps.Values(byID))
	slices.SortFunc(jobs, func(a, b protocol.Job) int { return cmp.Compare(b.ID, a.ID) })
	return jobs[:min(len(jobs), limit)]
}
