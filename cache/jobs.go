package cache

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/protocol"
)

// jobLife is how long the history of jobs goes back.
const jobLife = 90 * 24 * time.Hour

func jobFile(id string) string { return jobsDir + id + ".json" }

// SaveJob adds a job that has ended to the cache's history.
func (c *Cache) SaveJob(ctx context.Context, job protocol.Job) error {
	ctx, cancel := afterwards(ctx, briefly)
	defer cancel()
	if _, err := c.checkFormat(ctx); err != nil {
		return err
	}
	return c.store.Save(ctx, jobFile(job.ID), encode(struct {
		protocol.Job
		Recorded time.Time `json:"recorded"`
	}{job, time.Now()}))
}

// Jobs returns, in no order, the newest limit of the saved jobs whose ids start with prefix.
// It leaves out those that cannot be read.
func (c *Cache) Jobs(ctx context.Context, prefix string, limit int) (jobs []protocol.Job) {
	ended, _ := c.listJobs(ctx)
	maps.DeleteFunc(ended, func(id string, _ storage.Entry) bool { return !strings.HasPrefix(id, prefix) })
	for _, id := range slices.Sorted(maps.Keys(ended))[:max(len(ended)-max(limit, 0), 0)] { // ids sort by time
		delete(ended, id)
	}
	_ = c.loadEach(ctx, ended, func(_ string, data []byte) {
		var job protocol.Job
		if json.Unmarshal(data, &job) == nil {
			jobs = append(jobs, job)
		}
	})
	return jobs
}

func (c *Cache) listJobs(ctx context.Context) (map[string]storage.Entry, error) {
	entries, err := c.store.List(ctx, jobsDir)
	byID := make(map[string]storage.Entry)
	for _, e := range entries {
		if id, rest, ok := lease.Parse(e.Name); ok && rest == "json" {
			byID[id] = e
		}
	}
	return byID, err
}
