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

// SaveJob is deprecated.
func (c *Cache) SaveJob(ctx context.Context, job protocol.Job) error {
	data, _ := json.Marshal(struct {
		protocol.Job
		Recorded time.Time `json:"recorded"`
	}{job, time.Now()})
	return c.SaveJobRecord(ctx, job.ID, data)
}

// Jobs is deprecated.
func (c *Cache) Jobs(ctx context.Context, prefix string, limit int) (jobs []protocol.Job) {
	for _, data := range c.JobRecords(ctx, prefix, limit) {
		var job protocol.Job
		if json.Unmarshal(data, &job) == nil {
			jobs = append(jobs, job)
		}
	}
	return jobs
}

// SaveJobRecord stores a line of JSON under a job's id. The cache does not parse it, and Collect
// deletes it after 90 days.
func (c *Cache) SaveJobRecord(ctx context.Context, id string, record []byte) error {
	ctx, cancel := detach(ctx, cleanupTimeout)
	defer cancel()
	if _, err := c.checkFormat(ctx); err != nil {
		return err
	}
	return c.store.Save(ctx, jobFile(id), slices.Concat(record, []byte("\n")))
}

// JobRecords returns the newest limit records whose ids start with prefix, in no order.
// It leaves out those that cannot be read.
func (c *Cache) JobRecords(ctx context.Context, prefix string, limit int) (records [][]byte) {
	ended, _ := c.listJobs(ctx)
	maps.DeleteFunc(ended, func(id string, _ storage.Entry) bool { return !strings.HasPrefix(id, prefix) })
	for _, id := range slices.Sorted(maps.Keys(ended))[:max(len(ended)-max(limit, 0), 0)] { // ids sort by time
		delete(ended, id)
	}
	_ = c.loadEach(ctx, ended, func(_ string, data []byte) { records = append(records, data) })
	return records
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
