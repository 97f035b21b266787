// Package convert turns a source into Parquet parts, and publishes them as a dataset.
//
// A source is cut into segments, which are converted in parallel. A segment's rows are copied
// into blocks, cast, reshaped, folded into a shape summary and written to staged parts. One
// commit then publishes all the parts, so a failure leaves the cache as it was.
package convert

import (
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert/internal/source"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// version is part of every key. Raise it when the same rows and options should give other parts.
const version = 1

// Converter converts sources into one cache. It is safe for concurrent use.
type Converter struct {
	cache *cache.Cache
	log   *slog.Logger

	// An upload moves at its client's pace, so conversions of files never wait for one.
	budget  int64
	memory  *semaphore.Weighted
	uploads *semaphore.Weighted
}

// New returns a Converter whose conversions of files share a budget of memory, in bytes.
// Those of Batches share half as much again.
func New(c *cache.Cache, memory int64, log *slog.Logger) *Converter {
	uploads := max(minUploads, memory/2/segmentMemory)
	return &Converter{c, log, memory, semaphore.NewWeighted(memory), semaphore.NewWeighted(uploads)}
}

// Options steer a conversion.
type Options struct {
	Name         string                  // for Files, the default comes from the first source
	OptionalName bool                    // a default name that cannot be had leaves the dataset unnamed
	Fingerprint  string                  // for Batches: if not empty, Lookup finds the upload by it from then on
	Shapes       map[string]schema.Shape // by column, or by a dotted path into a struct
	DType        string                  // the type that all floats are cast to, if not empty
	Roots        *Roots                  // if not nil, Files reads nothing outside them
	Progress     func(Progress)          // if not nil, it is called often, but never concurrently
}

// Check says what is wrong with the options, as far as that shows without a source.
func (o Options) Check() error {
	if o.DType != "" && !schema.DType(o.DType).IsFloat() {
		return fault.Invalid.Errorf("floats cannot be cast to the dtype %q; use float16, float32 or float64", o.DType)
	}
	if o.Name != "" {
		return cache.CheckName(o.Name)
	}
	return nil
}

// Files converts files, folders and globs into one dataset, unless the cache already holds it.
func (c *Converter) Files(ctx context.Context, sources []string, o Options) (none protocol.Description, err error) {
	if err := o.Check(); err != nil {
		return none, err
	}
	patterns, err := o.Roots.absolute(sources)
	if err != nil {
		return none, err
	}
	files, err := source.Finder{Allow: o.Roots.allow, Skip: c.cache.IsCache, Log: c.log}.Find(patterns)
	if err != nil {
		return none, err
	}
	paths, size := make([]string, len(files)), int64(0)
	for i, f := range files {
		paths[i], size = f.Path, size+f.Size
	}
	hashes, err := c.cache.Hash(ctx, paths, time.Now(), newMeter(o.Progress, Hashing, size).addBytes)
	if err != nil {
		return none, err
	}

	key := keyOf(files, hashes, o)
	dataset := c.cache.Lookup(key)
	cached := dataset != nil
	claim, err := c.newClaim(o, patterns, dataset)
	if err != nil {
		return none, err
	}
	if !cached {
		segments, err := source.Plan(ctx, files, newMeter(o.Progress, Scanning, size).addBytes)
		if err != nil {
			return none, err
		}
		p, err := newPlan(segments, o)
		if err != nil {
			return none, err
		}
		draft := c.cache.NewDraft()
		defer draft.Discard()
		if dataset, _, err = c.convert(ctx, draft, p, segments, func() error { return hashes.Confirm(ctx) }); err != nil {
			return none, err
		}
		if dataset, err = c.cache.Record(key, dataset); err != nil {
			return none, err
		}
	}
	if err := claim.settle(dataset); err != nil {
		return none, err
	}
	hashes.Remember()
	description := c.cache.Describe(dataset, claim.name.Name)
	description.Cached = cached
	return description, nil
}

func keyOf(files []source.File, hashes *cache.Hashes, o Options) cache.Key {
	inputs := make([]string, len(files))
	for i, f := range files {
		inputs[i] = string(f.Format) + " " + hashes.Digest(i)
	}
	return o.key(inputs...)
}

func (o Options) key(inputs ...string) cache.Key {
	recipe := struct {
		Version int
		Files   []string
		Shapes  map[string]schema.Shape `json:",omitempty"`
		DType   string
	}{version, inputs, o.Shapes, o.DType}
	data, _ := json.Marshal(recipe) // nothing in it can fail to encode, and maps come out sorted
	return cache.NewKey(data)
}
