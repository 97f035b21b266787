// Package convert turns a source into Parquet parts, and publishes them as a dataset. It needs no server.
//
// Start with [New], on a cache from [cache.Open]. Then call [Converter.Files] for files, objects or a
// query, or [Converter.Batches] for Arrow data. The same rows and options always give the same
// dataset, and Files finds it if the cache has it.
//
// The rest is for servers: [Delivery] takes files from a client, [Converter.Partition] and
// [Converter.Commit] let many processes upload one dataset, and [Roots] and [Connections] say what
// callers may read.
//
// # How it works
//
// A source consists of units, such as files or an upload. Those that were converted before are
// reused. The others are cut into segments, which are converted in parallel: their rows are copied
// into blocks, decoded, cast, reshaped, folded into a shape summary and written to parts. One manifest then
// publishes all the parts, so a reader sees all of a dataset or none.
package convert

import (
	"golang.org/x/sync/semaphore"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/storage/s3"
)

// Converter converts sources into one cache. It is safe for concurrent use.
type Converter struct {
	cache   *cache.Cache
	naming  naming
	buckets *s3.Client

	// An upload moves at its client's pace, so conversions of files never wait for one.
	budget  int64
	memory  *semaphore.Weighted
	uploads *semaphore.Weighted
}

// New returns a Converter whose conversions of files share a budget of memory, in bytes.
// Those of Batches share half as much again.
func New(c *cache.Cache, memory int64) *Converter {
	uploads := max(minUploads, memory/2/segmentMemory)
	return &Converter{cache: c, buckets: s3.New(c.Options().S3Endpoint),
		budget: memory, memory: semaphore.NewWeighted(memory), uploads: semaphore.NewWeighted(uploads)}
}
