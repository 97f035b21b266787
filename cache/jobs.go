package cache

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/storage"
)

// A job's record is kept for jobLife, if it is among the newest maxJobs.
const jobLife, maxJobs = 90 * 24 * time.Hour, 10_000

// SaveJobRecord stores a line of JSON under a job's id. The cache does not parse it, and Collect
// and Tidy delete it once it is old.
func (c *Cache) SaveJobRecord(ctx context.Context, id string, record []byte) error {
	ctx, cancel := detach(ctx, cleanupTimeout)
	defer cancel()
	if _, err := c.checkFormat(ctx); err != nil {
		return err
	}
	return c.store.Save(ctx, jobsDir+id+".json", slices.Concat(record, []byte("\n")))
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
	return c.listStems(ctx, jobsDir, ".json", lease.IsID)
}

// oldJobs returns the files of the records that are no longer kept.
func (c *Cache) oldJobs(ctx context.Context, now time.Time) (files []string, _ error) {
	ended, err := c.listJobs(ctx)
	for i, id := range slices.Sorted(maps.Keys(ended)) {
		if i < len(ended)-maxJobs || now.Sub(ended[id].Modified) > jobLife {
			files = append(files, ended[id].Name)
		}
	}
	return files, err
}
