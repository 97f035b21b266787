// Package convert turns a source into Parquet parts, and publishes them as a dataset. It needs no server.
//
// Start with [New], on a cache from [cache.Open]. Then call [Converter.Files] for files or a
// query, or [Converter.Batches] for Arrow data. The same rows and options always give the same
// dataset, and Files finds it if the cache has it.
//
// The rest is for servers: [Delivery] takes files from a client, [Converter.Partition] and
// [Converter.Commit] let many processes upload one dataset, [Converter.Map] lets them run a function
// over one, [Converter.Pieces] lets them read a source together, and [Roots] and [Connections] say what callers may read.
//
// # How it works
//
// A source consists of units, such as files or an upload. Units that were converted before are reused.
// The others are cut into segments, which are converted in parallel: their rows are decoded, cast and
// copied into blocks, which are reshaped, added to a shape summary and written to parts. One manifest
// then publishes all the parts, so a reader sees all of a dataset or none of it.
package convert

import (
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/internal/storage"
)

// Converter converts sources into one cache. It is safe for concurrent use.
type Converter struct {
	cache   *cache.Cache
	readers format.Registry
	names   nameOrder
	now     func() time.Time

	workers     int   // for each stage of a segment
	storeMemory int64 // what the cache buffers for each part that is being stored

	// Uploads have their own budget, so that a slow client cannot hold up conversions of files.
	budget  int64
	memory  *semaphore.Weighted
	uploads *semaphore.Weighted
}

// New returns a Converter whose conversions of files share a budget of memory, in bytes.
// Uploads share a separate budget, of half that size.
func New(c *cache.Cache, memory int64) *Converter {
	var storeMemory int64
	if c.IsRemote() {
		storeMemory = storage.UploadMemory
	}
	workers := workersFor(memory)
	uploads := max(minUploads, memory/2/(segmentMemoryWith(workers)+storeMemory))
	return &Converter{cache: c, readers: format.NewRegistry(readers()...), names: nameOrder{latest: make(map[string]nameOwner)},
		now: time.Now, workers: workers, storeMemory: storeMemory, budget: memory, memory: semaphore.NewWeighted(memory), uploads: semaphore.NewWeighted(uploads)}
}
