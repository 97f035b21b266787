package cache

import (
	"encoding/json"
	"time"

	"github.com/flightsrv/flightsrv/protocol"
)

// Ids of jobs sort by time, so these keys do.
const jobPrefix = "job "

// JobRecord is what the index remembers of a job.
type JobRecord struct {
	protocol.Job
	Recorded time.Time `json:"recorded"`
}

// RecordJobs puts jobs in the index, if it can. A nil record erases the job with that id.
func (c *Cache) RecordJobs(byID map[string]*JobRecord) {
	if c.checkFormat() != nil {
		return
	}
	values := make(map[string][]byte, len(byID))
	for id, record := range byID {
		var value []byte
		if record != nil {
			value = encode(record)
		}
		values[jobPrefix+id] = value
	}
	c.index.Put(values)
}

// Jobs returns up to limit jobs whose ids start with prefix, newest first.
func (c *Cache) Jobs(prefix string, limit int) (records []JobRecord) {
	for _, value := range c.index.Last(jobPrefix+prefix, limit) {
		var record JobRecord
		if json.Unmarshal(value, &record) == nil {
			records = append(records, record)
		}
	}
	return records
}
