package cache

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/cache/internal/store"
	"github.com/flightsrv/flightsrv/protocol"
)

// Ids of jobs sort by time, so these keys do.
const jobPrefix = "job "

// jobLife is how long the history of jobs goes back.
const jobLife = 90 * 24 * time.Hour

// JobRecord is what the cache remembers of a job.
type JobRecord struct {
	protocol.Job
	Recorded time.Time `json:"recorded"`
}

func jobFile(id string) string { return jobsDir + id + ".json" }

// RecordJobs records jobs, if it can: in the index while they run, and in files once they have ended.
// A nil record erases the running job with that id.
func (c *Cache) RecordJobs(ctx context.Context, byID map[string]*JobRecord) {
	ctx, cancel := afterwards(ctx, briefly)
	defer cancel()
	if _, err := c.checkFormat(ctx); err != nil {
		return
	}
	running := make(map[string][]byte, len(byID))
	for id, record := range byID {
		if record == nil {
			running[jobPrefix+id] = nil
		} else if record.State == protocol.Running || c.store.Save(ctx, jobFile(id), encode(record)) != nil {
			running[jobPrefix+id] = encode(record)
		}
	}
	c.index.Put(running)
}

// Jobs returns the newest jobs whose ids start with prefix: at least limit, if there are so many.
func (c *Cache) Jobs(ctx context.Context, prefix string, limit int) []JobRecord {
	records := make(map[string]JobRecord)
	take := func(_ string, data []byte) {
		var record JobRecord
		if json.Unmarshal(data, &record) == nil {
			records[record.ID] = record
		}
	}
	for _, value := range c.index.Last(jobPrefix+prefix, limit) {
		take("", value)
	}
	ended, _ := c.listJobs(ctx)
	maps.DeleteFunc(ended, func(id string, _ store.Entry) bool { return !strings.HasPrefix(id, prefix) })
	for _, id := range slices.Sorted(maps.Keys(ended))[:max(len(ended)-limit, 0)] {
		delete(ended, id)
	}
	_ = c.loadEach(ctx, ended, take) // last, since the index still has them as running
	return slices.Collect(maps.Values(records))
}

func (c *Cache) listJobs(ctx context.Context) (map[string]store.Entry, error) {
	entries, err := c.store.List(ctx, jobsDir)
	byID := make(map[string]store.Entry)
	for _, e := range entries {
		if id, rest, ok := lease.Parse(e.Name); ok && rest == "json" {
			byID[id] = e
		}
	}
	return byID, err
}
